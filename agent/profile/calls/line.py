"""An open socket to an agent. Each protocol translates, and the caller decides."""

import base64
import json
from abc import ABC, abstractmethod
from typing import Any, Literal, TypeAlias

import anyio
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from firstword.agent.profile.calls.speaker import Speaker
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe

NEW_AUDIO_S = 0.1  # audio that comes after this long without any begins an answer

Milestone: TypeAlias = Literal["speech_stopped", "transcript", "response", "text", "audio"]


class Line(ABC):
    def __init__(self, socket: ClientConnection) -> None:
        self.sends = self.receives = FORMATS["audio/pcmu"]
        self.speaker = Speaker(self.receives.rate)
        self.milestones: list[tuple[float, Milestone]] = []
        self.responding: bool | None = None
        """Whether the server is at work on an answer; None if it has never said."""
        self.complaint = ""
        """The last error that the server sent."""
        self._socket = socket
        self._pcm = PcmDecoder()
        self._dry_at = 0.0

    @abstractmethod
    async def start(self) -> None:
        """Do what comes before any audio."""

    @abstractmethod
    async def send_audio(self, samples: Samples) -> None: ...

    @abstractmethod
    async def handle(self, event: dict[str, Any], now: float) -> None: ...

    async def end_request(self) -> None:  # noqa: B027
        """The caller has finished speaking."""

    async def hang_up(self) -> None:  # noqa: B027
        """Do what comes before the socket closes."""

    def words(self, since: float, until: float) -> tuple[str, str]:
        """What the server says that the caller and the agent said."""
        return "", ""

    async def listen(self) -> None:
        while True:
            event = await self.receive()
            try:
                await self.handle(event, anyio.current_time())
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise FirstwordError(f"it sent a broken event ({describe(error)}); check --protocol") from error

    async def receive(self) -> dict[str, Any]:
        try:
            event = json.loads(await self._socket.recv())
        except ConnectionClosed as closed:
            raise self._closed(closed) from closed
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            raise FirstwordError("it sent something other than a JSON event; call a Realtime or Twilio-style socket")
        return event

    async def send(self, **event: object) -> None:
        try:
            await self._socket.send(json.dumps(event))
        except ConnectionClosed as closed:
            raise self._closed(closed) from closed

    def encoded(self, samples: Samples) -> str:
        return base64.b64encode(self.sends.encode(samples)).decode()

    def play(self, payload: str, now: float) -> None:
        if not (data := base64.b64decode(payload)):
            return
        if now > self._dry_at + NEW_AUDIO_S:
            self.milestones.append((now, "audio"))
        self.speaker.play(self.receives.decode(data) if self.receives.law else self._pcm.decode(data), now)
        self._dry_at = now + self.speaker.queued(now)

    def clear(self, now: float) -> None:
        self.speaker.clear(now)
        self._pcm, self._dry_at = PcmDecoder(), 0.0

    def _closed(self, closed: ConnectionClosed) -> "HungUp":
        how = f"code {closed.rcvd.code} {closed.rcvd.reason}".strip() if closed.rcvd else "without closing"
        return HungUp(f"it hung up ({how}){f': {self.complaint}' if self.complaint else ''}; see the server's log")


class HungUp(FirstwordError):
    pass
