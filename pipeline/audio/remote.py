"""What a listener across a network has played of one reply. No I/O: time is passed in."""

import math

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.contracts import Onset, Position, Samples

TRUSTED_S = 1.0  # how long after its latest report a listener is taken to play on


class PlaybackEstimate:
    """Until the listener reports its position, it is taken to play audio on arrival, or after what is queued."""

    def __init__(self, sample_rate: int) -> None:
        self.sent = 0.0
        """Seconds of audio."""
        self.reported = False
        self.stopped = False
        self.advanced_at = -math.inf
        """When the listener last showed progress, or was given a reason to."""
        self._rate = sample_rate
        self._detector = OnsetDetector(sample_rate)
        self._paused = False
        self._played, self._played_at = 0.0, -math.inf
        self._moves_until = math.inf
        self._first_sent_at = math.inf
        self._stretch = (0.0, 0.0)  # when the current unbroken audio was queued, and where it begins
        self._stalled = 0.0
        self._onset: Onset | None = None

    def add(self, samples: Samples, now: float, *, queued_at: float | None = None, held_up: float = 0.0) -> None:
        """The listener gets `samples`, which were ready at `queued_at`.

        `held_up` is how long the listener itself kept them waiting, which is no stall.
        """
        self._first_sent_at = min(self._first_sent_at, now)
        dry_s = now - self._played_at - (self.sent - self._played)
        if dry_s >= 0:
            self._stretch, self.advanced_at = (now if queued_at is None else queued_at, self.sent), now
            if self._onset and not self.reported:
                self._stalled += max(0.0, dry_s - held_up)
            self._settle(now)
        self.sent += len(samples) / self._rate
        self._detector.feed(samples)
        if self._onset is None and self._detector.index is not None:
            stretch_queued_at, began = self._stretch
            at = max(self._detector.index / self._rate, began)
            self._onset = Onset(stretch_queued_at, at - began, now + at - self._played_by(now))

    def pause(self, now: float) -> None:
        self._settle(now)
        self._paused = True

    def resume(self, now: float) -> None:
        self._settle(now)
        self._paused, self.advanced_at = False, now
        if self.reported:
            self._moves_until = now + TRUSTED_S

    def report(self, played: float, now: float, *, stalled: float | None = None) -> None:
        """The listener says how far it has played. It is believed only within what it has been sent."""
        if self.stopped or not self.sent:
            return
        played = min(played, self.sent)
        if played > self._played:
            self.advanced_at = now
        self._played, self._played_at, self._moves_until, self.reported = played, now, now + TRUSTED_S, True
        if stalled is not None:
            self._stalled = min(stalled, now - self._first_sent_at)

    def stop_at(self, seconds: float = math.inf) -> None:
        """The listener plays no more than this, or else all that it has been sent."""
        self._played, self.stopped = min(seconds, self.sent), True

    def position(self, now: float) -> Position:
        played = self._played_by(now)
        return Position(played, self.sent - played, self._stalled, self._onset, estimated=not self.reported)

    def _played_by(self, now: float) -> float:
        if self._paused or self.stopped:
            return self._played
        return min(self.sent, self._played + max(0.0, min(now, self._moves_until) - self._played_at))

    def _settle(self, now: float) -> None:
        self._played, self._played_at = self._played_by(now), now
