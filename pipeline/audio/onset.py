"""Finds where a stream of audio first becomes audible."""

import numpy as np

from firstword.pipeline.contracts import Samples

WINDOW_S = 0.005
AUDIBLE = 0.01  # -40 dBFS RMS


def first_loud(samples: Samples, window: int, level: float) -> int | None:
    """The start of the first whole window whose RMS is above `level`."""
    windows = samples[: len(samples) // window * window].reshape(-1, window)
    loud = np.flatnonzero(np.square(windows).sum(axis=1) > level**2 * window)
    return int(loud[0]) * window if len(loud) else None


class OnsetDetector:
    """`index` becomes the first sample of the first audible 5 ms, however the audio is cut up."""

    def __init__(self, sample_rate: int) -> None:
        self.index: int | None = None
        self._window = round(sample_rate * WINDOW_S)
        self._passed = 0
        self._rest: Samples = np.zeros(0, np.float32)

    def feed(self, samples: Samples) -> None:
        if self.index is not None:
            return
        samples = np.concatenate([self._rest, samples])
        if (found := first_loud(samples, self._window, AUDIBLE)) is not None:
            self.index = self._passed + found
        whole = len(samples) // self._window * self._window
        self._passed += whole
        self._rest = samples[whole:]
