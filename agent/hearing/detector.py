"""Finds where speech starts and pauses in a stream of frames. No I/O: time comes with the frames."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.agent.hearing.levels import Levels
from firstword.pipeline.contracts import Samples

CHUNK = 512  # what Silero takes
STARTS_ABOVE, ENDS_BELOW = 0.5, 0.35
ALERT_ABOVE = 0.25  # where speech is expected, or a false alarm costs only a short pause
QUIET_S = 0.026
PAUSE_S = 0.1  # longer than the gap before a consonant
# How long sound as soft as far talk still counts as the user's, after the last that was surely theirs.
TRAILING_S, TRAILING_IN_FAR_TALK_S = 0.6, 0.25

WINDOW = SAMPLE_RATE // 250  # the end of speech is found to 4 ms
TAIL_CHUNKS = 32
FLOOR_CHUNKS = 150
SMOOTHED_CHUNKS = 3  # this flattens the peaks of far talk
OVER_FLOOR, UNDER_PEAK = 3.0, 0.02  # speech is 10 dB above the room, and within 34 dB of its own loudest

Change: TypeAlias = Literal["start", "quiet", "resumed", "pause", None]
"""Speech runs start, (quiet, resumed)*, quiet, pause. A talk button gives only start and pause.

"quiet" comes early, and is often only the gap before a consonant. If "pause" follows, `spoke_until` has not moved.
"""


class Chunk(NamedTuple):
    samples: Samples
    end: float
    level: float
    change: Change
    voiced: bool
    by_button: bool


class Detector:
    def __init__(self, probability: Callable[[Samples], float]) -> None:
        self.alert = False
        """While this is set, speech is taken to start on less evidence."""
        self.spoke_until = 0.0
        """The time of the last sample of speech."""
        self._probability = probability
        self._speaking = self._quiet = self._any_voice = False
        self._near_until = -math.inf
        self._talkers = Levels()
        self._unread: Samples = np.zeros(0, np.float32)
        self._tail: deque[Samples] = deque(maxlen=TAIL_CHUNKS)
        self._levels: deque[float] = deque(maxlen=FLOOR_CHUNKS)

    def feed(self, frame: Frame) -> Iterator[Chunk]:
        self._unread = np.concatenate(
            [self._unread, np.nan_to_num(frame.samples, posinf=0, neginf=0)], dtype=np.float32
        )
        while len(self._unread) >= CHUNK:
            samples, self._unread = self._unread[:CHUNK], self._unread[CHUNK:]
            yield self._read(samples, frame.end - len(self._unread) / SAMPLE_RATE, frame.pressed)

    def _read(self, samples: Samples, end: float, pressed: bool | None) -> Chunk:
        windows = np.sqrt(np.square(samples).reshape(-1, WINDOW).mean(axis=1))
        level = float(np.sqrt(np.square(windows).mean()))
        self._tail.append(windows)
        self._levels.append(level)

        threshold = ENDS_BELOW if self._any_voice else STARTS_ABOVE
        self._any_voice = self._probability(samples) > (ALERT_ABOVE if self.alert and not self._speaking else threshold)
        voiced = self._any_voice and (pressed is not None or self._is_user(end))
        if voiced:
            self._talkers.add_user(level)
        elif self._any_voice:
            self._talkers.add_far_talk(level)
        else:
            self._talkers.add_silence()

        last_sound = end - self._quiet_s() if voiced else -math.inf
        moved = last_sound > self.spoke_until + WINDOW / SAMPLE_RATE / 2
        if moved or (voiced and not self._speaking):
            self.spoke_until = last_sound
        change = self._change(voiced, moved, end - self.spoke_until) if pressed is None else self._press(pressed)
        if change:
            self._speaking, self._quiet = change != "pause", change == "quiet"
        return Chunk(samples, end, level, change, voiced, pressed is not None)

    def _is_user(self, end: float) -> bool:
        latest = list(islice(reversed(self._levels), SMOOTHED_CHUNKS))
        if self._talkers.is_near(math.sqrt(sum(level**2 for level in latest) / len(latest))):
            self._near_until = end
            return True
        if self._talkers.far_talk:
            return self._speaking and end - self._near_until < TRAILING_IN_FAR_TALK_S
        return end - self._near_until < TRAILING_S

    def _change(self, voiced: bool, moved: bool, silent_s: float) -> Change:
        if not self._speaking:
            return "start" if voiced else None
        if not self._quiet:
            return "quiet" if silent_s >= QUIET_S else None
        if moved:
            return "resumed"
        return "pause" if not voiced and silent_s >= PAUSE_S else None

    def _press(self, pressed: bool) -> Change:
        return None if pressed == self._speaking else "start" if pressed else "pause"

    def _quiet_s(self) -> float:
        """How long ago the sound last stood out. Silero goes on saying "speech" for a while after that."""
        windows = np.concatenate(self._tail)
        peak = windows.max()
        loud = np.flatnonzero(windows > min(max(OVER_FLOOR * min(self._levels), UNDER_PEAK * peak), peak / 2))
        return float(len(windows) - 1 - loud[-1]) * WINDOW / SAMPLE_RATE if len(loud) else 0.0
