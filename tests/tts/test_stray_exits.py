"""A `SystemExit`, or a cancellation that nobody asked for, is the failure of the voice that raised it."""

import asyncio

import pytest

from firstword.agent import Agent
from firstword.tts import FunctionVoice
from tests.fakes import RATE, Recorder, ToneVoice

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("stray", [SystemExit(3), asyncio.CancelledError()], ids=repr)]


class Leaving(ToneVoice):
    def __init__(self, stray):
        super().__init__()
        self.stray = stray

    async def speak(self, phrases, speech):
        async for _ in phrases:
            raise self.stray


class LeavingEarly(Leaving):
    async def warm(self):
        raise self.stray


class LeavingItsTrial(Leaving):
    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass


@pytest.mark.parametrize("kind", [Leaving, LeavingEarly, LeavingItsTrial])
async def test_the_next_voice_of_a_chain_takes_over(stray, kind, caplog):
    async with Agent(False, [kind(stray), ToneVoice()], sink=Recorder(real_time=False)) as agent:
        turn = await agent.say("Good day.")
    assert (turn.heard, turn.error) == ("Good day.", None)
    assert type(stray).__name__ in caplog.text


@pytest.mark.parametrize("cached", [False, True])
async def test_a_function_or_a_cached_voice_fails_its_turn(stray, cached):
    async def synthesize(text):
        raise stray
        yield

    voice = Leaving(stray) if cached else FunctionVoice(synthesize, RATE)
    async with Agent(False, voice, sink=Recorder(real_time=False), phrase_cache_mb=int(cached)) as agent:
        turn = await agent.say("Good day.")
    assert turn.error.startswith(f"the voice failed: {type(stray).__name__}") and not turn.interrupted
