"""The queue between a voice and a speaker, and the record of what left it. No I/O: time is passed in."""

from collections import deque

import numpy as np

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.contracts import Onset, Position, Samples

FADE_S = 0.008  # long enough to hide the click of a sudden stop or start


class Playout:
    """One reply's audio.

    `read` may run on a device's thread. There is no lock, since each field has only one writer.
    """

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self.paused = False
        self.ended = False
        self._chunks: deque[tuple[Samples, float]] = deque()
        self._detector = OnsetDetector(sample_rate)
        self._written = 0
        self._cut_stalls = 0.0  # those that a pause ended
        self._fade = round(FADE_S * sample_rate)

        self.silent_at = 0.0
        """When the last sample read so far has been played."""
        self.dropouts = 0
        self._read = 0
        self._level = self._fade  # the gain, in steps of the fade
        self._flowing = False
        self._dry_since: float | None = None
        self._stretch = (0.0, 0)  # when the current unbroken audio was queued, and its first sample
        self._stalled = 0.0
        self._onset: Onset | None = None

    @property
    def queued(self) -> int:
        return self._written - self._read

    @property
    def playable(self) -> int:
        """How many samples can be read: all that is queued or, in a pause, the rest of the fade."""
        if self.paused:
            return min(self.queued, self._level if self._read else 0)
        return self.queued

    def write(self, samples: Samples, now: float) -> None:
        if len(samples):
            self._detector.feed(samples)
            self._chunks.append((samples, now))
            self._written += len(samples)

    def pause(self, now: float) -> None:
        dry_since = self._dry_since
        if self._onset and dry_since is not None and not self.paused and not self.ended:
            self._cut_stalls += max(0.0, now - dry_since)
        self.paused = True

    def read(self, count: int, at: float) -> Samples:
        """Up to `count` samples, the first of which sounds at `at`. The caller plays silence for the rest."""
        playable = self.playable
        taken = min(count, playable)
        block: Samples = np.zeros(0, np.float32)
        if taken:
            self._note_start(taken, at)
            block = self._faded(self._take(taken), playable)
            self.silent_at = at + taken / self.sample_rate
        if self.paused:
            self._dry_since = None
        elif taken < count and self._flowing:
            self._dry_since = self.silent_at
        if taken < count:
            self._flowing = False
        return block

    def note_dropout(self, at: float) -> None:
        """The device itself ran dry, and goes on at `at`."""
        self.dropouts += self.note_gap(at)

    def note_gap(self, at: float) -> bool:
        """The device has played nothing until `at`. Gives whether that broke the reply's sound."""
        if broken := bool(self._flowing and self._onset and self.playable):
            self._stalled += max(0.0, at - self.silent_at)
        return broken

    def position(self, now: float) -> Position:
        played = self._read / self.sample_rate - max(0.0, self.silent_at - now)
        return Position(max(0.0, played), self.queued / self.sample_rate, self._stalled + self._cut_stalls, self._onset)

    def _note_start(self, count: int, at: float) -> None:
        if not self._flowing:
            if self._onset and self._dry_since is not None:
                self._stalled += max(0.0, at - self._dry_since)
            self._flowing, self._dry_since = True, None
            self._stretch = (self._chunks[0][1], self._read)
        index = self._detector.index
        if self._onset is None and index is not None and index < self._read + count:
            queued_at, first = self._stretch
            index = max(index, first)
            heard_at = at + (index - self._read) / self.sample_rate
            self._onset = Onset(queued_at, (index - first) / self.sample_rate, heard_at)

    def _take(self, count: int) -> Samples:
        parts = []
        self._read += count
        while count:
            samples, queued_at = self._chunks[0]
            parts.append(samples[:count])
            if count < len(samples):
                self._chunks[0] = (samples[count:], queued_at)
            else:
                self._chunks.popleft()
            count -= len(parts[-1])
        return np.concatenate(parts)

    def _faded(self, block: Samples, playable: int) -> Samples:
        """Fade out into a pause or a stall, and in again after it."""
        stopping = (self.paused or not self.ended) and playable - len(block) < self._fade
        if self._level == self._fade and not stopping:
            return block
        steps = np.arange(1, len(block) + 1)
        levels = np.minimum(self._level + steps, self._fade)
        if stopping:
            levels = np.minimum(levels, playable - steps)
        self._level = int(levels[-1])
        faded: Samples = (block * (levels / self._fade)).astype(np.float32)
        return faded
