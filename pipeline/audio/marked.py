"""A sink for a carrier that queues audio, returns each mark once the audio before it has played, and cannot pause."""

import itertools
import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple, Protocol

import anyio
import numpy as np

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.audio.paced import MOST_QUEUED_S
from firstword.pipeline.audio.playout import FADE_S
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Onset, Position, Samples
from firstword.pipeline.streams import Signal

RATE = 8000
FRAME = RATE // 50  # carriers play whole frames of 20 ms
MARK_EVERY = 10 * FRAME
JITTER_S = 0.1  # a mark that is later than this shows that the carrier has fallen behind
MOST_LATE_S = 2.0  # and one that is later than this is taken to be lost
NOTHING: Samples = np.zeros(0, np.float32)


class Carrier(Protocol):
    """Each of these is sent in order, and none waits."""

    def play(self, samples: Samples, at: float, /) -> None:
        """`at` is when they would begin on a line with no delay."""

    def mark(self, name: str, /) -> None: ...

    def clear(self) -> None: ...


class _Mark(NamedTuple):
    due: float
    """When it would return on a line with no delay."""
    after_audio: bool


class MarkedSink:
    """Audio is sent ahead, so jitter leaves no gap. A pause clears the line, and what was not played is sent again.

    Times are as the server sees them: a sound is heard when a mark beside it returns. The caller's speech is timed
    by its arrival too, so a wait includes the network both ways, and needs no guess at how the two ways differ.
    """

    def __init__(self, carrier: Carrier) -> None:
        self._carrier, self._changed, self._names = carrier, Signal(), itertools.count(1)
        self._pending: dict[str, _Mark] = {}
        self._round_trips: deque[float] = deque(maxlen=8)  # of marks with no audio ahead of them
        self._delays: deque[float] = deque(maxlen=3)  # of the latest marks in this unbroken stretch
        self._free_at = -math.inf  # when the carrier runs out
        self._gone = False
        self.begin(RATE)

    def begin(self, sample_rate: int) -> None:
        self._clear_line()
        self._resampler = Resampler(sample_rate, RATE)
        self._step = sample_rate  # a long write is taken a second at a time
        self._audio, self._dropped = NOTHING, 0  # the reply, less its first samples once they are surely played
        self._sent = 0
        self._stretch = (0, 0.0)  # the first sample of the unbroken audio that is playing, and when it began
        self._queued_at: float | None = None  # of the oldest audio that has not been sent
        self._paused = self._resumed = self._ended = self._cleared = False
        self._stalled = 0.0
        self._detector = OnsetDetector(RATE)
        self._onset: Onset | None = None
        self._onset_delay = math.inf

    async def write(self, samples: Samples) -> None:
        for start in range(0, len(samples), self._step):
            self._add(self._resampler.process(samples[start : start + self._step]))
            while (excess := self.position().queued - MOST_QUEUED_S) > 0:
                await self._changed.wait(None if self._paused else max(excess, 0.1))
        await anyio.lowlevel.checkpoint()

    async def drain(self) -> None:
        self._ended = True
        self._add(self._resampler.process(NOTHING, last=True))
        while self._sent < self._written or self._last_mark_due() + MOST_LATE_S > anyio.current_time():
            left_s = self._free_at + MOST_LATE_S - anyio.current_time()
            await self._changed.wait(None if self._paused else max(left_s, 0.01))
        self._stretch = (self._sent, math.inf)

    def pause(self) -> None:
        if self._paused:
            return
        now, self._paused = anyio.current_time(), True
        if self._onset and not (self._ended or self._resumed):
            self._stalled += max(0.0, now - self._free_at)
        self._sent = self._played(now - (self._delay_s if self._gone else 0.0))
        self._stretch, self._resumed = (self._sent, math.inf), True
        if self._onset and self._sent <= (self._detector.index or 0):  # it has not sounded after all
            self._queued_at, self._onset, self._onset_delay = self._onset.queued_at, None, math.inf
        self._clear_line()
        self._changed.notify()

    def resume(self) -> None:
        if self._paused and not self._cleared:
            self._paused = False
            self._send()
            self._changed.notify()

    async def clear(self) -> None:
        self.pause()
        self._cleared = True

    def position(self) -> Position:
        """What counts as played is what the caller would have had if the line were cleared now."""
        played, onset = self._played(anyio.current_time()), self._onset
        if onset:
            delay_s = self._delay_s if self._onset_delay == math.inf else self._onset_delay
            onset = replace(onset, heard_at=onset.heard_at + delay_s, network=delay_s if self._round_trips else None)
        return Position(played / RATE, (self._written - played) / RATE, self._stalled, onset, not self._round_trips)

    def probe(self) -> None:
        """Time the line while nothing is playing."""
        if (now := anyio.current_time()) >= self._free_at:
            self._mark(now, after_audio=False)

    def returned(self, name: str) -> None:
        """One that a clear has sent back is no longer known, and says nothing."""
        if name not in self._pending:
            return
        mark = self._pending[name]
        while self._pending.pop(next(iter(self._pending))) is not mark:  # any before it were lost
            pass
        delay_s = max(0.0, anyio.current_time() - mark.due)
        if not mark.after_audio:
            self._round_trips.append(delay_s)
        elif mark.due > self._stretch[1]:
            self._delays.append(delay_s)
            if self._onset and self._stretch[1] <= self._onset.heard_at:
                self._onset_delay = min(self._onset_delay, delay_s)  # the least has no jitter from the way back
        if not self._pending:
            self._changed.notify()

    def disconnect(self) -> None:
        """The caller has left, so what was on its way to them was not heard."""
        self._gone = True
        self.pause()

    @property
    def _written(self) -> int:
        return self._dropped + len(self._audio)

    @property
    def _delay_s(self) -> float:
        return min(self._round_trips, default=0.0)

    def _last_mark_due(self) -> float:
        return max((mark.due for mark in self._pending.values() if mark.after_audio), default=-math.inf)

    def _played(self, now: float) -> int:
        """The clock says how far the carrier should be, and late marks say how far it is behind that."""
        first, began = self._stretch
        if now <= began:
            return first
        behind_s = 0.0
        if self._round_trips:
            overdue_s = now - next(iter(self._pending.values())).due - JITTER_S if self._pending else 0.0
            behind_s = max(min(self._delays, default=0.0), overdue_s) - self._delay_s
        elapsed_s = now - began - min(max(behind_s, 0.0), MOST_LATE_S)
        return min(self._sent, first + max(0, round(elapsed_s * RATE)))

    def _add(self, samples: Samples) -> None:
        now = anyio.current_time()
        if self._queued_at is None or (not self._paused and self._written - self._sent < FRAME):
            self._queued_at = now
        spent = max(0, self._played(now - 2 * MOST_LATE_S) - self._dropped)
        self._audio, self._dropped = np.concatenate([self._audio[spent:], samples]), self._dropped + spent
        self._detector.feed(samples)
        self._send()

    def _send(self) -> None:
        now, count = anyio.current_time(), self._written - self._sent
        if self._paused or not (count := count if self._ended else count // FRAME * FRAME):
            return
        samples = np.zeros(math.ceil(count / FRAME) * FRAME, np.float32)
        samples[:count] = self._audio[self._sent - self._dropped :][:count]
        if now > self._free_at:
            self._begin_stretch(samples, now)
        if self._onset is None and (index := self._detector.index) is not None and index < self._sent + count:
            first, began = self._stretch
            silence_s = max(0, index - first) / RATE
            self._onset = Onset(self._stretch_queued_at, silence_s, began + silence_s)
        for start in range(0, len(samples), MARK_EVERY):
            self._carrier.play(piece := samples[start : start + MARK_EVERY], self._free_at)
            self._free_at += len(piece) / RATE
            self._mark(self._free_at, after_audio=True)
        self._sent += count

    def _begin_stretch(self, samples: Samples, now: float) -> None:
        if self._resumed and self._sent:
            fade = round(FADE_S * RATE)
            samples[:fade] *= np.arange(fade) / fade
        elif self._onset:
            self._stalled += now - self._free_at
        self.probe()
        self._delays.clear()
        self._stretch, self._free_at, self._resumed = (self._sent, now), now, False
        self._stretch_queued_at: float = now if self._queued_at is None else self._queued_at

    def _mark(self, due: float, *, after_audio: bool) -> None:
        while self._pending and self._pending[oldest := next(iter(self._pending))].due < due - 60:
            del self._pending[oldest]  # a carrier that returns none must not fill the memory
        self._pending[name := str(next(self._names))] = _Mark(due, after_audio)
        self._carrier.mark(name)

    def _clear_line(self) -> None:
        if self._last_mark_due() > -math.inf:
            self._carrier.clear()
        self._pending = {name: mark for name, mark in self._pending.items() if not mark.after_audio}
        self._free_at = -math.inf
