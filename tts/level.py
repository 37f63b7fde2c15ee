"""Loudness for a stream that cannot be normalised afterwards."""

import numpy as np

from firstword.pipeline.audio.onset import first_loud
from firstword.pipeline.contracts import Samples

KNEE, CEILING = 0.8, 0.98
ROOM_TONE = 0.005  # -46 dBFS: above the hiss that voices learn, and below a quiet "f" or "th"
STEP_S = 0.002


def amplified(samples: Samples, gain: float) -> Samples:
    """A steady gain. The rare peaks above the knee are bent so that they never clip."""
    louder = samples * np.float32(gain)
    peaks = np.abs(louder) > KNEE
    room = CEILING - KNEE
    louder[peaks] = np.sign(louder[peaks]) * (KNEE + room * np.tanh((np.abs(louder[peaks]) - KNEE) / room))
    return louder


def trimmed(samples: Samples, most: int, sample_rate: int) -> Samples:
    """Drop up to `most` samples of leading silence. A consonant that starts sooner than that is kept whole."""
    step = round(STEP_S * sample_rate)
    sound = first_loud(samples[:most], step, ROOM_TONE)
    start = max(0, (min(most, len(samples)) if sound is None else sound) - 2 * step)
    rest = samples[start:].copy()
    rest[:step] *= np.linspace(0, 1, len(rest[:step]), dtype=np.float32)
    return rest
