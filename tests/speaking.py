"""A user's voice for tests: 16 kHz speech from text, in a voice that is not the agent's.

samples = spoken("What time is it?")
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import anyio
import numpy as np
import soxr

from firstword.pipeline.contracts import Phrase, Word
from firstword.tts.piper import PiperVoice

RATE = 16_000


@cache
def spoken(text):
    """`text` said as one sentence, the same every time, with no silence around it. The array is read-only."""
    with ThreadPoolExecutor(1) as thread:  # an event loop of its own lets async tests call this too
        samples = thread.submit(anyio.run, _say, text).result()
    loud = np.flatnonzero(np.abs(samples) > 0.01)
    samples = samples[loud[0] : loud[-1] + 1]
    samples.setflags(write=False)
    return samples


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


class _Recording:
    deadline = math.inf

    def __init__(self, rate):
        self.rate = rate
        self.pieces = []

    @property
    def duration(self):
        return sum(map(len, self.pieces)) / self.rate

    async def play(self, samples):
        self.pieces.append(samples)

    def place(self, words):
        pass


_voices = []  # the one voice, loaded on first use and kept for the test run


async def _say(text):
    async def phrases():
        yield Phrase(tuple(Word(word, 0, 0) for word in text.split()))

    if not _voices:
        _voices.append(await PiperVoice("en_US-john-medium", noise=False).__aenter__())
    [voice] = _voices
    recording = _Recording(voice.sample_rate)
    await voice.speak(phrases(), recording)
    return soxr.resample(np.concatenate(recording.pieces), voice.sample_rate, RATE)
