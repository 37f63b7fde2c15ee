"""The socket at /v1/realtime: who gets a session, and every way in which one ends."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress

import anyio
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from firstword.agent.server.access import can_explain
from firstword.agent.server.engine import Engine
from firstword.agent.server.realtime_clients import client_of, spend_secret
from firstword.agent.transports import limits
from firstword.agent.transports.realtime import RealtimeTransport
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.refusals import Refused

NORMAL, GOING_AWAY, POLICY, BROKEN, TRY_LATER = 1000, 1001, 1008, 1011, 1013
FAREWELL_S = 0.5
GONE = (WebSocketDisconnect, OSError, RuntimeError)  # the last is how a send after a close fails


async def realtime(socket: WebSocket) -> None:
    engine: Engine = socket.app.state.engine
    with ExitStack() as stack:
        try:
            client = client_of(socket)
            stack.enter_context(engine.admit("realtime"))
            spend_secret(socket)
        except Refused as error:
            await RealtimeSocket(socket).refuse(error)
        else:
            await RealtimeSocket(socket).run(engine, client)


class RealtimeSocket:
    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._outbox = socket, Outbox()
        self._ending = (BROKEN, "the session broke down; the server's log has the cause")

    async def refuse(self, error: Refused) -> None:
        # A page cannot read the answer to a handshake, and not every ASGI server can give one.
        if self._socket.query_params.get("reports") == "1" or not can_explain(self._socket.scope):
            await self._accept()
            self._outbox.error(error)
            await self._close(TRY_LATER if error.status == 503 else POLICY, str(error))
        else:
            with suppress(*GONE):
                await self._socket.send_denial_response(error.response())

    async def run(self, engine: Engine, client: Client) -> None:
        await self._accept()
        transport = RealtimeTransport(self, self._outbox, client)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._deliver, tasks.cancel_scope)
            await engine.converse(transport, "realtime")
            tasks.cancel_scope.cancel()
        if transport.hung_up or transport.expired:
            self._ending = (NORMAL, transport.expired or "")
        elif engine.draining:
            self._ending = (GOING_AWAY, "the server is shutting down")
        await self._close(*self._ending)

    async def _accept(self) -> None:
        with suppress(*GONE):
            await self._socket.accept("realtime" if "realtime" in self._socket.scope.get("subprotocols", ()) else None)

    def __aiter__(self) -> AsyncIterator[str | None]:
        return self

    async def __anext__(self) -> str | None:
        if (message := await self._socket.receive())["type"] != "websocket.receive":
            self._ending = (NORMAL, "")
            raise StopAsyncIteration
        text: str | None = message.get("text")
        return text

    async def _deliver(self, scope: anyio.CancelScope) -> None:
        with suppress(*GONE):
            await self._outbox.deliver(self._socket.send_text)
            self._ending = (POLICY, f"the client read nothing for {limits.UNREAD_S:g} s")
        scope.cancel()

    async def _close(self, code: int, reason: str) -> None:
        with anyio.move_on_after(FAREWELL_S):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._deliver, tasks.cancel_scope)
                await self._outbox.room(0)
                tasks.cancel_scope.cancel()
            with suppress(*GONE):
                await self._socket.close(code, reason[:120])


routes: list[BaseRoute] = [WebSocketRoute("/v1/realtime", realtime)]
