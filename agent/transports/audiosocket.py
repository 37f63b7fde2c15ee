"""Asterisk's AudioSocket: frames of a type, a length and a payload, over TCP."""

import struct
from contextlib import suppress
from functools import partial
from typing import Self
from uuid import UUID

import anyio
import numpy as np
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

from firstword.agent.session import Session
from firstword.agent.transports import limits
from firstword.agent.transports.caller_audio import CallerAudio
from firstword.pipeline.audio.paced import FRAME_S, PacedSink
from firstword.pipeline.audio.pcm import PcmDecoder, to_pcm
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import until_one_returns

logger = get_logger(__name__)

HEADER = struct.Struct(">BH")
HANG_UP, CALL_ID, KEY, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
RATE = 8000
RATES = dict(enumerate((RATE, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), AUDIO))
GONE = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, TimeoutError)
CLOSE_S = 0.5
TAIL_S = 0.1  # of silence before hanging up, which pushes the last word through a jitter buffer


class AudioSocketTransport:
    """Asterisk tells nothing of what was played, so a sound counts as heard when it is sent."""

    def __init__(self, stream: ByteStream) -> None:
        self.sink = PacedSink(RATE)
        self.call_id: str | None = None
        self._stream, self._reader = stream, BufferedByteReceiveStream(stream)

    @classmethod
    async def accept(cls, stream: ByteStream) -> Self | None:
        """Wait for the call's id, which comes first. None if the peer left before it, as a port check does."""
        transport = cls(stream)
        with suppress(*GONE), anyio.fail_after(limits.CALL_START_S):
            if await transport._reader.receive_exactly(HEADER.size) != HEADER.pack(CALL_ID, 16):
                raise FirstwordError("it did not begin with a call's UUID; connect with Asterisk's AudioSocket()")
            transport.call_id = str(UUID(bytes=await transport._reader.receive_exactly(16)))
            return transport
        return None

    async def run(self, session: Session, /) -> None:
        audio = CallerAudio()
        self.sink.monitor = audio.echo.played
        session.begin()
        try:
            await until_one_returns(self._speak, partial(self._listen, session, audio))
        finally:
            await self._hang_up()

    async def turn_away(self, samples: Samples, sample_rate: int, /) -> None:
        """Play this with no session, and hang up."""

        async def play() -> None:
            self.sink.begin(sample_rate)
            await self.sink.write(np.pad(samples, (0, round(TAIL_S * sample_rate))))
            await self.sink.drain()

        await until_one_returns(self._speak, play, partial(self._listen, None, None))
        await self._hang_up()

    async def _speak(self) -> None:
        """Silence is sent too, or Asterisk would give up. Each frame is one write, since it waits for no remainder."""
        with suppress(*GONE), anyio.move_on_after(limits.UNREAD_S) as unread:
            while True:
                for _ in range(round(1 / FRAME_S)):
                    frame = await self.sink.next_frame()
                    payload = to_pcm(frame) if frame.any() else bytes(2 * len(frame))
                    await self._stream.send(HEADER.pack(AUDIO, len(payload)) + payload)
                unread.deadline = anyio.current_time() + limits.UNREAD_S

    async def _listen(self, session: Session | None, audio: CallerAudio | None) -> None:
        decoder = PcmDecoder()
        with suppress(*GONE), anyio.CancelScope() as waiting:
            while True:
                waiting.deadline = anyio.current_time() + limits.IDLE_S
                await anyio.lowlevel.checkpoint()  # a stream with a backlog would never let other calls run
                first = await self._reader.receive_exactly(1)
                waiting.deadline = anyio.current_time() + limits.CALL_START_S
                kind, size = HEADER.unpack(first + await self._reader.receive_exactly(HEADER.size - 1))
                payload = await self._reader.receive_exactly(size)
                waiting.deadline = anyio.current_time() + limits.IDLE_S
                if kind == ERROR:
                    logger.warning("Asterisk ended call %s with the error code %s", self.call_id, payload[:4].hex())
                if kind in (HANG_UP, ERROR):
                    return
                if session and audio and kind in RATES:
                    await audio.pass_on(session, decoder.decode(payload[: size - size % 2]), RATES[kind])
                elif session and kind == KEY and (key := payload.decode("latin-1")) in limits.KEYS:
                    session.press(key)

    async def _hang_up(self) -> None:
        with anyio.move_on_after(CLOSE_S, shield=True), suppress(*GONE):
            await self._stream.send(HEADER.pack(HANG_UP, 0))
