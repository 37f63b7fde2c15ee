"""Lays what a caller said and what a sink played to them side by side, on one clock."""

from collections import deque

import anyio
import numpy as np

from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Position, Samples, Sink

LATE_S = 1.0  # audio may still arrive for a moment this long ago
CALLER_JITTER_S, SINK_JITTER_S = 0.1, 0.04  # a smaller gap is an error of the clock, and is closed
MOST_AHEAD_S = 60.0  # audio that comes faster than time passes is not kept waiting for it


class _Channel:
    def __init__(self) -> None:
        self.end = 0  # in samples from the start
        self._sounded_to = 0
        self._pieces: deque[tuple[int, Samples]] = deque()

    def add(self, samples: Samples, start: int, jitter: int) -> None:
        start = self._sounded_to if self._sounded_to and start < self._sounded_to + jitter else start
        self._pieces.append((start := max(start, self.end), samples))
        self.end = self._sounded_to = start + len(samples)

    def move_to(self, block: Samples, start: int) -> None:
        stop = start + len(block)
        while self._pieces and self._pieces[0][0] < stop:
            at, samples = self._pieces.popleft()
            block[at - start : at - start + len(samples)] = samples[: stop - at]
            if at + len(samples) > stop:
                self._pieces.appendleft((stop, samples[stop - at :]))
        self.end = max(self.end, stop)


class CallAudio:
    """A sink that passes everything on to `sink`, and keeps only what that says it has played, when it did."""

    def __init__(self, sink: Sink, sample_rate: int) -> None:
        self._sink, self._rate, self._began = sink, sample_rate, anyio.current_time()
        self._caller, self._agent, self._taken = _Channel(), _Channel(), 0
        self._unplayed: deque[Samples] = deque()
        self._playing = self._paused = False

    def hear(self, samples: Samples, at: float) -> None:
        self._caller.add(samples.copy(), self._index(at), round(CALLER_JITTER_S * self._rate))

    def take(self, *, last: bool = False) -> Samples:
        """The next stretch, with the caller in the first column."""
        self._follow()
        furthest = max(self._caller.end, self._agent.end)
        if last:
            stop = max(furthest, self._index(anyio.current_time()))
        else:
            stop = max(
                self._taken, self._index(anyio.current_time() - LATE_S), furthest - round(MOST_AHEAD_S * self._rate)
            )
        block = np.zeros((stop - self._taken, 2), np.float32)
        for column, channel in enumerate((self._caller, self._agent)):
            channel.move_to(block[:, column], self._taken)
        self._taken = stop
        return block

    def begin(self, sample_rate: int) -> None:
        self._follow()
        self._sink.begin(sample_rate)
        self._voice_rate, self._resampler = sample_rate, Resampler(sample_rate, self._rate)
        self._unplayed.clear()
        self._played, self._followed_at, self._playing, self._paused = 0, anyio.current_time(), True, False

    async def write(self, samples: Samples) -> None:
        self._follow()
        self._unplayed.append(samples)
        await self._sink.write(samples)

    async def drain(self) -> None:
        await self._sink.drain()
        self._follow(last=True)

    def pause(self) -> None:
        self._follow()
        self._paused = True
        self._sink.pause()

    def resume(self) -> None:
        self._follow()
        self._paused = False
        self._sink.resume()

    async def clear(self) -> None:
        try:
            await self._sink.clear()
        finally:
            self._follow(last=True)

    def position(self) -> Position:
        return self._sink.position()

    def _follow(self, *, last: bool = False) -> None:
        """Since the last call the sink has played one unbroken run, which ends now unless it has stopped."""
        if not self._playing:
            return
        position, now = self._sink.position(), anyio.current_time()
        since, self._followed_at, self._playing = self._followed_at, now, not last
        count, pieces = round(position.played * self._voice_rate) - self._played, []
        while count > 0 and self._unplayed:
            pieces.append((first := self._unplayed.popleft())[:count])
            if len(first) > count:
                self._unplayed.appendleft(first[count:])
            count, self._played = count - len(first), self._played + len(pieces[-1])
        if pieces:
            played = self._resampler.process(np.concatenate(pieces), last=last)
            seconds = sum(map(len, pieces)) / self._voice_rate
            start = self._index(max(since, now - seconds) if position.queued and not self._paused else since)
            self._agent.add(played, start, round(SINK_JITTER_S * self._rate))

    def _index(self, at: float) -> int:
        return round((at - self._began) * self._rate)
