"""How many callers a voice can keep supplied, and how much more one costs who speaks."""

import math
import random
from collections.abc import AsyncIterator, Sequence
from time import perf_counter, process_time

import anyio
import numpy as np

from firstword.agent.hearing.transcribers import SAMPLE_RATE, Transcriber
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Phrase, Samples, Voice, Word, WordTime
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.inference.workers import cores

SHARE = 0.6  # of the cores' time; the rest is for first words, for listening, and for the sockets
FEWEST, MOST = 2, 100  # past the most, one event loop is the limit
UNMEASURED = 32  # a voice that runs elsewhere, whose every word may cost money
DOUBTFUL = 12  # fewer than this may only show that the machine was busy, so it is measured again
RETRIES, RETRY_S = 3, 20.0
TRIALS = 4
TRIALS_S = 2.0  # a slow voice is given only two
TEXT = "seven small boats were waiting in the harbour for the morning wind"


async def measured_capacity(voice: Voice) -> int:
    """The best trial counts, since a busy machine can only make one slower."""
    began = perf_counter()
    speeds: list[float] = []
    while len(speeds) < 2 or (len(speeds) < TRIALS and perf_counter() - began < TRIALS_S):
        speeds.append(await _speed(voice))
    return min(max(int(SHARE * max(speeds)), FEWEST), MOST)


async def listening_cost(voice: Voice, transcriber: Transcriber) -> float:
    """The work of transcribing a sentence, as a multiple of the work of saying it."""
    speech, began = _Kept(voice.sample_rate), process_time()
    await voice.speak(_phrases(), speech)
    spoken = process_time()
    await transcriber(Resampler(voice.sample_rate, SAMPLE_RATE).process(np.concatenate(speech.audio), last=True))
    return (process_time() - spoken) / max(spoken - began, 1e-3)


async def _phrases() -> AsyncIterator[Phrase]:
    words = TEXT.split()
    yield Phrase(tuple(Word(word, 0, 0) for word in random.sample(words, len(words))))  # no cache has it


async def _speed(voice: Voice) -> float:
    """Seconds of speech for each second of work, with a listener for each core."""
    speeches = [_Kept(voice.sample_rate) for _ in range(cores().count)]
    began, worked = perf_counter(), process_time()
    with ungrouped():
        async with anyio.create_task_group() as tasks:
            for speech in speeches:
                tasks.start_soon(voice.speak, _phrases(), speech)
    # With the cores to itself, it would take no longer than its own time on them.
    work_s = min(perf_counter() - began, process_time() - worked)
    return sum(speech.duration for speech in speeches) / max(work_s, 1e-3)


class _Kept:
    deadline = math.inf

    def __init__(self, sample_rate: int) -> None:
        self.duration = 0.0
        self.audio: list[Samples] = []
        self._sample_rate = sample_rate

    async def play(self, samples: Samples) -> None:
        self.audio.append(samples)
        self.duration += len(samples) / self._sample_rate

    def place(self, words: Sequence[WordTime]) -> None:
        pass
