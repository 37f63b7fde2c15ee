"""From 8 kHz to 16."""

import numpy as np

from firstword.pipeline.contracts import Samples


class Doubler:
    """For a telephone's short packets. Its delay is `HALF` samples, or 2 ms, where `Resampler` holds back 12."""

    HALF = 16
    TAPS = (np.sinc(np.arange(-HALF, HALF) + 0.5) * np.kaiser(2 * HALF, 6)).astype(np.float32)

    def __init__(self) -> None:
        self._kept: Samples = np.zeros(2 * self.HALF - 1, np.float32)

    def process(self, samples: Samples) -> Samples:
        self._kept = kept = np.concatenate([self._kept, samples])
        if (count := len(kept) - len(self.TAPS) + 1) <= 0:
            return kept[:0]
        output = np.empty(2 * count, np.float32)
        output[::2], output[1::2] = kept[self.HALF - 1 :][:count], np.correlate(kept, self.TAPS)
        self._kept = kept[count:]
        return output
