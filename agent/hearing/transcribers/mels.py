"""The log-mel spectrogram that Whisper and Smart Turn listen to."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.pipeline.contracts import Samples

HOP, SPAN = 160, 400  # in samples
RANGE = 2.0  # 80 dB; whatever is further below the peak counts as silence

_HANN = np.hanning(SPAN + 1)[:-1].astype(np.float32)


def log_mels(samples: Samples, bands: int, first: int = 0) -> NDArray[np.float32]:
    """Shaped (bands, columns), in units of 40 dB. There is a column for each whole hop, from the `first` on."""
    padded = np.pad(samples, SPAN // 2, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, SPAN)[::HOP][first : len(samples) // HOP]
    spectrum = np.fft.rfft(windows * _HANN)
    # Not `@`: NumPy's BLAS would leave its threads spinning on the cores that the encoder is about to need.
    power = np.einsum("bf,tf->bt", _filters(bands), spectrum.real**2 + spectrum.imag**2)
    levels: NDArray[np.float32] = np.log10(np.maximum(power, 1e-20)) / 4
    return levels


@cache
def _filters(bands: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels) and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(SPAN, 1 / SAMPLE_RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners], np.float32)
