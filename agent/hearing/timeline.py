"""Turns are found on the audio's own clock, so audio may come at any speed. This relates that clock to the others."""

from collections import deque
from typing import NamedTuple

import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.errors import FirstwordError

REMEMBERED = 256  # frames
OTHER_CLOCK_S = 60.0
LOUDEST = 16.0  # a float may overshoot 1, but not as 16-bit numbers do


class Moment(NamedTuple):
    audio: float
    """Seconds of audio, with any silence that was made up while no frames came."""
    given: float
    """Without that silence."""
    clock: float
    """When it was spoken, on `anyio.current_time()`."""


class Timeline:
    def __init__(self) -> None:
        self.now = self.given = 0.0
        self._ends: deque[Moment] = deque(maxlen=REMEMBERED)

    def add(self, frame: Frame, clock: float, *, made_up: bool = False) -> float:
        """Returns where the frame begins on the audio's clock."""
        start, seconds = self.now, len(frame.samples) / SAMPLE_RATE
        self.now += seconds
        if not made_up:
            self.given += seconds
            self._ends.append(Moment(self.now, self.given, min(frame.end, clock)))
        return start

    def moment(self, audio: float) -> Moment:
        end = next((end for end in self._ends if end.audio >= audio), self._ends[-1])
        early = max(0.0, end.audio - audio)
        return Moment(audio, max(0.0, end.given - early), end.clock - early)


def check_frame(frame: object, clock: float | None) -> None:
    """`clock` is the time now, for a source's first frame. Later ones may run ahead of it, as a recording's do."""
    if not isinstance(frame, Frame):
        raise FirstwordError(f"the source gave {type(frame).__name__}; yield firstword.agent.hearing.Frame")
    samples = frame.samples
    if not isinstance(samples, np.ndarray) or samples.dtype.kind != "f" or np.abs(samples).max(initial=0) > LOUDEST:
        kind = samples.dtype if isinstance(samples, np.ndarray) else type(samples).__name__
        raise FirstwordError(
            f"a frame's samples are {kind}, or not between -1 and 1; give float32, dividing int16 by 32768"
        )
    if samples.ndim != 1:
        raise FirstwordError(f"a frame's samples are shaped {samples.shape}; give one channel, as a flat array")
    if clock is not None and not abs(frame.at - clock) < OTHER_CLOCK_S:
        raise FirstwordError(
            f"a frame's time is {frame.at - clock:+.0f} s from now, so it is on another clock; use anyio.current_time()"
        )
