"""Changes the rate of a stream while holding back as little of it as possible."""

import math

import numpy as np

from firstword.pipeline.contracts import Samples

REACH = 96  # how far the filter looks to each side, in samples at the lower rate


class Resampler:
    """The output is that of resampling the whole stream at once.

    soxr's own stream keeps up to 45 ms inside, which is half of a short first word. So each piece
    is resampled together with the end of the one before, and only the filter's reach is held back.
    """

    def __init__(self, source: int, target: int) -> None:
        import soxr

        self._resample = soxr.resample
        self._source, self._target = source, target
        self._period = source // math.gcd(source, target)  # the two grids meet once in this many input samples
        self._reach = math.ceil(REACH * max(1, source / target))
        self._kept: Samples = np.zeros(0, np.float32)
        self._sent = 0  # output samples already made from `_kept`

    @property
    def held(self) -> int:
        """How many of the samples that went in have not come out."""
        return min(len(self._kept), self._reach)

    def process(self, samples: Samples, *, last: bool = False) -> Samples:
        if self._source == self._target:
            return samples
        self._kept = np.concatenate([self._kept, samples])
        output: Samples = self._resample(self._kept, self._source, self._target)
        settled = max(0, len(self._kept) - self._reach)
        end = len(output) if last else max(self._sent, self._scaled(settled))
        ready = output[self._sent : end]
        spent = max(0, settled - self._reach) // self._period * self._period
        self._kept, self._sent = self._kept[spent:], end - self._scaled(spent)
        return ready

    def _scaled(self, count: int) -> int:
        return count * self._target // self._source
