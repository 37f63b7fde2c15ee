"""The server, as an ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from firstword.agent.agent import Agent
from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.loading import agent_with, unchecked
from firstword.agent.server import listings, page, realtime, speech, transcription, watching, wyoming
from firstword.agent.server.access import Access, token_from_environment
from firstword.agent.server.engine import Engine
from firstword.agent.server.tcp import TcpService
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
) -> Starlette:
    """A backend given as an object replaces the one in `settings`. The token defaults to FIRSTWORD_TOKEN.

    `agent` is served in place of a plain one, and clients can neither read nor replace its prompt and tools. It may be
    written as "module:attribute". Its own settings apply, but for those that `settings` has changed.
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
    services: list[TcpService] = []
    if engine.settings.wyoming is not None:
        services.append(TcpService("Wyoming", engine.settings.wyoming, wyoming.answer, engine))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with ungrouped():
            async with engine, anyio.create_task_group() as tasks:
                for service in services:
                    await tasks.start(service.run)
                yield
                tasks.cancel_scope.cancel()

    app = Starlette(
        routes=[
            *(Route("/healthz", _health), *realtime.routes, *speech.routes, *watching.routes, *page.routes),
            *(*transcription.routes, *listings.routes),
        ],
        middleware=[Middleware(Access, token=token or token_from_environment())],
        lifespan=lifespan,
    )
    app.state.engine, app.state.services = engine, services
    return app


async def _health(request: Request) -> JSONResponse:
    engine: Engine = request.app.state.engine
    status = "failed" if engine.failure else "draining" if engine.draining else "ok" if engine.ready else "loading"
    body = {"status": status, "sessions": engine.sessions, "max_sessions": engine.max_sessions}
    return JSONResponse(body, 200 if status == "ok" else 503)
