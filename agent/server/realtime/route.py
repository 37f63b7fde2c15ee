"""The socket at /v1/realtime: who gets a session, and every way in which one ends."""

from contextlib import ExitStack, suppress

import anyio
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from firstword.agent.llm.local import own_cache
from firstword.agent.server import limits
from firstword.agent.server.access import can_explain
from firstword.agent.server.engine import Engine
from firstword.agent.server.names import check_model
from firstword.agent.server.realtime.outbox import Outbox
from firstword.agent.server.realtime.session import Session
from firstword.agent.server.refusals import Refused

NORMAL, GOING_AWAY, POLICY, TRY_LATER = 1000, 1001, 1008, 1013
FAREWELL_S = 0.5
HEAVY_S, REST = 0.02, 3  # after an event that held the loop this long, a session rests for so many times as long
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
            await Connection(socket).refuse(error)
        else:
            stack.enter_context(own_cache())
            await Connection(socket).run(engine)


class Connection:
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
        async with anyio.create_task_group() as tasks:
            self._scope = tasks.cancel_scope
            model = self._socket.query_params.get("model")
            session = Session(engine, self._outbox, tasks, model=model, reports=self._reports)
            tasks.start_soon(self._deliver, self._scope)
            tasks.start_soon(self._end_in_time, engine, session)
            await self._read(session)
            for response in session.floor.unfinished:
                response.listener.on_clear = None  # no last report will come
            self._scope.cancel()
        session.close()
        await self._close(*self._ending)

    async def _accept(self) -> None:
        with suppress(*GONE):
            await self._socket.accept("realtime" if "realtime" in self._socket.scope.get("subprotocols", ()) else None)

    async def _read(self, session: Session) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            self._active_at = anyio.current_time()
            if (text := message.get("text")) is None:
                self._outbox.error(Refused("invalid_json", "the message is binary; send JSON as text"))
            else:
                session.handle(text)
            took = anyio.current_time() - self._active_at
            del message, text  # it may be megabytes
            await self._outbox.room(limits.UNSENT_BYTES)
            await anyio.sleep(REST * took if took > HEAVY_S else 0)  # a flood must leave turns for other sessions

    async def _deliver(self, scope: anyio.CancelScope) -> None:
        with suppress(*GONE):
            await self._outbox.deliver(self._socket.send_text)
            self._ending = (POLICY, f"the client read nothing for {limits.UNREAD_S:g} s")
        scope.cancel()

    async def _end_in_time(self, engine: Engine, session: Session) -> None:
        """When the session has been idle for too long, or the server drains."""
        while not engine.draining and (idle_at := self._active_at + limits.IDLE_S) > anyio.current_time():
            with anyio.CancelScope(deadline=idle_at):
                await engine.closing.wait()
            if session.floor.playing:
                self._active_at = anyio.current_time()
        if engine.draining:
            with anyio.move_on_after(limits.DRAIN_S - 2 * FAREWELL_S):
                while playing := session.floor.playing:
                    await playing.over.wait()
            if playing := session.floor.playing:
                playing.interrupt()
            self._ending = (GOING_AWAY, "the server is shutting down")
        else:
            reason = f"the session was idle for {limits.IDLE_S:g} s; connect again"
            self._outbox.error(Refused("session_expired", reason))
            self._ending = (NORMAL, reason)
        self._scope.cancel()

    async def _close(self, code: int, reason: str) -> None:
        with anyio.move_on_after(FAREWELL_S):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._deliver, tasks.cancel_scope)
                await self._outbox.room(0)
                tasks.cancel_scope.cancel()
            with suppress(*GONE):
                await self._socket.close(code, reason[:120])


routes: list[BaseRoute] = [WebSocketRoute("/v1/realtime", realtime)]
