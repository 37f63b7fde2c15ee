"""Cuts speech that is too long for one request, where it is quietest."""

from collections.abc import Iterator

import numpy as np

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.pipeline.contracts import Samples

TICK = SAMPLE_RATE // 50
PAUSE_TICKS = 10  # longer than the closure of a "p" or a "t" inside a word


def quietest(samples: Samples) -> tuple[int, float]:
    """The middle of the quietest fifth of a second, and its power as a share of the mean."""
    energy = np.square(samples[: len(samples) // TICK * TICK]).reshape(-1, TICK).sum(axis=1)
    stretches = np.convolve(energy, np.ones(PAUSE_TICKS), "valid")
    at = int(stretches.argmin())
    return (at + PAUSE_TICKS // 2) * TICK, float(stretches[at] / (stretches.mean() or 1))


def pieces(samples: Samples, longest_s: float) -> Iterator[Samples]:
    """Consecutive pieces that make up `samples`. There are none if it is empty."""
    longest = int(longest_s * SAMPLE_RATE) // (2 * TICK) * (2 * TICK)
    while len(samples) > longest:
        cut = longest // 2 + quietest(samples[longest // 2 : longest])[0]
        yield samples[:cut]
        samples = samples[cut:]
    if len(samples):
        yield samples
