"""The server, as an ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.server import page, speech, watching
from firstword.agent.server.access import Access, token_from_environment
from firstword.agent.server.engine import Engine
from firstword.agent.server.realtime import route
from firstword.agent.settings import Settings, load_settings
from firstword.pipeline.contracts import LanguageModel, Voice


def create_app(
    settings: Settings | None = None,
    *,
    llm: LanguageModel | None = None,
    voice: Voice | None = None,
    transcriber: Transcriber | None = None,
    token: str | None = None,
) -> Starlette:
    """A backend given as an object replaces the one in `settings`. The token defaults to FIRSTWORD_TOKEN."""
    engine = Engine(settings or load_settings(), llm, voice, transcriber)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with engine:
            yield

    app = Starlette(
        routes=[Route("/healthz", _health), *route.routes, *speech.routes, *watching.routes, *page.routes],
        middleware=[Middleware(Access, token=token or token_from_environment())],
        lifespan=lifespan,
    )
    app.state.engine = engine
    return app


async def _health(request: Request) -> JSONResponse:
    engine: Engine = request.app.state.engine
    status = "failed" if engine.failure else "draining" if engine.draining else "ok" if engine.ready else "loading"
    body = {"status": status, "sessions": engine.sessions, "max_sessions": engine.max_sessions}
    return JSONResponse(body, 200 if status == "ok" else 503)
