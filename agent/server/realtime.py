"""The socket at /v1/realtime: who gets a session, and every way in which one ends."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress

import anyio
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from firstword.agent.server.access import can_explain
from firstword.agent.server.engine import Engine
from firstword.agent.session import Session
from firstword.agent.transports import limits
from firstword.agent.transports.names import check_model
from firstword.agent.transports.realtime import RealtimeTransport
from firstword.agent.transports.realtime.outbox import Outbox
from firstword.agent.transports.refusals import Refused

NORMAL, GOING_AWAY, POLICY, TRY_LATER = 1000, 1001, 1008, 1013
FAREWELL_S = 0.5
GONE = (WebSocketDisconnect, OSError, RuntimeError)  # the last is how a send after a close fails


async def realtime(socket: WebSocket) -> None:
    engine: Engine = socket.app.state.engine
    with ExitStack() as stack:
        try:
            check_model(socket.query_params.get("model"), engine.settings)
            if socket.query_params.get("intent") == "transcription":
                raise Refused("invalid_value", "this server has no transcription sessions; leave out `intent`")
            stack.enter_context(engine.admit("realtime"))
        except Refused as error:
            await RealtimeSocket(socket).refuse(error)
        else:
            await RealtimeSocket(socket).run(engine)


class RealtimeSocket:
    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._outbox = socket, Outbox()
        self._reports = socket.query_params.get("reports") == "1"
        self._active_at = anyio.current_time()
        self._ending = (NORMAL, "")

    async def refuse(self, error: Refused) -> None:
        # A page cannot read the answer to a handshake, and not every ASGI server can give one.
        if self._reports or not can_explain(self._socket.scope):
            await self._accept()
            self._outbox.error(error)
            await self._close(TRY_LATER if error.status == 503 else POLICY, str(error))
        else:
            with suppress(*GONE):
                await self._socket.send_denial_response(error.response())

    async def run(self, engine: Engine) -> None:
        await self._accept()
        model = self._socket.query_params.get("model")
        transport = RealtimeTransport(self, self._outbox, model=model, reports=self._reports, private=engine.private)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._deliver, tasks.cancel_scope)
            await engine.converse(transport, "realtime", until=self._idle)
            tasks.cancel_scope.cancel()
        await self._close(*(GOING_AWAY, "the server is shutting down") if engine.draining else self._ending)

    async def _accept(self) -> None:
        with suppress(*GONE):
            await self._socket.accept("realtime" if "realtime" in self._socket.scope.get("subprotocols", ()) else None)

    def __aiter__(self) -> AsyncIterator[str | None]:
        return self

    async def __anext__(self) -> str | None:
        if (message := await self._socket.receive())["type"] != "websocket.receive":
            raise StopAsyncIteration
        self._active_at = anyio.current_time()
        text: str | None = message.get("text")
        return text

    async def _deliver(self, scope: anyio.CancelScope) -> None:
        with suppress(*GONE):
            await self._outbox.deliver(self._socket.send_text)
            self._ending = (POLICY, f"the client read nothing for {limits.UNREAD_S:g} s")
        scope.cancel()

    async def _idle(self, session: Session) -> None:
        """Returns when the client has sent nothing for too long."""
        while (idle_at := self._active_at + limits.IDLE_S) > anyio.current_time():
            await anyio.sleep_until(idle_at)
            if session.state.queue.active:
                self._active_at = anyio.current_time()
        self._ending = (NORMAL, f"the session was idle for {limits.IDLE_S:g} s; connect again")
        self._outbox.error(Refused("session_expired", self._ending[1]))

    async def _close(self, code: int, reason: str) -> None:
        with anyio.move_on_after(FAREWELL_S):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._deliver, tasks.cancel_scope)
                await self._outbox.room(0)
                tasks.cancel_scope.cancel()
            with suppress(*GONE):
                await self._socket.close(code, reason[:120])


routes: list[BaseRoute] = [WebSocketRoute("/v1/realtime", realtime)]
