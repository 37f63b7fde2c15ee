"""The models and voices that a client may name. The backends are never shown, since a spec may hold a path or a key."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from firstword.agent.server.engine import Engine
from firstword.agent.transports.names import DEFAULT, is_model
from firstword.agent.transports.refusals import Refused

SPEECH_MODELS = ("tts-1", "gpt-4o-mini-tts")
MODELS = (*SPEECH_MODELS, "whisper-1", "gpt-4o-mini-transcribe", "gpt-realtime", "firstword")


async def _models(_: Request) -> Response:
    return JSONResponse({"object": "list", "data": [*map(_shown, MODELS)]})


async def _model(request: Request) -> Response:
    engine: Engine = request.app.state.engine
    if (name := request.path_params["id"]) and is_model(name, engine.settings):
        return JSONResponse(_shown(name))
    message = "this server has no such model; see /v1/models for some that it has"
    return Refused("model_not_found", message, "model", status=404).response()


async def _speech_models(_: Request) -> Response:
    return JSONResponse({"models": [{"id": name} for name in SPEECH_MODELS]})


async def _voices(request: Request) -> Response:
    engine: Engine = request.app.state.engine
    return JSONResponse({"voices": [{"id": name, "name": name} for name in (DEFAULT, *engine.runtime.first.voices)]})


def _shown(name: str) -> dict[str, object]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "firstword"}


routes = [
    Route("/v1/models", _models),
    Route("/v1/models/{id:path}", _model),
    Route("/v1/audio/models", _speech_models),
    Route("/v1/audio/voices", _voices),
]
