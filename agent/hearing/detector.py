"""Finds where speech starts and pauses in a stream of frames. No I/O: time comes with the frames."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.contracts import Samples

CHUNK = 512  # what Silero takes
STARTS_ABOVE, ENDS_BELOW = 0.5, 0.35
ALERT_ABOVE = 0.25  # where speech is expected, or a false alarm costs only a short pause
PAUSE_S = 0.1  # longer than the gap before a consonant

WINDOW = SAMPLE_RATE // 250  # the end of speech is found to 4 ms
TAIL_CHUNKS = 32
FLOOR_CHUNKS = 150
OVER_FLOOR, UNDER_PEAK = 3.0, 0.02  # speech is 10 dB above the room, and within 34 dB of its own loudest


class Chunk(NamedTuple):
    samples: Samples
    end: float
    level: float
    change: Literal["start", "pause", None]
    voiced: bool
    by_button: bool


class Detector:
    def __init__(self, probability: Callable[[Samples], float]) -> None:
        self.alert = False
        """While this is set, speech is taken to start on less evidence."""
        self.spoke_until = 0.0
        """The time of the last sample of speech."""
        self._probability = probability
        self._speaking = self._voiced = False
        self._unread: Samples = np.zeros(0, np.float32)
        self._tail: deque[Samples] = deque(maxlen=TAIL_CHUNKS)
        self._levels: deque[float] = deque(maxlen=FLOOR_CHUNKS)

    def feed(self, frame: Frame) -> Iterator[Chunk]:
        self._unread = np.concatenate([self._unread, frame.samples], dtype=np.float32)
        while len(self._unread) >= CHUNK:
            samples, self._unread = self._unread[:CHUNK], self._unread[CHUNK:]
            yield self._read(samples, frame.end - len(self._unread) / SAMPLE_RATE, frame.pressed)

    def _read(self, samples: Samples, end: float, pressed: bool | None) -> Chunk:
        windows = np.sqrt(np.square(samples).reshape(-1, WINDOW).mean(axis=1))
        level = float(np.sqrt(np.square(windows).mean()))
        self._tail.append(windows)
        self._levels.append(level)

        threshold = ENDS_BELOW if self._voiced else STARTS_ABOVE
        self._voiced = self._probability(samples) > (ALERT_ABOVE if self.alert and not self._speaking else threshold)
        if self._voiced:
            self.spoke_until = end - self._quiet_s()
        speaking = self._voiced or (self._speaking and end - self.spoke_until < PAUSE_S) if pressed is None else pressed
        changed, self._speaking = speaking != self._speaking, speaking
        change: Literal["start", "pause", None] = ("start" if speaking else "pause") if changed else None
        return Chunk(samples, end, level, change, self._voiced, pressed is not None)

    def _quiet_s(self) -> float:
        """How long ago the sound last stood out. Silero goes on saying "speech" for a while after that."""
        windows = np.concatenate(self._tail)
        peak = windows.max()
        loud = np.flatnonzero(windows > min(max(OVER_FLOOR * min(self._levels), UNDER_PEAK * peak), peak / 2))
        return float(len(windows) - 1 - loud[-1]) * WINDOW / SAMPLE_RATE if len(loud) else 0.0
