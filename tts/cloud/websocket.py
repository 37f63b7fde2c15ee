"""A WebSocket to a vendor. Each vendor's own file adds the messages."""

import json
import logging
from abc import abstractmethod
from typing import Any, TypeAlias
from urllib.parse import urlencode, urlsplit

import anyio
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.network import CONNECT_TIMEOUT_S, is_loopback
from firstword.tts.cloud.pool import Connection, Dropped, Pool
from firstword.tts.cloud.utterance import Utterance

Json: TypeAlias = dict[str, Any]

KEEP_ALIVE_S = 10.0
CLOSE_TIMEOUT_S = 0.2
LONGEST_LIFE_S = 50 * 60  # some vendors hang up after an hour, even in the middle of a phrase
LARGEST_MESSAGE = 16 * 2**20
UNLOGGED = logging.Logger("unlogged", logging.CRITICAL + 1)  # the library's debug log holds the headers


class SocketConnection(Connection):
    def __init__(self, pool: Pool, speed: float) -> None:
        super().__init__(pool, speed)
        self.request_id = ""
        self._requests = 0
        self._utterance: Utterance | None = None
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
    def request(self, utterance: Utterance) -> list[Json]:
        """The messages that ask for it. `request_id` is new each time."""

    @abstractmethod
    def fault_in(self, message: Json) -> FirstwordError | None: ...

    @abstractmethod
    def read(self, message: Json, utterance: Utterance) -> bool:
        """Pass on the audio and the times in a message, and say whether it is the last. Binary ones are audio."""

    async def say(self, utterance: Utterance) -> None:
        if not self.fault:
            self._requests += 1
            self.request_id, self._utterance, self._finished = f"phrase-{self._requests}", utterance, anyio.Event()
            await self._send(self.request(utterance))
            utterance.sent.set()
            await self._finished.wait()
            if self._utterance is None:
                return
        raise self.fault or self._dropped()

    async def run(self) -> None:
        self._socket = await self._connect()
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._tend)
                await self._receive()
                tasks.cancel_scope.cancel()
        finally:
            self._finished.set()
            self.fault = self.fault or self._dropped()
            with anyio.move_on_after(CLOSE_TIMEOUT_S, shield=True):
                await self._socket.close()
            self._socket.transport.abort()

    async def _connect(self) -> ClientConnection:
        base, (path, query) = urlsplit(self.service.url), self.address()
        url = base._replace(
            scheme=base.scheme.replace("http", "ws"),
            path=base.path.removesuffix(path).removesuffix("/v1" if path.startswith("/v1/") else "") + path,
            query="&".join(filter(None, [base.query, urlencode(query)])),
        )
        try:
            return await _ConnectOnlyHere(
                url.geturl(),
                additional_headers=self.headers(),
                ssl=self.pool.tls,
                proxy=None if is_loopback(base.hostname) else True,
                open_timeout=CONNECT_TIMEOUT_S,
                ping_interval=None,
                compression=None,
                max_size=LARGEST_MESSAGE,
                logger=UNLOGGED,
            )
        except InvalidStatus as error:
            response = error.response
            raise self.service.refusal(response.status_code, bytes(response.body).decode(errors="replace")) from None

    async def _tend(self) -> None:
        opened_at = anyio.current_time()
        await self._send(self.greeting())
        if self.lent or self.pool.round_trips:  # otherwise measure one first, for the first turn's waits
            self.opened()
        while self.lent or anyio.current_time() - opened_at < LONGEST_LIFE_S:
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
        if patience.cancelled_caught and self._utterance is None:  # audio may hold the answer up, and has its own limit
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
            self.fault = self.fault or self._dropped(error.rcvd.reason if error.rcvd else "")
        except FirstwordError as fault:
            self.fault = fault
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            self.fault = self.service.unreachable("sent a message that is not in its protocol")

    def _note(self, data: str | bytes) -> None:
        if isinstance(data, bytes):
            if self._utterance:
                self._utterance.add_audio(data)
        elif fault := self.fault_in(message := json.loads(data)):
            raise fault
        elif self._utterance and self.read(message, self._utterance):
            self._utterance = None
            self._finished.set()

    def _dropped(self, reason: str = "") -> Dropped:
        what = f"dropped the connection ({reason})" if reason else "dropped the connection"
        return Dropped(str(self.service.failure(what, "try again, and check the network")))


class _ConnectOnlyHere(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect would carry the key to another host."""
        return exc
