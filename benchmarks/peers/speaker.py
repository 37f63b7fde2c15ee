"""The simulated speaker that times every system."""

import itertools
import time

import numpy as np
from numpy.typing import NDArray

RATE = 22050
DEVICE_BUFFER_S = 0.2  # a blocking write returns once no more than this is queued
WINDOW_S = 0.005
AUDIBLE = 0.01  # -40 dBFS RMS


class Speaker:
    """16-bit mono audio plays on arrival, or after what is queued. Times are on `time.monotonic()`."""

    def __init__(self) -> None:
        self.rate = RATE
        self.reset()

    def reset(self) -> None:
        self.segments: list[tuple[float, NDArray[np.int16]]] = []  # each with the time it starts to play
        self.ends_at = 0.0

    def write(self, pcm: bytes | memoryview) -> float:
        """Queue audio, and return how long a blocking device write would take."""
        now = time.monotonic()
        samples = np.frombuffer(bytes(pcm), np.int16)
        start = max(now, self.ends_at)
        self.segments.append((start, samples))
        self.ends_at = start + len(samples) / self.rate
        return max(0.0, self.ends_at - now - DEVICE_BUFFER_S)

    def clear(self) -> None:
        self.ends_at = min(self.ends_at, time.monotonic())

    def first_audible(self) -> float:
        """When the first audible window starts to play."""
        segments = list(self.segments)  # another thread may be writing
        audio = np.concatenate([samples for _, samples in segments]) / 32768
        size = round(self.rate * WINDOW_S)
        windows = audio[: len(audio) // size * size].reshape(-1, size)
        loud = np.flatnonzero(np.sqrt((windows**2).mean(axis=1)) > AUDIBLE)
        index = int(loud[0]) * size if len(loud) else len(audio)
        for start, samples in segments:
            if index < len(samples):
                return start + index / self.rate
            index -= len(samples)
        raise RuntimeError("nothing audible reached the speaker")

    def stalled(self) -> float:
        """Seconds with nothing to play, between the first audible window and the last write."""
        audible = self.first_audible()
        pairs = itertools.pairwise(self.segments)
        return sum(
            after - (start + len(samples) / self.rate) for (start, samples), (after, _) in pairs if after > audible
        )
