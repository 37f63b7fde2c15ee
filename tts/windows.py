"""How much audio to render in one step, at the voice's measured speed. No I/O: time is passed in."""

from collections import deque

SMALLEST, LARGEST = 6, 128  # frames, of 12 to 25 ms each
HEADROOM = 4  # a window plays for this many times as long as the next one takes
LONGEST_STEP_S = 0.04  # an interruption, or another listener, has to wait for the step that has begun
REMEMBERED = 32  # steps, which is a reply or two
MARGIN, WAKING_S = 1.2, 0.01  # on top of a slow step: for chance, and for the threads that hand its audio on


class WindowSizes:
    """`frame_s` is how long a frame plays. A step costs as much as its own frames and `context` more."""

    def __init__(self, frame_s: float, context: int) -> None:
        self._frame_s, self._context = frame_s, context
        self._cost_s: float | None = None
        self._slowdowns: deque[float] = deque([1.0, 1.0], maxlen=REMEMBERED)

    @property
    def speed(self) -> float:
        """Against real time, leaving out the context. A guess, until a step has been noted."""
        return self._frame_s / (self._cost_s or 0.001)

    @property
    def slow_step_s(self) -> float:
        """How long the next window may take if the listener is short of audio and the machine has a slow moment."""
        return (self._least() + self._context) * self._frame_s / self.speed * self._slowdown + WAKING_S

    @property
    def load(self) -> float:
        """The seconds that a second of audio may take to render, in large windows. Above 1, it falls behind."""
        return MARGIN * (1 + self._context / self._largest()) / self.speed

    def note(self, frames: int, seconds: float) -> None:
        cost_s = seconds / (frames + self._context)
        self._slowdowns.append(cost_s / (self._cost_s or cost_s))
        self._cost_s = (cost_s + (self._cost_s or cost_s)) / 2

    def next(self, time_left: float, crowding_s: float = 0.0) -> int:
        """As many frames as can be rendered in half of the time left, and at least enough to cover the next window.

        `crowding_s` is how long that one may have to wait for the cores.
        """
        affordable = time_left / max(2, self._slowdown) * self.speed / self._frame_s - self._context
        lasting = self._least() + max(0.0, 2 * crowding_s - max(0.0, time_left) / 2) / self._frame_s
        if time_left <= 0:  # nothing plays until it has this much in hand
            lasting = max(lasting, min(self.slow_step_s / self._frame_s + 2, self._largest()))
        return int(min(max(min(affordable, self._largest()), lasting), LARGEST))

    @property
    def _slowdown(self) -> float:
        """The second worst of late, since one slow step does not make a busy machine."""
        return MARGIN * max(1.0, sorted(self._slowdowns.copy())[-2])

    def _least(self) -> float:
        return max(SMALLEST, HEADROOM * self._context / max(self.speed - HEADROOM, HEADROOM / 2))

    def _largest(self) -> float:
        """A slow voice takes longer steps, or it would spend all its time on context."""
        return max(LONGEST_STEP_S * self.speed / self._frame_s - self._context, 4 * self._context, SMALLEST)
