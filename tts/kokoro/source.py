"""Kokoro's harmonic source: sines that follow the pitch, as the spectrum that its generator reads. No I/O.

Their phase is the sum of all the pitch before them, so any window of a sentence gives the same samples as the whole.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

SAMPLE_RATE = 24_000
PITCH_HOP = 300  # samples for each value of the pitch
FFT_SIZE, FFT_HOP = 20, 5
LOWEST_VOICED_HZ = 10
SINE_LEVEL, VOICED_NOISE, UNVOICED_NOISE = 0.1, 0.003, 0.1 / 3
NOISE_SAMPLES = 2**17

_WINDOW = np.hanning(FFT_SIZE + 1)[:-1]


class HarmonicSource:
    """`weights` and `bias` mix the harmonics."""

    def __init__(self, weights: NDArray[Any], bias: float) -> None:
        self._weights, self._bias = weights.ravel().astype(np.float32), np.float32(bias)
        self._harmonics = np.arange(1, weights.size + 1, dtype=np.float32)
        # The model was trained with noise on each harmonic. It is drawn once, so that windows agree where they overlap.
        self._noise = np.random.default_rng(0).normal(0, np.linalg.norm(weights), NOISE_SAMPLES).astype(np.float32)

    def spectrum(self, pitch: NDArray[Any], start: int, end: int) -> NDArray[np.float32]:
        """Sizes and then angles, shaped (22, steps), from step `start` to `end`. These may lie past the pitch."""
        samples = np.arange(start * FFT_HOP - FFT_SIZE // 2, (end - 1) * FFT_HOP + FFT_SIZE // 2)
        turns = np.cumsum(pitch, dtype=np.float64) * PITCH_HOP / SAMPLE_RATE
        turns = np.interp((samples + 0.5) / PITCH_HOP - 0.5, np.arange(len(pitch)), turns) % 1
        sines = np.sin(np.outer((2 * np.pi * turns).astype(np.float32), self._harmonics))
        voiced = pitch[np.clip(samples // PITCH_HOP, 0, len(pitch) - 1)] > LOWEST_VOICED_HZ
        noise = self._noise[samples % NOISE_SAMPLES]
        harmonics = (sines * self._weights).sum(axis=1)
        sound = np.where(voiced, SINE_LEVEL * harmonics + VOICED_NOISE * noise, UNVOICED_NOISE * noise)
        bins = np.fft.rfft(sliding_window_view(np.tanh(sound + self._bias), FFT_SIZE)[::FFT_HOP] * _WINDOW).T
        return np.concatenate([np.abs(bins), np.angle(bins)], dtype=np.float32)
