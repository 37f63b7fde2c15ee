"""A real speaker, through PortAudio."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

import anyio
import numpy as np

from firstword.pipeline.audio.playout import Playout
from firstword.pipeline.audio.portaudio import NoDevice, opening
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Position, Samples
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger

MOST_QUEUED_S = 5.0  # synthesis further ahead is wasted by an interruption
DEAD_AFTER_S = 2.0
MANY_DROPOUTS = 5
SWITCH_INTERVAL_S = 0.001  # Python's default of 5 ms for handing over its lock is half of the device's buffer

logger = get_logger(__name__)


class DeviceSink:
    """Plays through `device`: part of a name, an index, or None for the default.

    The stream stays open between replies, playing silence, so that no reply waits for it to start.
    `buffer_ms` is the size of the device's buffer, or None for the smallest that it offers.
    """

    def __init__(self, device: str | int | None = None, *, buffer_ms: float | None = None) -> None:
        self.name = ""
        self.latency = 0.0
        self.monitor: Callable[[Samples, int, float], None] | None = None
        """Called on the device's thread with each block that it plays, its rate, and when it sounds."""
        self._wanted = (int(device) if isinstance(device, str) and device.isdigit() else device, buffer_ms)
        self._stream: Any = None
        self._playout = Playout(48_000)
        self._resampler: Resampler
        self._clock_offset = 0.0
        self._called_at = 0.0
        self._warned = False

    async def __aenter__(self) -> Self:
        self._clock_offset = anyio.current_time() - time.monotonic()
        self._open()
        self._switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_interval, SWITCH_INTERVAL_S))
        self.begin(22_050)
        self._resampler.process(np.zeros(1024, np.float32))  # its first use is slow
        return self

    async def __aexit__(self, *_: object) -> None:
        sys.setswitchinterval(self._switch_interval)
        self._stream.close()

    def begin(self, sample_rate: int) -> None:
        self._playout = Playout(self._rate)  # so that a failure to reopen does not report the last reply again
        if self._dead():
            self._stream.close()
            self._open()
        self._resampler = Resampler(sample_rate, self._rate)
        self._playout = Playout(self._rate)

    async def write(self, samples: Samples) -> None:
        self._playout.write(self._resampler.process(samples), anyio.current_time())
        while (excess := self._playout.queued / self._rate - MOST_QUEUED_S) > 0:
            await self._wait(excess)

    async def drain(self) -> None:
        # If the sound has already faded out, the few milliseconds in the resampler would turn the quiet into a stall.
        if self._playout.queued or not self._playout.silent_at:
            self._playout.write(self._resampler.process(np.zeros(0, np.float32), last=True), anyio.current_time())
        self._playout.ended = True
        while self._playout.queued:
            await self._wait(self._playout.queued / self._rate)
        await self._until_silent()

    def pause(self) -> None:
        self._playout.pause(anyio.current_time())

    def resume(self) -> None:
        self._playout.paused = False

    async def clear(self) -> None:
        self.pause()
        while self._playout.playable:
            await self._wait(0)
        await self._until_silent()

    def position(self) -> Position:
        return self._playout.position(anyio.current_time())

    async def _until_silent(self) -> None:
        while (left := self._playout.silent_at - anyio.current_time()) > 0:
            await self._wait(left)
        if self._playout.dropouts >= MANY_DROPOUTS and not self._warned:
            self._warned = True
            logger.warning("The speaker keeps running dry, so this computer is busy; set FIRSTWORD_BUFFER_MS=40")

    async def _wait(self, seconds: float) -> None:
        if self._dead():
            raise FirstwordError(f"the audio device {self.name!r} stopped; reconnect it, or write a file with --out")
        await anyio.sleep(min(max(seconds, 0.002), 0.1))

    def _dead(self) -> bool:
        return not self._stream.active or time.monotonic() - self._called_at > DEAD_AFTER_S

    def _open(self) -> None:
        device, buffer_ms = self._wanted
        latency = buffer_ms / 1000 if buffer_ms else "low"
        with opening() as sounddevice:
            try:
                info = sounddevice.query_devices(device, "output")
                self.name, self._rate = info["name"], int(info["default_samplerate"])
                self._stream = sounddevice.OutputStream(
                    self._rate, device=device, channels=1, latency=latency, callback=self._fill
                )
                self.latency = self._stream.latency
                self._stream.start()
            except (sounddevice.PortAudioError, ValueError) as error:
                if device is None:
                    raise NoDevice("no audio output device opens; connect one, or choose it with --speaker") from error
                raise FirstwordError(
                    f"cannot open the speaker {device!r} ({describe(error)}); `firstword doctor` lists the devices"
                ) from error
        self._called_at = time.monotonic()

    def _fill(self, out: Samples, frames: int, times: Any, status: Any) -> None:
        """Runs on PortAudio's thread."""
        self._called_at = now = time.monotonic()
        delay = times.outputBufferDacTime - times.currentTime
        if not times.outputBufferDacTime or not 0 <= delay < 1:  # some host APIs report nothing, or nonsense
            delay = self.latency
        at = now + delay + self._clock_offset
        playout = self._playout
        if status.output_underflow:
            playout.note_dropout(at)
        block = playout.read(frames, at)
        out[: len(block), 0] = block
        out[len(block) :] = 0
        if monitor := self.monitor:
            monitor(out[:, 0].copy(), self._rate, at)
