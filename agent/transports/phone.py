"""A call that a carrier streams as JSON over a WebSocket. A subclass only says how its carrier spells the messages."""

import base64
import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import anyio
from starlette.websockets import WebSocket, WebSocketDisconnect

from firstword.agent.session import Session
from firstword.agent.transports import limits
from firstword.agent.transports.caller_audio import CallerAudio
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.audio.marked import RATE, MarkedSink
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import Signal, until_one_returns

__all__ = ["Audio", "Key", "Mark", "PhoneTransport", "Stop", "start_message"]

logger = get_logger(__name__)

Message: TypeAlias = dict[str, Any]

GONE = (WebSocketDisconnect, OSError, RuntimeError)  # the last is how a closed socket fails
MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
ENCODINGS = {"PCMU": FORMATS["audio/pcmu"], "PCMA": FORMATS["audio/pcma"]}
CLOSE_S = 0.5


@dataclass(frozen=True, slots=True)
class Audio:
    payload: str
    """In base64."""
    number: int | None = None
    """Counts the packets, so that they can be put in order."""


@dataclass(frozen=True, slots=True)
class Mark:
    name: str


@dataclass(frozen=True, slots=True)
class Key:
    key: str


@dataclass(frozen=True, slots=True)
class Stop:
    """The call is over."""


class PhoneTransport(ABC):
    """`socket` has been accepted. `encoding` is that of the caller's audio, "PCMU" or "PCMA". The agent's is PCMU."""

    def __init__(
        self, socket: WebSocket, *, caller: str | None = None, call_id: str | None = None, encoding: str = "PCMU"
    ) -> None:
        if not isinstance(encoding, str) or encoding not in ENCODINGS:
            raise FirstwordError(f"the call's audio is {encoding!r:.40}; ask the carrier for PCMU or PCMA")
        self.caller, self.call_id = caller, call_id
        self._socket, self._format, self._audio = socket, ENCODINGS[encoding], CallerAudio()
        self._outbox = _Outbox(self, self._audio)
        self.sink = MarkedSink(self._outbox)
        self._warned = False

    @abstractmethod
    def read(self, message: Message, /) -> Audio | Mark | Key | Stop | None:
        """What one of the carrier's messages means. If it lacks a field, let the error go: the message is skipped."""

    @abstractmethod
    def audio_message(self, payload: str, /) -> Message:
        """Plays this base64 audio after what is queued. It is a whole number of 20 ms frames."""

    @abstractmethod
    def mark_message(self, name: str, /) -> Message:
        """Asks for the mark back once what is queued has been played."""

    @abstractmethod
    def clear_message(self) -> Message:
        """Drops what is queued."""

    async def run(self, session: Session, /) -> None:
        async def listen() -> None:
            self.sink.probe()
            session.begin()
            await self._listen(session)

        await self._connected(listen)

    async def turn_away(self, samples: Samples, sample_rate: int, /) -> None:
        """Play this with no session, and hang up."""

        async def play() -> None:
            self.sink.begin(sample_rate)
            await self.sink.write(samples)
            await self.sink.drain()

        await self._connected(play, partial(self._listen, None))

    async def _connected(self, *works: Callable[[], Awaitable[None]]) -> None:
        """Until one of them returns, or the carrier stops reading. Closing the socket ends the call."""
        try:
            await until_one_returns(partial(self._outbox.deliver, self._socket), *works)
        finally:
            self.sink.disconnect()
            with anyio.move_on_after(CLOSE_S, shield=True), suppress(*GONE):
                await self._socket.close()

    async def _listen(self, session: Session | None) -> None:
        with anyio.move_on_after(limits.IDLE_S) as idle:
            while (text := await _receive(self._socket)) is not None:
                idle.deadline = anyio.current_time() + limits.IDLE_S
                try:
                    event = self.read(_parsed(text))
                    if isinstance(event, Audio) and session:
                        samples = self._format.decode(base64.b64decode(event.payload, validate=True))
                except MALFORMED as error:
                    self._skip(error)
                    continue
                match event:
                    case Audio(_, number) if session:
                        await self._audio.pass_on(session, samples, RATE, number)
                    case Mark(str(name)):
                        self.sink.returned(name)
                    case Key(str(key)) if session and key in limits.KEYS:
                        session.press(key)
                    case Stop():
                        return

    def _skip(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("Skipping messages from the carrier that cannot be read (%.100s)", describe(error))


async def start_message(socket: WebSocket) -> Message | None:
    """Accept the socket, and wait for the message whose `event` is "start". None if the carrier sent none in time."""
    with anyio.move_on_after(limits.CALL_START_S), suppress(*GONE):
        await socket.accept()
        while (text := await _receive(socket)) is not None:
            with suppress(ValueError):
                if (message := _parsed(text)).get("event") == "start":
                    return message
    return None


class _Outbox:
    """The sink's way to the carrier. It cannot grow far, since the sink sends only a few seconds ahead."""

    def __init__(self, transport: PhoneTransport, audio: CallerAudio) -> None:
        self._transport, self._echo = transport, audio.echo
        self._unsent: deque[Message] = deque()
        self._added = Signal()

    def play(self, samples: Samples, at: float, /) -> None:
        self._echo.played(samples, RATE, at)
        self._add(self._transport.audio_message(base64.b64encode(ENCODINGS["PCMU"].encode(samples)).decode()))

    def mark(self, name: str, /) -> None:
        self._add(self._transport.mark_message(name))

    def clear(self) -> None:
        self._echo.cleared(anyio.current_time())
        self._add(self._transport.clear_message())

    async def deliver(self, socket: WebSocket) -> None:
        """Returns when the carrier has gone, or has stopped reading."""
        with suppress(TimeoutError, *GONE):
            while True:
                while not self._unsent:
                    await self._added.wait()
                with anyio.fail_after(limits.UNREAD_S):
                    while self._unsent:
                        await socket.send_text(json.dumps(self._unsent.popleft()))

    def _add(self, message: Message) -> None:
        self._unsent.append(message)
        self._added.notify()


async def _receive(socket: WebSocket) -> str | None:
    await anyio.lowlevel.checkpoint()  # a socket with a backlog would never let other calls run
    try:
        received = await socket.receive()
    except GONE:
        return None
    return (received.get("text") or "") if received["type"] == "websocket.receive" else None


def _parsed(text: str) -> Message:
    if len(text) > limits.CALL_MESSAGE_CHARACTERS:
        raise ValueError(f"one has over {limits.CALL_MESSAGE_CHARACTERS:,} characters")
    with suppress(RecursionError):
        if isinstance(message := json.loads(text), dict):
            return message
    raise ValueError("one is not a JSON object")
