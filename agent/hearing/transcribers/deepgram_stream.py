"""One utterance on one of Deepgram's sockets."""

import json
import math
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import anyio
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.pipeline.errors import FirstwordError, ungrouped
from firstword.pipeline.net import Service
from firstword.pipeline.net.websocket import websocket_to

PING_S = 20.0
KEEP_ALIVE_S = 4.0  # ten silent seconds close the socket
FINALIZE_S = 1.5
PATIENCE_S = 10.0
PATIENCE_A_SECOND = 1.0  # more for each second of audio still to be read, which may go no faster than speech
ROUNDING_S = 0.015  # in the times that results give
BYTES_A_SECOND = 2 * SAMPLE_RATE


class Stream:
    """`run` owns the socket. Callers only queue messages and wait, so cancelling one leaves nothing half sent."""

    def __init__(self, service: Service, language: str) -> None:
        self.ended = False
        """True once it takes no more audio."""
        self._service = service
        self._language = language
        self._scope = anyio.CancelScope()
        self._outbox: list[bytes | str] = []
        self._posted = anyio.Event()
        self._changed = anyio.Event()
        self._sent = 0  # bytes
        self._finalized: list[float] = []  # where in the audio each Finalize was sent, in seconds
        self._settled = 0.0  # the seconds of audio whose words are final
        self._texts: list[str] = []
        self._fault: FirstwordError | None = None
        self._flushing = False
        self._waiting = 0

    def extend_to(self, pcm: bytes | bytearray) -> None:
        """Send whatever of the utterance so far has not been sent."""
        if not self.ended:
            for start in range(self._sent, len(pcm), BYTES_A_SECOND):
                self._post(bytes(pcm[start : start + BYTES_A_SECOND]))
            self._sent = max(self._sent, len(pcm))

    async def transcribe(self, pcm: bytes) -> str:
        self.extend_to(pcm)
        end = self._sent / BYTES_A_SECOND
        if self._settled < end - ROUNDING_S and end not in self._finalized:
            self._finalized.append(end)
            self._post("Finalize")
        self._waiting += 1
        try:
            patience = PATIENCE_S + PATIENCE_A_SECOND * max(0, end - self._settled)
            with anyio.move_on_after(patience):
                with anyio.move_on_after(FINALIZE_S):
                    return await self._text_until(end)
                # Deepgram may leave a Finalize unanswered when it has little audio left, but always answers this.
                if not self.ended:
                    self.ended = self._flushing = True
                    self._post("CloseStream")
                return await self._text_until(end)
            self._scope.cancel()
            raise self._service.unreachable(f"did not answer in {patience:.0f} s")
        finally:
            self._waiting -= 1
            if self.ended and not self._waiting:
                self._scope.cancel()

    def close(self) -> None:
        """Hang up, as soon as no call is waiting for words."""
        self.ended = True
        if not self._waiting:
            self._scope.cancel()

    async def run(self) -> None:
        try:
            with self._scope, ungrouped():
                headers = {"Authorization": f"Token {self._service.key}"}
                async with (
                    websocket_to(self._service, "/v1/listen", self._query(), headers, ping_s=PING_S) as socket,
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(self._send, socket)
                    await self._receive(socket)
                    tasks.cancel_scope.cancel()
        except FirstwordError as fault:
            self._fault = fault
        finally:
            self.ended = True
            self._fault = self._fault or self._service.failure("closed the connection", "try again")
            self._changed.set()

    async def _text_until(self, end: float) -> str:
        while self._settled < end - ROUNDING_S:
            if self._fault:
                raise self._fault
            await self._changed.wait()
        return " ".join(filter(None, self._texts))

    def _post(self, message: bytes | str) -> None:
        self._outbox.append(message if isinstance(message, bytes) else json.dumps({"type": message}))
        self._posted.set()

    def _query(self) -> dict[str, object]:
        """The base URL's own query may change all but the audio's format."""
        own = dict(parse_qsl(urlsplit(self._service.base_url).query))
        usual = {"model": self._service.model, "language": self._language, "punctuate": "true"}
        return {**usual, **own, "encoding": "linear16", "sample_rate": SAMPLE_RATE}

    async def _send(self, socket: ClientConnection) -> None:
        try:
            while True:
                with anyio.move_on_after(KEEP_ALIVE_S):
                    await self._posted.wait()
                if not self._outbox:
                    self._post("KeepAlive")
                messages, self._outbox, self._posted = self._outbox, [], anyio.Event()
                for message in messages:
                    await socket.send(message)
        except ConnectionClosed:
            return  # the receiver reports it, after the results that came first

    async def _receive(self, socket: ClientConnection) -> None:
        try:
            async for message in socket:
                self._note(json.loads(message))
        except ConnectionClosed as error:
            raise self._service.dropped(error.rcvd.reason if error.rcvd else "") from None
        except (ValueError, LookupError, TypeError):
            raise self._service.unreachable("sent a message that is not Deepgram's") from None
        if self._flushing:
            self._settled = math.inf

    def _note(self, message: dict[str, Any]) -> None:
        if message["type"] == "Error":
            raise self._service.failure(f"reported an error ({message.get('description')})", "try again")
        if message["type"] != "Results" or not message.get("is_final"):
            return
        self._texts += [str(best["transcript"]).strip() for best in message["channel"]["alternatives"][:1]]
        end = float(message["start"]) + float(message["duration"])
        if message.get("from_finalize"):
            # It may answer the Finalize of an earlier call that was cancelled. Its time says which.
            end = min(self._finalized, key=lambda sent: abs(sent - end), default=end)
        self._settled = max(self._settled, end)
        self._changed.set()
        self._changed = anyio.Event()
