"""The reader's own code, which the docs' examples import as `mine`. It loads at once."""

from itertools import groupby

import numpy as np

from firstword.tts import FunctionVoice
from tests.fakes import tone

WORDS = {0.25: "what time is it", 0.5: "turn off the lights"}  # a "recording" of each is a steady level


async def parrot(messages):
    yield "You said: "
    yield messages[-1]["content"]


async def _hum(text):
    yield tone(0.05, 16_000)


voice = FunctionVoice(_hum, 16_000)


async def transcribe(samples):
    return " ".join(WORDS[level] for level, _ in groupby(samples[np.isin(samples, list(WORDS))].tolist()))


recognise = transcribe


async def search(question):
    return "Notes."


def my_llm(prompt):
    return ["Light ", "scatters."]


def my_voice(text):
    return tone(0.05, 22_050)


def my_player(samples):
    pass
