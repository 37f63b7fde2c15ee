"""A sink with no device: audio plays on a simulated timeline, on arrival or after what is queued."""

from collections.abc import Callable

import anyio
import numpy as np

from firstword.pipeline.audio.playout import Playout
from firstword.pipeline.contracts import Position, Samples

MOST_QUEUED_S = 120  # past this the timeline skips ahead, so that a book needs neither hours nor memory


class SimulatedSink:
    """Plays to nobody, with no device delay. `listener` gets all that is played, stalls as silence.

    Once a reply is all synthesised, the rest of its playing time is skipped unless `real_time` is set.
    """

    def __init__(self, listener: Callable[[Samples, int], None] | None = None, *, real_time: bool = False) -> None:
        self._listener = listener
        self.real_time = real_time
        self._playout = Playout(1000)
        self._cursor: float | None = None  # the time of the next sample, once the reply has any
        self._skipped = 0.0

    def begin(self, sample_rate: int) -> None:
        self._playout, self._cursor, self._skipped = Playout(sample_rate), None, 0.0

    async def write(self, samples: Samples) -> None:
        if len(samples):
            self._catch_up()
            self._fill_silence()
            self._playout.write(samples, self._now())
        excess = self._playout.queued / self._playout.sample_rate - MOST_QUEUED_S
        await self._pass(max(0.0, excess))

    async def drain(self) -> None:
        self._catch_up()
        self._playout.ended = True
        while self._playout.queued:
            if self._playout.paused:
                await anyio.sleep(0.005)
            else:
                await self._pass((self._playout.queued + 1) / self._playout.sample_rate)

    def pause(self) -> None:
        self._catch_up()
        self._playout.pause(self._now())
        self._play(self._playout.playable + 1)

    def resume(self) -> None:
        if self._playout.paused and self._cursor is not None:
            self._fill_silence()
        self._playout.paused = False

    async def clear(self) -> None:
        self.pause()

    def position(self) -> Position:
        self._catch_up()
        over = self._playout.paused or (self._playout.ended and not self._playout.queued)
        return self._playout.position(self._playout.silent_at if over else self._now())

    def _now(self) -> float:
        return anyio.current_time() + self._skipped

    async def _pass(self, seconds: float) -> None:
        if self.real_time:
            await anyio.sleep(seconds)
        elif seconds and not self._playout.paused:
            self._skipped += seconds
        self._catch_up()

    def _due(self) -> int:
        return 0 if self._cursor is None else int((self._now() - self._cursor) * self._playout.sample_rate)

    def _catch_up(self) -> None:
        if (due := self._due()) > 0:
            self._play(due)

    def _play(self, count: int) -> None:
        if self._cursor is not None:
            block = self._playout.read(count, self._cursor)
            self._cursor += len(block) / self._playout.sample_rate
            self._emit(block)

    def _fill_silence(self) -> None:
        """Bring the timeline up to now. Silence is only written once sound follows it."""
        rate = self._playout.sample_rate
        if self._playout.silent_at:
            for left in range(self._due(), 0, -rate):
                self._emit(np.zeros(min(left, rate), np.float32))
        if self._cursor is None or self._due() > 0:
            self._cursor = self._now()

    def _emit(self, block: Samples) -> None:
        if self._listener and len(block):
            self._listener(block, self._playout.sample_rate)
