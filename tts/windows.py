"""How much audio to render in one step, at the voice's measured speed. No I/O: time is passed in."""

SMALLEST, LARGEST = 6, 128  # frames, of about 12 ms each
HEADROOM = 4  # a window plays for this many times as long as the next one takes
LONGEST_STEP_S = 0.04  # an interruption, or another listener, has to wait for the step that has begun


class WindowSizes:
    """`frame_s` is how long a frame plays. A step costs as much as its own frames and `context` more."""

    def __init__(self, frame_s: float, context: int) -> None:
        self._frame_s, self._context = frame_s, context
        self._cost_s: float | None = None

    @property
    def speed(self) -> float:
        """Against real time, leaving out the context. A guess, until a step has been noted."""
        return self._frame_s / (self._cost_s or 0.001)

    def note(self, frames: int, seconds: float) -> None:
        cost_s = seconds / (frames + self._context)
        self._cost_s = (cost_s + (self._cost_s or cost_s)) / 2

    def next(self, time_left: float, crowding_s: float = 0.0) -> int:
        """As many frames as can be rendered in half of the time left, and at least enough to cover the next window.

        `crowding_s` is how long that one may have to wait for the cores.
        """
        cost_s = self._frame_s / self.speed
        affordable = time_left / 2 / cost_s - self._context
        # A slow voice takes longer steps, or it would spend all its time on context.
        largest = max(LONGEST_STEP_S / cost_s - self._context, 4 * self._context)
        lasting = HEADROOM * self._context / max(self.speed - HEADROOM, HEADROOM / 2)
        lasting += max(0.0, 2 * crowding_s - max(0.0, time_left) / 2) / self._frame_s
        return int(min(max(min(affordable, largest), lasting, SMALLEST), LARGEST))
