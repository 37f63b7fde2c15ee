"""The power of sound from moment to moment."""

from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firstword.agent.profile.recordings.audio_file import RATE
from firstword.pipeline.contracts import Samples

FRAME = RATE // 250
FRAME_S = FRAME / RATE
SILENT = 1e-9  # -90 dBFS, the last bit of 16

Powers: TypeAlias = NDArray[np.float32]
"""The mean square of each frame of 4 ms."""


def powers(samples: Samples) -> Powers:
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    found: Powers = np.einsum("ij,ij->i", frames, frames) / FRAME + SILENT
    return found


def spectrum(samples: Samples) -> NDArray[np.complex64]:
    """Of each row. Only with a scale does numpy stay in single precision, which is twice as fast."""
    found: NDArray[np.complex64] = np.fft.rfft(samples, norm="ortho").astype(np.complex64, copy=False)
    return found


def frames(seconds: float) -> int:
    return round(seconds / FRAME_S)


def around(values: Powers, before: int, after: int) -> Powers:
    """For each value, a row of its neighbours."""
    return sliding_window_view(np.pad(values, (before, after), "edge"), before + after + 1)


def smoothed(values: Powers, reach: int) -> Powers:
    means: Powers = around(values, reach, reach).mean(axis=1)
    return means
