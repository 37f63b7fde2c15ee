"""The agent that soak.py serves: real backends, each of which fails or hangs now and then."""

import random
from collections.abc import AsyncIterable, AsyncIterator

import anyio
import webrtc_agents  # noqa: F401  # it keeps aiortc on loopback

from firstword.agent import Agent, FirstwordError
from firstword.agent.hearing.transcribers import Whisper
from firstword.agent.hearing.transcribers.whisper import WhisperTranscription
from firstword.agent.llm import PacedLLM
from firstword.pipeline.contracts import Message, Phrase, Samples, Speech
from firstword.tts.piper import PiperVoice

CHANCE = 0.04  # of each kind of fault, in each call to a backend
dice, paced = random.Random(0), PacedLLM()


async def fault(what: str) -> None:
    if dice.random() < 0.5:
        await anyio.sleep_forever()
    raise FirstwordError(f"the {what} broke on purpose")


async def llm(messages: list[Message]) -> AsyncIterator[str]:
    left = dice.choice((0, 20)) if dice.random() < 2 * CHANCE else -1
    async for token in paced(messages):
        if not left:
            await fault("LLM")
        left -= 1
        yield token


class Voice(PiperVoice):
    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        with anyio.move_on_after(dice.choice((0.2, 2)) if dice.random() < 2 * CHANCE else None) as working:
            await super().speak(phrases, speech)
        if working.cancelled_caught:
            await fault("voice")


class Transcriber(Whisper):
    def start_transcription(self) -> WhisperTranscription:
        transcription = super().start_transcription()
        final = transcription.final

        async def failing(samples: Samples) -> str:
            if dice.random() < CHANCE:
                raise FirstwordError("the transcriber broke on purpose")
            return await final(samples)

        transcription.final = failing
        return transcription


agent = Agent([llm, "paced"], [Voice(), "piper"], transcriber=Transcriber())
