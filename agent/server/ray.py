"""The server on Ray Serve. configs/ray.yaml names both `build` and `proxy_middleware`."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from firstword.pipeline.errors import FirstwordError

SERVICE_RESTART = 1012  # the close code that tells a client to connect again


def build(arguments: dict[str, Any]) -> Any:
    """The application. `arguments` are settings, and perhaps a `config` and an `agent`, as for the flags."""
    try:
        from ray import serve
    except ImportError:
        raise FirstwordError("Ray Serve is not installed; install firstword with its extra: firstword[ray]") from None

    def app() -> Starlette:
        return _replica(arguments)

    return serve.deployment(serve.ingress(app)(), name="agent").bind()


def _replica(arguments: dict[str, Any]) -> Starlette:
    """Made on the replica's own machine, so that its files, keys and token come from there."""
    from firstword.agent.loading import agent_with
    from firstword.agent.server.app import create_app
    from firstword.agent.settings import load_settings

    settings = dict(arguments)
    agent = settings.pop("agent", None)
    app = create_app(agent=agent_with(agent, **settings)) if agent else create_app(load_settings(**settings))
    loading = app.router.lifespan_context

    @asynccontextmanager
    async def warm(_: Starlette) -> AsyncIterator[None]:
        """Ray sends sessions to a replica as soon as it has started, and replaces one that fails to."""
        async with loading(app):
            await app.state.engine.loaded()
            gc.freeze()  # a full collection over all that is loaded would hold up every session
            yield

    app.router.lifespan_context = warm
    return app


def proxy_middleware() -> list[Middleware]:
    return [Middleware(_CleanClose)]


class _CleanClose:
    """Runs in Ray's proxy, which would drop a WebSocket without a word when its replica dies."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
            return
        is_open = False

        async def watched(message: Message) -> None:
            nonlocal is_open
            is_open = message["type"] in ("websocket.accept", "websocket.send")
            # The client may have left. Its replica learns that from `receive`, and Ray would only log a traceback.
            with suppress(OSError, RuntimeError):
                await send(message)

        await self._app(scope, receive, watched)
        if is_open:
            await watched({"type": "websocket.close", "code": SERVICE_RESTART, "reason": "the replica has stopped"})
