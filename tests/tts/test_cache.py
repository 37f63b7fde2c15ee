import anyio
import numpy as np
import pytest

from firstword.agent import Agent
from firstword.agent.backends import voice_for
from firstword.agent.profile.variants import Variant
from firstword.agent.settings import Settings
from firstword.pipeline.contracts import ChangesSpeed, Warms
from firstword.tts import conformance
from firstword.tts.cache import CachedVoice, Entry, Store
from tests.fakes import Recorder, ToneVoice, on_virtual_clock, scripted

GREETING = "Good morning. How can I help?"


def agent_with(voice, llm=False, sink=None):
    return Agent(llm, voice, sink=sink or Recorder(), phrase_cache_mb=1)


@on_virtual_clock
async def test_a_repeat_is_the_same_sound_at_once_and_is_labelled():
    voice, sink = ToneVoice(tts=0.2), Recorder()
    async with agent_with(voice, sink=sink) as agent:
        miss, sound = await agent.say(GREETING), sink.audio
        sink.blocks.clear()
        hit = await agent.say(GREETING)
    assert (miss.cached, miss.ttfaw_ms, hit.cached, hit.ttfaw_ms, hit.heard) == (False, 200, True, 0, GREETING)
    assert np.array_equal(sink.audio, sound) and voice.said.count("morning") == 1


@on_virtual_clock
async def test_an_early_start_is_the_same_with_the_cache_as_without():
    text = "How can I help you on this fine and sunny morning?"

    async def early_start(megabytes):
        voice = ToneVoice(tts=0.1)
        async with Agent(scripted(text, token_s=0.1), voice, sink=Recorder(), phrase_cache_mb=megabytes) as agent:
            for _ in range(3):
                await agent.say(text)
            voice.phrases.clear()
            turn = await agent.reply("Hi")
        return voice.phrases, turn.ttfaw_ms, turn.stall_ms, turn.cached

    phrases, *times = await early_start(0)
    assert not phrases[0].final and await early_start(1) == (phrases, *times)


@on_virtual_clock
async def test_the_end_of_an_open_sentence_is_never_played_from_the_store():
    voice = ToneVoice()
    cached, phrase = CachedVoice(voice, Store(1)), conformance.phrase
    await conformance.speak(cached, [phrase("Well then, come in, do sit."), phrase("thank you.")])
    await conformance.speak(cached, [phrase("No,", final=False), phrase("thank you.")])
    assert voice.said.count("thank you.") == 2
    await conformance.speak(cached, [phrase("No."), phrase("thank you.")])
    assert voice.said.count("thank you.") == 2


@on_virtual_clock
async def test_an_interrupted_or_failed_sentence_is_not_stored():
    class Halting(ToneVoice):
        async def speak(self, phrases, speech):
            await super().speak(phrases, speech)
            await anyio.sleep(1)
            if failures:
                raise failures.pop()

    failures = []
    async with agent_with(Halting()) as agent:
        with anyio.move_on_after(0.5):
            await agent.say("Hello.")
        failures.append(RuntimeError())
        assert [(await agent.say("Hello.")).cached for _ in range(3)] == [False, False, True]


def test_the_store_keeps_to_its_size_and_forgets_the_least_used():
    store, entry = Store(0.01), Entry(np.zeros(1000, np.float32), [])
    for key in "abac":
        store.get(key) or store.add(key, entry)
    store.add("huge", Entry(np.zeros(3000, np.float32), []))
    assert [key for key in ("a", "b", "c", "huge") if store.get(key)] == ["a", "c"] and store.size == 8000


@pytest.mark.anyio
async def test_a_real_voice_conforms_twice_over_and_each_speed_has_its_own_audio():
    async with voice_for(Settings(voice="espeak", phrase_cache_mb=5)) as voice:
        assert isinstance(voice, ChangesSpeed) and not isinstance(voice, Warms)
        for check in conformance.CHECKS * 2:
            await check(voice)
        text = [conformance.phrase("Take your time.")]
        usual, quick = [(await conformance.speak(each, text)).duration for each in (voice, voice.at_speed(2))]
        assert quick < 0.7 * usual


@on_virtual_clock
async def test_it_is_off_by_default_and_in_profile(monkeypatch):
    voice = ToneVoice()
    assert voice_for(Settings(), voice) is voice
    monkeypatch.setenv("FIRSTWORD_PHRASE_CACHE_MB", "5")
    async with Variant("", {"llm": False, "voice": voice}).agent(Recorder()) as agent:
        assert not any([(await agent.say("Hello.")).cached for _ in range(2)])
