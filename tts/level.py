"""Loudness for a stream that cannot be normalised afterwards."""

import numpy as np

from firstword.pipeline.audio.onset import first_loud
from firstword.pipeline.contracts import Samples

KNEE, CEILING = 0.8, 0.98
ROOM_TONE = 0.005  # -46 dBFS: below a quiet "f" or "th"
VOICING = 0.016  # -36 dBFS: above the hiss that voices learn, and far below a vowel
VOICED = frozenset("aeiouyæøœɐɑɒɔəɚɛɜɪʊʌᵻmnlɹrwjðbdɡ")
STEP_S = 0.002
COUNTING = ("1", "2", "3", "4,", "15", "27", "38.")  # espeak-ng reads digits in the voice's language
LOUDNESS = 0.09  # RMS of that counting; sentences then peak about where Piper normalises them to


def gain_for(counting: Samples) -> float:
    if not counting.std() > 1e-6:  # also true of NaN
        raise ValueError("it gives silence, or samples that are not numbers")
    return LOUDNESS / max(float(counting.std()), 0.01)


def amplified(samples: Samples, gain: float) -> Samples:
    """A steady gain. The rare peaks above the knee are bent so that they never clip."""
    louder = samples * np.float32(gain)
    peaks = np.abs(louder) > KNEE
    room = CEILING - KNEE
    louder[peaks] = np.sign(louder[peaks]) * (KNEE + room * np.tanh((np.abs(louder[peaks]) - KNEE) / room))
    return louder


def trimmed(samples: Samples, most: int, phoneme: str, sample_rate: int) -> Samples:
    """Drop up to `most` samples of the silence before `phoneme`. If it starts sooner than that, it is kept whole."""
    step = round(STEP_S * sample_rate)
    floor = VOICING if phoneme in VOICED else ROOM_TONE
    loud = first_loud(samples[:most], step, 2 * floor)
    start = min(most, len(samples)) // step * step if loud is None else loud
    # Go back to where that sound rises from the floor. A lone flicker further back is not part of it.
    while start and first_loud(samples[max(0, start - 2 * step) : start], step, floor) is not None:
        start -= step
    rest = samples[max(0, start - step) :].copy()
    rest[:step] *= np.linspace(0, 1, len(rest[:step]), dtype=np.float32)
    return rest
