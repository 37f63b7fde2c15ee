"""The server, as an ASGI application."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute

from firstword.agent.agent import Agent
from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.loading import agent_with, unchecked
from firstword.agent.server import listings, page, realtime, realtime_clients, speech, transcription, watching, wyoming
from firstword.agent.server.access import Access, checked_origins, token_from_environment
from firstword.agent.server.calls import Calls
from firstword.agent.server.client_secrets import ClientSecrets
from firstword.agent.server.engine import Engine
from firstword.agent.server.tcp import TcpService
from firstword.agent.server.twilio import TwilioRoutes
from firstword.agent.server.webrtc import WebRtcCalls
from firstword.agent.settings import Settings
from firstword.pipeline.contracts import LanguageModel, Voice
from firstword.pipeline.errors import ungrouped


def create_app(
    settings: Settings | None = None,
    *,
    llm: LanguageModel | None = None,
    voice: Voice | None = None,
    transcriber: Transcriber | None = None,
    token: str | None = None,
    agent: Agent | str | None = None,
    open_routes: Sequence[Route | WebSocketRoute] = (),
) -> Starlette:
    """A backend given as an object replaces the one in `settings`. The token defaults to FIRSTWORD_TOKEN.

    `agent` is served in place of a plain one, and clients can neither read nor replace its prompt and tools. It may be
    written as "module:attribute". Its own settings apply, but for those that `settings` has changed.

    `open_routes` are your own, such as a carrier's. Anyone may reach them, so each must check its callers itself.
    """
    changed = {
        name: value for name, value in vars(settings or Settings()).items() if value != getattr(Settings(), name)
    }
    objects: dict[str, Any] = {
        name: one for name, one in {"llm": llm, "voice": voice, "transcriber": transcriber}.items() if one
    }
    if agent is None:
        with unchecked():  # the settings that count come next
            served = Agent(**objects)
        served.settings = settings or served.settings
    else:
        served = agent_with(agent, **changed | objects)
    engine = Engine(served, private=agent is not None)
    webrtc, token = WebRtcCalls(engine), token or token_from_environment()
    origins = checked_origins(engine.settings.allowed_origins, token)
    services: list[TcpService] = []
    calls, open_routes = Calls(engine), list(open_routes)
    if engine.settings.public_url:
        open_routes += TwilioRoutes(engine.settings.public_url).routes
        engine.watch.expect("twilio")
    if engine.settings.audiosocket is not None:
        services.append(TcpService("AudioSocket", engine.settings.audiosocket, calls.answer_audiosocket, engine))
        engine.watch.expect("audiosocket")
    if engine.settings.wyoming is not None:
        services.append(TcpService("Wyoming", engine.settings.wyoming, wyoming.answer, engine))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with ungrouped():
            async with engine, anyio.create_task_group() as tasks:
                await tasks.start(webrtc.run)
                for service in services:
                    await tasks.start(service.run)
                if engine.settings.public_url or engine.settings.audiosocket is not None:
                    tasks.start_soon(calls.prepare)
                yield
                tasks.cancel_scope.cancel()

    routes = [Route("/healthz", _health), *realtime.routes, *speech.routes, *watching.routes, *page.routes]
    routes += [*transcription.routes, *listings.routes, *realtime_clients.routes, *webrtc.routes]
    app = Starlette(
        routes=[*open_routes, *routes],
        middleware=[Middleware(Access, token=token, origins=origins, open_routes=open_routes)],
        lifespan=lifespan,
    )
    app.state.engine, app.state.services, app.state.calls = engine, services, calls
    app.state.secrets = ClientSecrets()
    return app


async def _health(request: Request) -> JSONResponse:
    engine: Engine = request.app.state.engine
    status = "failed" if engine.failure else "draining" if engine.draining else "ok" if engine.ready else "loading"
    body = {"status": status, "sessions": engine.sessions, "max_sessions": engine.max_sessions}
    return JSONResponse(body, 200 if status == "ok" else 503)
