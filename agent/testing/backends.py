"""Stand-ins for the models. Words travel as tones, which any line can carry."""

import itertools
import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from typing import Any, TypeAlias

import anyio
import numpy as np
from pydantic_core import to_jsonable_python

from firstword.agent.hearing import SAMPLE_RATE
from firstword.agent.llm.messages import new_call_id
from firstword.pipeline.contracts import Accepts, Message, Phrase, Samples, Speech, ToolCall, WordTime

WORD_S = 0.3
LOWEST_HZ, STEP_HZ, TONES = 400, 25, 112
WINDOW = SAMPLE_RATE // 20

Step: TypeAlias = str | ToolCall | Exception | Sequence[str | ToolCall] | Callable[[list[Message]], str | ToolCall]


def calls(name: str, /, **arguments: Any) -> ToolCall:
    """A step in which the LLM calls a tool."""
    return ToolCall(new_call_id(), name, json.dumps(as_json(arguments)))


def as_json(arguments: dict[str, Any]) -> dict[str, Any]:
    """As a model would send them: a date is text, and an enum is its value."""
    return dict(to_jsonable_python(arguments))


class ScriptedLLM:
    """Answers each request with its next step: text, a call, or a list of those.

    A step may also be an exception to raise, or a function that is given the messages and returns a step.
    """

    def __init__(self, *steps: Step, first_token_s: float = 0.2, token_s: float = 0.02) -> None:
        self.requests: list[list[Message]] = []
        self.tools: list[str] = []
        """The names of those that the latest request offered."""
        self._steps, self._first_token_s, self._token_s = list(steps), first_token_s, token_s

    async def __call__(
        self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncIterator[str | ToolCall]:
        self.requests.append(messages)
        self.tools = [tool["function"]["name"] for tool in tools]
        if not self._steps:
            raise AssertionError(f"the scripted LLM has no step left for {messages[-1]!r}")
        step = self._steps.pop(0)
        await anyio.sleep(self._first_token_s)
        step = step(messages) if callable(step) else step
        if isinstance(step, Exception):
            raise step
        for item in [step] if isinstance(step, str | ToolCall) else step:
            for piece in re.findall(r"\s*\S+", item) if isinstance(item, str) else [item]:
                yield piece
                await anyio.sleep(self._token_s)


class ToneVoice:
    """Says every word as a tone of `WORD_S`."""

    sample_rate, language, longest_phrase = SAMPLE_RATE, "en", 300
    accepts: Accepts = "open_sentences"

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        async for phrase in phrases:
            for word in phrase.words:
                speech.place([WordTime(word, speech.duration, speech.duration + WORD_S)])
                await speech.play(_tone(200))


class ToneSpeech:
    """Gives each word that the caller says a pitch of its own, and transcribes by looking that up."""

    def __init__(self) -> None:
        self._words = [""] * TONES
        self._next = itertools.cycle(range(TONES))

    def audio(self, text: str) -> Samples:
        if not 0 < len(text.split()) <= TONES:
            raise ValueError(f"the caller can say 1 to {TONES} words at a time")
        slots = [next(self._next) for _ in text.split()]
        for slot, word in zip(slots, text.split(), strict=True):
            self._words[slot] = word
        return np.concatenate([_tone(LOWEST_HZ + STEP_HZ * slot) for slot in slots])

    async def __call__(self, samples: Samples, /) -> str:
        await anyio.sleep(0.05)
        windows = samples[: len(samples) // WINDOW * WINDOW].reshape(-1, WINDOW)
        spectra = np.abs(np.fft.rfft(windows[windows.std(axis=1) > 0.05] * np.hanning(WINDOW), 4 * WINDOW))
        slots = np.rint((spectra.argmax(axis=1) * SAMPLE_RATE / (4 * WINDOW) - LOWEST_HZ) / STEP_HZ).astype(int)
        held = [slot for slot, run in itertools.groupby(slots.tolist()) if len(list(run)) >= 3 and 0 <= slot < TONES]
        return " ".join(self._words[slot] for slot in held)


def loudness(chunk: Samples) -> float:
    """In place of the voice activity detector."""
    return float(chunk.std() > 0.05)


def _tone(hertz: float) -> Samples:
    return (0.3 * np.cos(2 * np.pi * hertz * np.arange(round(WORD_S * SAMPLE_RATE)) / SAMPLE_RATE)).astype(np.float32)
