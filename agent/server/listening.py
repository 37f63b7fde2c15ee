"""Runs the application on a socket, with uvicorn."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import anyio
import uvicorn
from starlette.applications import Starlette

from firstword.agent.transports import limits
from firstword.pipeline.errors import FirstwordError, describe, ungrouped

PING_SHARE = 0.05  # of the time that a client may read nothing; a ping and the wait for its answer make up the whole
HANG_UP_S = 0.5  # for connections that are still open once the server has drained
CLOSE_S = 2  # and for their requests to unwind


def listen(host: str, port: int, *, flags: str = "--host or --port", dual_stack: bool = False) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024, dualstack_ipv6=dual_stack)
    except (OSError, OverflowError, TypeError, ValueError) as error:
        cause = describe(error).partition(" (while")[0]
        raise FirstwordError(f"cannot listen on {host} port {port} ({cause}); choose another {flags}") from None
    # Connections inherit this. Without it, a small write waits 40 ms for the one before to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # or closing would wait for ever on a client that reads nothing
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(2 * limits.UNREAD_S * 1000))
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(app: Starlette, listener: socket.socket) -> AsyncIterator[None]:
    """Answer on `listener` for as long as this is entered. The models may still be loading."""
    config = uvicorn.Config(
        app,
        lifespan="off",  # entered below, so that its errors reach the caller
        ws="websockets-sansio",
        ws_max_size=limits.MESSAGE_BYTES,
        ws_per_message_deflate=False,  # audio hardly shrinks, and the voice needs the cores
        ws_ping_interval=limits.UNREAD_S * PING_SHARE,
        ws_ping_timeout=limits.UNREAD_S * (1 - PING_SHARE),
        proxy_headers=False,
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=CLOSE_S,
    )
    server = _Server(config)

    async def serve() -> None:
        with anyio.CancelScope(shield=True):  # it closes its connections properly only when it is asked to
            await server.serve([listener])

    with ungrouped(), listener:
        async with app.router.lifespan_context(app), anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            try:
                yield
            finally:
                server.should_exit = True


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's."""
        yield

    async def main_loop(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._drop_the_silent)
            tasks.start_soon(self._drop_the_deaf)
            await super().main_loop()
            tasks.cancel_scope.cancel()

    async def _drop_the_silent(self) -> None:
        """Uvicorn would wait for ever for a request's headers, and anyone may connect."""
        before: set[tuple[Any, Any]] = set()
        while True:
            requests = {(one, one.cycle) for one in self.server_state.connections if hasattr(one, "cycle")}
            waiting = {(one, request) for one, request in requests if request is None or request.response_complete}
            for connection, _ in waiting & before:
                connection.transport.close()  # after the end of an answer that is still unread
            before = waiting
            await anyio.sleep(limits.UNREAD_S)

    async def _drop_the_deaf(self) -> None:
        """After an unanswered ping, uvicorn would wait to send all that the client is not reading."""
        before: set[Any] = set()
        while True:
            sockets = [one for one in self.server_state.connections if not hasattr(one, "cycle")]
            closing = {one for one in sockets if one.transport.is_closing()}
            for connection in closing & before:
                connection.transport.abort()
            before = closing
            await anyio.sleep(limits.UNREAD_S * PING_SHARE / 2)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A request that loses its client ends cleanly. One that uvicorn cancels leaves a traceback."""

        async def hang_up() -> None:
            await anyio.sleep(HANG_UP_S)
            for connection in list(self.server_state.connections):
                connection.transport.abort()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(hang_up)
            await super().shutdown(sockets)
            tasks.cancel_scope.cancel()
