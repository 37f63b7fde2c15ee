"""The caller's loudspeaker: it plays the agent's audio on arrival, or after what is queued. Time is passed in."""

import math

import numpy as np
import soxr

from firstword.agent.profile.recordings.audio_file import RATE
from firstword.pipeline.audio.onset import AUDIBLE, WINDOW_S, first_loud
from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.contracts import Samples

LONGEST_QUEUE_S = 120  # a call is over before more could be played
JITTER_S = 0.02  # any real player rides out a gap this short


class Speaker:
    def __init__(self, sample_rate: int) -> None:
        self.rate = sample_rate
        self.audible_until = -math.inf
        """When the last audible sound that is queued will have been played."""
        self._estimate = PlaybackEstimate(sample_rate)
        self._pieces: list[tuple[float, Samples]] = []

    def queued(self, now: float) -> float:
        return self._estimate.position(now).queued

    def play(self, samples: Samples, now: float) -> None:
        if len(samples) and (queued := self.queued(now)) < LONGEST_QUEUE_S:
            self._estimate.add(samples, now)
            self._pieces.append((now + queued, samples))
            window = min(round(WINDOW_S * self.rate), len(samples))
            if (tail := first_loud(samples[::-1], window, AUDIBLE)) is not None:
                self.audible_until = now + queued + (len(samples) - tail) / self.rate

    def clear(self, now: float) -> None:
        self._pieces = [(at, samples[: round((now - at) * self.rate)]) for at, samples in self._pieces if at < now]
        self._estimate, self.audible_until = PlaybackEstimate(self.rate), min(self.audible_until, now)

    def heard(self, since: float, until: float) -> Samples:
        """What was played, at 16 kHz."""
        sound = np.zeros(max(0, round((until - since) * self.rate)), np.float32)
        for at, samples in self._pieces:
            start = round((at - since) * self.rate)
            part = samples[max(0, -start) : max(0, len(sound) - start)]
            sound[max(0, start) : max(0, start) + len(part)] = part
        resampled: Samples = soxr.resample(sound, self.rate, RATE)
        return resampled

    def starved(self, since: float, until: float) -> float:
        """For how long there was nothing to play."""
        ends = [at + len(samples) / self.rate for at, samples in self._pieces]
        gaps = [at - end for end, (at, _) in zip(ends, self._pieces[1:], strict=False) if since < end and at < until]
        return sum(gap for gap in gaps if gap > JITTER_S)
