"""How large a speaker's buffer should be: every reply waits for it, and one that is too small drops sound. No I/O."""

DROPOUTS_TO_GROW = 2  # one can be chance
SMALLEST_GROWN_S, LARGEST_S = 0.04, 0.32
CALM_REPLIES = 20


class BufferSize:
    """`seconds` starts at `least_s`, where None is the smallest that the device offers. It doubles and halves."""

    def __init__(self, least_s: float | None) -> None:
        self.seconds = self._least_s = least_s
        self._dropouts = self._calm_replies = 0

    def note_dropouts(self, count: int, actual_s: float) -> None:
        """`actual_s` is the size that the device gave."""
        if count:
            self._dropouts, self._calm_replies = self._dropouts + count, -1
        if self._dropouts >= DROPOUTS_TO_GROW:
            grown = min(max(2 * max(actual_s, self.seconds or 0), SMALLEST_GROWN_S), LARGEST_S)
            self.seconds, self._dropouts = max(grown, self.seconds or 0), 0

    def note_reply(self) -> None:
        self._calm_replies += 1
        if self._calm_replies >= CALM_REPLIES:
            self._dropouts = self._calm_replies = 0
            half = (self.seconds or 0) / 2
            self.seconds = half if half >= max(self._least_s or 0, SMALLEST_GROWN_S) else self._least_s
