"""The sink of a speech request: audio is encoded and sent as soon as it is made."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace

import anyio
from anyio import to_thread

from firstword.agent.transports import limits
from firstword.pipeline.audio.encoder import CODECS, Encoder, Format
from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.contracts import Position, Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.workers import cores

LEAD_S = 5.0  # audio beyond this is made only with cores that nobody else is using
REST_S = 0.25
HELD_S = 0.06  # of what a codec was given, about this much has not left it


class StreamSink:
    """Hands one reply to `send`, which waits while the client is not reading. What is sent cannot be taken back."""

    def __init__(self, send: Callable[[bytes], Awaitable[None]], format: Format, sample_rate: int) -> None:
        self._send, self._format, self._rate = send, format, sample_rate

    def begin(self, sample_rate: int) -> None:
        self._encoder = Encoder(self._format, sample_rate, self._rate)
        self._playback = PlaybackEstimate(sample_rate)

    async def write(self, samples: Samples) -> None:
        encode = self._encoder.encode
        data = await to_thread.run_sync(encode, samples) if self._format in CODECS else encode(samples)
        offered = anyio.current_time()
        await self._hand_over(data)
        now = anyio.current_time()
        self._playback.add(samples, now, held_up=now - offered)
        # A deadline alone would not do: the embedded LLM gives way to any voice, however far ahead it is.
        while self.position().queued > LEAD_S and not await _cores_are_free():  # noqa: ASYNC110
            await anyio.sleep(REST_S)
        await anyio.lowlevel.checkpoint()  # neither a cached phrase nor a socket with room lets others run

    async def drain(self) -> None:
        """Returns once all is sent: the client plays it in its own time."""
        if self._playback.sent:
            await self._hand_over(self._encoder.finish())
        self._encoder.close()

    def pause(self) -> None:
        pass

    def resume(self) -> None:
        pass

    async def clear(self) -> None:
        self._encoder.close()

    def position(self) -> Position:
        position = self._playback.position(anyio.current_time())
        return replace(position, queued=max(0.0, position.queued - HELD_S)) if self._format in CODECS else position

    async def _hand_over(self, data: bytes) -> None:
        if data:
            # Socket buffers hold minutes of speech, so a client that reads as it plays can seem idle for that long.
            with anyio.move_on_after(self.position().queued + limits.UNREAD_S) as patience:
                await self._send(data)
            if patience.cancelled_caught:
                raise FirstwordError(f"the client read nothing for {limits.UNREAD_S:g} s; read the audio as it comes")


async def _cores_are_free() -> bool:
    with anyio.move_on_after(0):  # a claim on free cores does not wait, so it is not cancelled
        async with cores().claim(math.inf, spare=True):
            return True
    return False
