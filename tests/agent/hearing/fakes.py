"""A user for tests on a virtual clock. Each word is a steady level of its own, which a fake transcriber reads back."""

import itertools

import anyio
import numpy as np

from firstword.agent import Agent
from firstword.agent.hearing import SAMPLE_RATE, Frame
from tests.fakes import Recorder, ToneVoice, scripted

SPOKEN_S = 0.25  # each word
FRAME = 256
COUGH = "*"  # sounds like speech, and has no words
_vocabulary = [COUGH]


def loudness(chunk):
    """In place of Silero. Like it, this misses the start of a sound."""
    return float(np.mean(np.abs(chunk) > 0.05) > 0.9)


def audio_of(*script):
    """Each string is said, and each number is that many seconds of silence."""
    parts = []
    for step in script:
        if isinstance(step, str):
            _vocabulary.extend(word for word in dict.fromkeys(step.split()) if word not in _vocabulary)
            levels = [0.1 + _vocabulary.index(word) / 1000 for word in step.split()]
            parts.append(np.repeat(levels, round(SPOKEN_S * SAMPLE_RATE)))
        else:
            parts.append(np.zeros(round(step * SAMPLE_RATE)))
    return np.concatenate(parts).astype(np.float32)


async def frames_of(samples):
    started = anyio.current_time()
    for offset in range(0, len(samples), FRAME):
        frame = Frame(samples[offset : offset + FRAME], started + offset / SAMPLE_RATE)
        await anyio.sleep_until(frame.end)
        yield frame


def user(*script):
    return frames_of(audio_of(*script))


def transcriber(delay_s=0.1):
    """Reads only whole words, and ends them with a full stop, as Whisper does."""

    async def transcribe(samples):
        transcribe.calls += 1
        await anyio.sleep(delay_s)
        runs = [(level, len(list(run))) for level, run in itertools.groupby(samples.tolist())]
        whole = [level for level, count in runs if level and count >= SPOKEN_S * SAMPLE_RATE]
        said = [_vocabulary[round((level - 0.1) * 1000)] for level in whole]
        return " ".join(word for word in said if word != COUGH) + "."

    transcribe.calls = 0
    return transcribe


class Talk:
    """One whole conversation, and all that came of it."""

    def __init__(self, llm=None, **options):
        self.llm = llm or scripted("Here is your answer.")
        self.sink, self.turns, self.statuses, self.text = Recorder(), [], [], []
        options = {"transcriber": transcriber(), "voice": ToneVoice(), "system": ""} | options
        self.agent = Agent(self.llm, sink=self.sink, on_turn=self.turns.append, on_text=self.text.append, **options)

    async def hear(self, source):
        async with self.agent:
            await self.agent.talk(source, on_status=lambda status: self.statuses.append((anyio.current_time(), status)))
        return self

    @property
    def prompts(self):
        return [turn.prompt for turn in self.turns]

    @property
    def said(self):
        return [message["content"] for message in self.agent.history]
