"""A real speaker, through PortAudio."""

import sys
from collections.abc import Callable
from typing import Any, Self

import anyio
import numpy as np

from firstword.pipeline.audio.buffer_size import BufferSize
from firstword.pipeline.audio.device_stream import DeviceStream
from firstword.pipeline.audio.playout import Playout
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.clock import thread_clock
from firstword.pipeline.contracts import Position, Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

MOST_QUEUED_S = 5.0  # synthesis further ahead is wasted by an interruption
DROPOUTS_IN_A_REPLY, MANY_DROPOUTS = 3, 5
SWITCH_INTERVAL_S = 0.001  # Python's default of 5 ms for handing over its lock is half of the device's buffer

logger = get_logger(__name__)


class DeviceSink:
    """Plays through `device`: part of a name, an index, or None for the default.

    The stream stays open between replies, playing silence, so that no reply waits for it to start.
    `buffer_ms` is the size of the device's buffer, or None for the smallest that it offers. It grows while the
    device drops sound, and shrinks again once it has stopped doing so.
    """

    def __init__(self, device: str | int | None = None, *, buffer_ms: float | None = None) -> None:
        self.monitor: Callable[[Samples, int, float], None] | None = None
        """Called on the device's thread with each block that it plays, its rate, and when it sounds."""
        self._stream = DeviceStream("output", device, self._fill)
        self._buffer = BufferSize(buffer_ms / 1000 if buffer_ms else None)
        self._stream.buffer_s = self._buffer.seconds
        self._stream.in_use = lambda: not (self._playout.ended or self._playout.paused) or self._playout.playable > 0
        self._playout = Playout(self._stream.rate)
        self._dropouts = self._counted = 0  # in all, and of this reply's
        self._openings = 0

    @property
    def name(self) -> str:
        return self._stream.name

    @property
    def latency(self) -> float:
        return self._stream.latency

    async def __aenter__(self) -> Self:
        self._clock = thread_clock()
        await self._stream.open()
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_interval, SWITCH_INTERVAL_S))
        self._prepare(22_050)
        self._resampler.process(np.zeros(1024, np.float32))  # its first use is slow
        self._playout.ended = True
        return self

    async def __aexit__(self, *_: object) -> None:
        sys.setswitchinterval(self._switch_interval)
        await self._stream.close()

    def begin(self, sample_rate: int) -> None:
        self._prepare(sample_rate)
        if not self._stream.alive:
            self._stream.reopen(rescan=True)  # while the LLM thinks

    async def write(self, samples: Samples) -> None:
        await self._stream.settled()
        if self._playout.sample_rate != self._stream.rate:  # another device has taken over
            paused = self._playout.paused
            self._prepare(self._voice_rate)
            self._playout.paused = paused
        self._playout.write(self._resampler.process(samples), anyio.current_time())
        while (excess := self._queued_s - MOST_QUEUED_S) > 0:
            await self._wait(excess)

    async def drain(self) -> None:
        # If the sound has already faded out, the few milliseconds in the resampler would turn the quiet into a stall.
        if self._playout.queued or not self._playout.silent_at:
            self._playout.write(self._resampler.process(np.zeros(0, np.float32), last=True), anyio.current_time())
        self._playout.ended = True
        while self._playout.queued:
            await self._wait(self._queued_s)
        await self._until_silent()
        self._buffer.note_reply()
        self._resize_buffer()
        self._stream.look_for_lost_devices()

    def pause(self) -> None:
        self._playout.pause(anyio.current_time())

    def resume(self) -> None:
        self._playout.paused = False

    async def clear(self) -> None:
        self.pause()
        while self._playout.playable:
            await self._wait(0)
        await self._until_silent()
        self._resize_buffer()

    def position(self) -> Position:
        return self._playout.position(anyio.current_time())

    @property
    def _queued_s(self) -> float:
        return self._playout.queued / self._playout.sample_rate

    def _prepare(self, sample_rate: int) -> None:
        self._voice_rate, self._resampler = sample_rate, Resampler(sample_rate, self._stream.rate)
        self._playout, self._counted = Playout(self._stream.rate), 0

    def _resize_buffer(self) -> None:
        """Opening the stream again makes one more gap, so it is done in mid-reply only if there have been several."""
        fresh = self._playout.dropouts - self._counted
        if self._playout.playable and fresh < DROPOUTS_IN_A_REPLY:
            return
        self._counted += fresh
        self._buffer.note_dropouts(fresh, self.latency)
        if self._buffer.seconds != self._stream.buffer_s:
            self._stream.buffer_s = self._buffer.seconds
            self._stream.reopen(rescan=False)
        if self._dropouts < MANY_DROPOUTS <= self._dropouts + fresh:
            logger.warning(
                "The speaker keeps running dry, so its buffer has grown, and replies wait for it; "
                "close other programs, or set FIRSTWORD_BUFFER_MS=%.0f to start with this size",
                1000 * (self._buffer.seconds or self.latency),
            )
        self._dropouts += fresh

    async def _until_silent(self) -> None:
        while (left := self._playout.silent_at - anyio.current_time()) > 0:
            await self._wait(left)

    async def _wait(self, seconds: float) -> None:
        await self._stream.settled()
        if not self._stream.alive:
            raise FirstwordError(
                f"the audio device {self.name!r} stopped; reconnect it, restart the sound server, "
                "or write a file with --out"
            )
        if self._playout.playable:
            self._resize_buffer()
        await anyio.sleep(min(max(seconds, 0.002), 0.1))

    def _fill(self, out: Samples, frames: int, times: Any, status: Any) -> None:
        """Runs on PortAudio's thread."""
        delay = times.outputBufferDacTime - times.currentTime
        if not times.outputBufferDacTime or not 0 <= delay < 1:  # some host APIs report nothing, or nonsense
            delay = self.latency
        at = self._clock() + delay
        playout = self._playout
        if self._openings != self._stream.openings:
            self._openings = self._stream.openings
            playout.note_gap(at)
        elif status.output_underflow:
            playout.note_dropout(at)
        block = playout.read(frames, at)
        out[: len(block), 0] = block
        out[len(block) :] = 0
        if monitor := self.monitor:
            monitor(out[:, 0].copy(), self._stream.rate, at)
