"""Backends whose timing is known exactly, for tests on a virtual clock."""

import functools
import re
from dataclasses import replace

import anyio
import numpy as np
from trio.testing import MockClock

from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.contracts import WordTime
from firstword.pipeline.trace import stage

RATE = 8000
WORD_S = 0.3


def on_virtual_clock(test):
    """Runs an async test on a clock that jumps ahead whenever every task is waiting."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        options = {"clock": MockClock(autojump_threshold=0)}
        anyio.run(functools.partial(test, *args, **kwargs), backend="trio", backend_options=options)

    return run


def tone(seconds, rate=RATE, hertz=200):
    return (0.3 * np.cos(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def tokens_of(text):
    return re.findall(r"\s*\w+(?:'\w+)*|\s*[^\w\s]", text)


def scripted(*steps, first_s=0.2, token_s=0.02):
    """An LLM that writes each string token by token, sleeps for each number, and raises each exception."""

    async def llm(messages):
        llm.requests.append(messages)
        await anyio.sleep(first_s)
        for step in steps:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, str):
                for token in tokens_of(step):
                    yield token
                    await anyio.sleep(token_s)
            elif isinstance(step, int | float):
                await anyio.sleep(step)
            else:
                yield step

    llm.requests = []
    return llm


class ToneVoice:
    """Says every word as 300 ms of tone, after the given delay in each named stage."""

    sample_rate = RATE
    language = "en"

    def __init__(self, accepts="open_sentences", *, silence_s=0.0, fails_on=None, longest_phrase=300, **delays):
        self.accepts, self.longest_phrase = accepts, longest_phrase
        self.silence_s, self.fails_on, self.delays = silence_s, fails_on, delays
        self.phrases, self.times = [], []

    @property
    def said(self):
        return " ".join(phrase.text for phrase in self.phrases)

    async def speak(self, phrases, speech):
        async for phrase in phrases:
            if self.fails_on and self.fails_on in phrase.text:
                raise RuntimeError("out of breath")
            self.phrases.append(phrase)
            self.times.append(anyio.current_time())
            for name, seconds in self.delays.items():
                with stage(name):
                    await anyio.sleep(seconds)
            if not speech.duration:
                await speech.play(np.zeros(round(self.silence_s * RATE), np.float32))
            for word in phrase.words:
                speech.place([WordTime(word, speech.duration, speech.duration + WORD_S)])
                await speech.play(tone(WORD_S))


class Recorder(SimulatedSink):
    """Keeps what it plays. `delay_s` is a device's delay before the first sound."""

    def __init__(self, *, real_time=True, delay_s=0.0):
        super().__init__(lambda block, rate: self.blocks.append(block), real_time=real_time)
        self.blocks, self.delay_s = [], delay_s

    @property
    def audio(self):
        return np.concatenate([np.zeros(0, np.float32), *self.blocks])

    def position(self):
        position = super().position()
        if onset := position.onset:
            return replace(position, onset=replace(onset, heard_at=onset.heard_at + self.delay_s))
        return position
