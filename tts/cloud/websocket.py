"""A WebSocket to a vendor. Each vendor's own file adds the messages."""

import json
from abc import abstractmethod
from typing import Any, TypeAlias

import anyio
from websockets.exceptions import ConnectionClosed

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net.service import CONNECT_TIMEOUT_S
from firstword.pipeline.net.websocket import websocket_to
from firstword.tts.cloud.pool import Pool, VoiceConnection
from firstword.tts.cloud.synthesis import Synthesis

Json: TypeAlias = dict[str, Any]

KEEP_ALIVE_S = 10.0
LONGEST_LIFE_S = 50 * 60  # some vendors hang up after an hour, even in the middle of a phrase


class SocketConnection(VoiceConnection):
    def __init__(self, pool: Pool, speed: float) -> None:
        super().__init__(pool, speed)
        self.request_id = ""
        self._requests = 0
        self._synthesis: Synthesis | None = None
        self._finished = anyio.Event()

    @abstractmethod
    def address(self) -> tuple[str, Json]:
        """The path after the base URL, and the query."""

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.service.key}"}

    def greeting(self) -> list[Json]:
        return []

    def keep_alive(self) -> list[Json]:
        """What resets the vendor's idle timer, where a ping does not."""
        return []

    @abstractmethod
    def request(self, synthesis: Synthesis) -> list[Json]:
        """The messages that ask for it. `request_id` is new each time."""

    @abstractmethod
    def fault_in(self, message: Json) -> FirstwordError | None: ...

    @abstractmethod
    def read(self, message: Json, synthesis: Synthesis) -> bool:
        """Pass on the audio and the times in a message, and say whether it is the last. Binary ones are audio."""

    async def say(self, synthesis: Synthesis) -> None:
        if not self.fault:
            self._requests += 1
            self.request_id, self._synthesis, self._finished = f"phrase-{self._requests}", synthesis, anyio.Event()
            await self._send(self.request(synthesis))
            synthesis.sent.set()
            await self._finished.wait()
            if self._synthesis is None:
                return
        raise self.fault or self.service.dropped()

    async def run(self) -> None:
        async with websocket_to(self.service, *self.address(), self.headers(), self.pool.tls) as self._socket:
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._keep_open)
                    await self._receive()
                    tasks.cancel_scope.cancel()
            finally:
                self._finished.set()
                self.fault = self.fault or self.service.dropped()

    async def _keep_open(self) -> None:
        opened_at = anyio.current_time()
        await self._send(self.greeting())
        if self.in_use or self.pool.round_trips:  # otherwise measure one first, for the first turn's waits
            self.opened()
        while self.in_use or anyio.current_time() - opened_at < LONGEST_LIFE_S:
            if not await self._ping():
                return
            if not self.settled.is_set():
                self.opened()
            await anyio.sleep(KEEP_ALIVE_S)
            await self._send(self.keep_alive())
        self.pool.close(self)

    async def _ping(self) -> bool:
        with anyio.move_on_after(CONNECT_TIMEOUT_S) as patience:
            try:
                self.pool.round_trips.append(await (await self._socket.ping()))
            except ConnectionClosed:
                return False
        if patience.cancelled_caught and self._synthesis is None:  # audio may hold the answer up, and has its own limit
            self.fault = self.service.unreachable("stopped answering")
            self._socket.transport.abort()
        return True

    async def _send(self, messages: list[Json]) -> None:
        try:
            for message in messages:
                await self._socket.send(json.dumps(message))
        except ConnectionClosed:
            return  # the receiver reports it, after the messages that came first

    async def _receive(self) -> None:
        try:
            while True:
                self._note(await self._socket.recv())
                await anyio.lowlevel.checkpoint()  # the first audio of a burst is played before the rest is decoded
        except ConnectionClosed as error:
            self.fault = self.fault or self.service.dropped(error.rcvd.reason if error.rcvd else "")
        except FirstwordError as fault:
            self.fault = fault
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            self.fault = self.service.unreachable("sent a message that is not in its protocol")

    def _note(self, data: str | bytes) -> None:
        if isinstance(data, bytes):
            if self._synthesis:
                self._synthesis.add_audio(data)
        elif fault := self.fault_in(message := json.loads(data)):
            raise fault
        elif self._synthesis and self.read(message, self._synthesis):
            self._synthesis = None
            self._finished.set()
