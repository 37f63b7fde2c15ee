"""A sink for a line that takes a steady stream: one frame every 20 ms, with silence between replies."""

from collections.abc import Callable
from dataclasses import replace

import anyio
import numpy as np

from firstword.pipeline.audio.playout import Playout
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Position, Samples
from firstword.pipeline.streams import Signal

FRAME_S = 0.02
MOST_QUEUED_S = 5.0  # more would be wasted on an interruption
MOST_LATE_S = 0.1  # frames that are less late are made up for, since the far end's jitter buffer hides that


class PacedSink:
    """The transport awaits `next_frame` in a loop, and sends each one at once. Nothing plays unless it does."""

    def __init__(self, sample_rate: int, *, delay_s: float = 0.0) -> None:
        self.sample_rate = sample_rate
        self.delay_s = delay_s
        """How long a frame takes to be heard. It may be set at any time, and is reported as the wait `network`."""
        self.monitor: Callable[[Samples, int, float], None] | None = None
        """Gets each frame, its rate and when it is heard, as an echo canceller needs."""
        self._due: float | None = None
        self._changed = Signal()
        self.begin(sample_rate)

    def begin(self, sample_rate: int) -> None:
        self._playout, self._resampler = Playout(self.sample_rate), Resampler(sample_rate, self.sample_rate)
        self._network_s: float | None = None
        self._cleared = self._full = False

    async def next_frame(self) -> Samples:
        """Waits until it is due. It always lasts `FRAME_S`."""
        due = anyio.current_time() if self._due is None else self._due
        await anyio.sleep_until(due)
        if (now := anyio.current_time()) > due + MOST_LATE_S:
            self._playout.note_dropout((due := now) + self.delay_s)
        self._due = due + FRAME_S
        frame = np.zeros(round(FRAME_S * self.sample_rate), np.float32)
        block = self._playout.read(len(frame), due + self.delay_s)
        frame[: len(block)] = block
        if self._network_s is None and self._playout.position(now).onset:
            self._network_s = self.delay_s
        if self.monitor:
            self.monitor(frame, self.sample_rate, due + self.delay_s)
        if len(block) and (not self._playout.playable or self._full):
            self._changed.notify()
        return frame

    async def write(self, samples: Samples) -> None:
        self._playout.write(self._resampler.process(samples), anyio.current_time())
        await anyio.lowlevel.checkpoint()
        while self._playout.queued > MOST_QUEUED_S * self.sample_rate:
            self._full = True
            await self._changed.wait()
        self._full = False

    async def drain(self) -> None:
        self._playout.write(self._resampler.process(np.zeros(0, np.float32), last=True), anyio.current_time())
        self._playout.ended = True
        while self._playout.queued:
            await self._changed.wait()
        if self._playout.silent_at:
            await anyio.sleep_until(self._playout.silent_at)

    def pause(self) -> None:
        self._playout.pause(anyio.current_time() + self.delay_s)

    def resume(self) -> None:
        self._playout.paused = self._cleared

    async def clear(self) -> None:
        self.pause()
        self._cleared = True
        if self._playout.playable:
            await self._changed.wait(2 * FRAME_S)  # for the fade, unless the line has gone

    def position(self) -> Position:
        """What has left cannot be called back, so once it is cleared all of that counts as played."""
        position = self._playout.position(self._playout.silent_at if self._cleared else anyio.current_time())
        if onset := position.onset:
            # A frame that is made up for may hold audio that came after it was due.
            on_its_way_s = max(0.0, onset.heard_at - (ready_at := onset.queued_at + onset.silence))
            network = min(self._network_s, on_its_way_s) if self._network_s else None
            return replace(position, onset=replace(onset, heard_at=ready_at + on_its_way_s, network=network))
        return position
