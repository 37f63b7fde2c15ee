"""Measures of speech that need no listener: pauses, clicks and pitch."""

import numpy as np

from firstword.pipeline.contracts import Samples

CLICK = 2.0  # a bend in the waveform this many times sharper than any near it


def longest_opening_pause_ms(audio: Samples, rate: int) -> float:
    """In the first 1.5 s of speech. Quiet is relative to the peak, so that gain does not move it."""
    size = round(rate * 0.005)
    levels = np.sqrt(np.square(audio[: len(audio) // size * size].reshape(-1, size)).mean(axis=1))
    loud = np.flatnonzero(levels > np.abs(audio).max() * 0.022)
    return float(np.diff(loud[loud < loud[0] + 300]).max(initial=1) - 1) * 5


def sharpness(audio: Samples, at: int, rate: int) -> float:
    """How sharply the waveform bends at a seam, against the sharpest bend in the 10 ms on either side."""
    bends, reach = np.abs(np.diff(audio, 2)), rate // 100
    around = np.concatenate([bends[max(0, at - reach) : at - 3], bends[at + 1 : at + reach]])
    return float(bends[at - 3 : at + 1].max() / max(around.max(), 1e-4))


def pitch(audio: Samples, at: int, rate: int) -> float:
    """Hertz around a sample, by autocorrelation; NaN where it is unvoiced."""
    half, shortest, longest = rate // 70, rate // 400, rate // 120
    if at < half or at + half + longest > len(audio):
        return np.nan
    frame = audio[at - half : at + half]
    shifted = np.lib.stride_tricks.sliding_window_view(audio[at - half : at + half + longest], 2 * half)[shortest:]
    likeness = shifted @ frame / (np.linalg.norm(shifted, axis=1) * np.linalg.norm(frame) + 1e-9)
    if likeness.max() < 0.7 or frame.std() < 0.01:
        return np.nan
    peaks = (likeness >= np.roll(likeness, 1)) & (likeness >= np.roll(likeness, -1))
    return rate / (shortest + int(np.argmax(peaks & (likeness > 0.9 * likeness.max()))))  # the first avoids octaves


def pitch_step(audio: Samples, at: int, rate: int) -> float:
    """Semitones between 30 ms before a sample and 30 ms after it."""
    reach = round(rate * 0.03)
    return float(abs(12 * np.log2(pitch(audio, at + reach, rate) / pitch(audio, at - reach, rate))))
