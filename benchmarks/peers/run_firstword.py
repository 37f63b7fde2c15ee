"""firstword's Agent, through its OpenAI-compatible client.

default   nothing changed
sentence  chunking="sentence": the voice waits for each whole sentence, as the peers' defaults do
"""

import harness  # isort: skip

import asyncio
import os
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager

import voice_log
from speaker import Speaker

from firstword.agent.agent import Agent
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.audio.simulated import SimulatedSink
from firstword.pipeline.contracts import Phrase, Samples, Speech
from firstword.pipeline.trace import Turn
from firstword.tts.piper import PiperVoice

MODES = {"default": {}, "sentence": {"chunking": "sentence"}}


class SpeakerSink(SimulatedSink):
    """Passes all audio to the harness's speaker. firstword's own report comes from a separate timeline."""

    def __init__(self, speaker: Speaker) -> None:
        super().__init__(real_time=True)
        self._speaker = speaker

    def begin(self, sample_rate: int) -> None:
        super().begin(sample_rate)
        self._speaker.rate = sample_rate

    async def write(self, samples: Samples) -> None:
        # This does not block: a sink is firstword's audio queue, and the peers fill theirs without waiting too.
        self._speaker.write(to_pcm(samples))
        await super().write(samples)

    async def clear(self) -> None:
        self._speaker.clear()
        await super().clear()


class LoggedVoice(PiperVoice):
    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        async def logged() -> AsyncIterator[Phrase]:
            async for phrase in phrases:
                voice_log.texts.append(phrase.text)
                yield phrase

        with voice_log.working():
            await super().speak(logged(), speech)


@asynccontextmanager
async def open_system(setup: harness.Setup) -> AsyncIterator[harness.Controls]:
    voice, sink = LoggedVoice(str(setup.voice)), SpeakerSink(setup.speaker)
    replies: list[asyncio.Task[Turn]] = []

    async def submit(prompt: str) -> None:
        replies.append(asyncio.create_task(agent.reply(prompt)))

    async def interrupt() -> None:
        agent.interrupt()
        if error := (await replies[-1]).error:
            raise RuntimeError(error)

    async with Agent(setup.llm_url, voice, sink=sink, model="paced", **MODES[setup.mode]) as agent:
        yield harness.Controls(submit, interrupt, lambda: replies[-1].result().ttfaw_ms)


def forget_the_users_settings() -> None:
    for name in list(os.environ):
        if name.startswith("FIRSTWORD_") and name != "FIRSTWORD_CACHE":
            del os.environ[name]


if __name__ == "__main__":
    forget_the_users_settings()
    harness.main(open_system, list(MODES), "firstword")
