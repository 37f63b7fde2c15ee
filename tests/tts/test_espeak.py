"""espeak-ng's own voice, on the real library."""

import anyio
import numpy as np
import pytest

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.errors import FirstwordError
from firstword.tts import choose_voice, conformance, espeak
from firstword.tts.conformance import phrase, speak

pytestmark = pytest.mark.anyio


@pytest.fixture
async def voice():
    async with choose_voice("espeak") as entered:
        yield entered


@pytest.mark.parametrize("check", conformance.CHECKS)
async def test_conformance(voice, check):
    await check(voice)


async def test_word_times_follow_the_sound_not_the_spelling(voice):
    speech = await speak(voice, [phrase("Café 777777, though, came from the sea.")])
    cafe, number, though, _, source, the, _ = speech.words
    assert number.end - number.start > 4 * (cafe.end - cafe.start)
    before = speech.audio[round((though.start - 0.08) * voice.sample_rate) : round(though.start * voice.sample_rate)]
    assert before.std() < 0.005  # the comma's pause
    assert source.start < the.start < the.end


async def test_it_starts_at_once(voice):
    onset = OnsetDetector(voice.sample_rate)
    onset.feed((await speak(voice, [phrase("Take a seat.")])).audio)
    assert onset.index < 0.015 * voice.sample_rate


async def test_speed(voice):
    usual, quick = [await speak(each, [phrase("We leave at noon today.")]) for each in (voice, voice.at_speed(2))]
    assert 1.6 < usual.duration / quick.duration < 2.8
    for speed in voice.speeds:
        await conformance.places_every_word_once_in_order_inside_its_audio(voice.at_speed(speed))


async def test_languages_at_once_leave_phonemes_alone():
    def sounds():
        return espeak.phonemes.__wrapped__("a record of the day", "en-us")

    async def say(name, text):
        async with choose_voice(f"espeak:{name}", speed=1.5) as voice:
            for _ in range(5):
                assert (await speak(voice, [phrase(text)])).audio.std() > 0.01
                assert sounds() == before

    before = sounds()
    async with anyio.create_task_group() as tasks:
        for name, text in [("de", "Guten Tag."), ("en-GB", "Good day,"), ("en-us+f3", "Hi"), ("fr-fr", "Salut!")]:
            tasks.start_soon(say, name, text)


async def test_text_is_never_a_command(voice):
    plain = await speak(voice, [phrase("one 0A two three four")])
    odd = await speak(voice, [phrase("one \x010A two \0three four\ud800")])
    assert np.isclose(odd.duration, plain.duration, rtol=0.1) and np.isclose(odd.audio.std(), plain.audio.std(), 0.2)


@pytest.mark.parametrize("name", ["klingonese", "../../x", "é", "x" * 500])
async def test_an_unknown_language(name, voice):
    with pytest.raises(FirstwordError, match="has no language"):
        await choose_voice(f"espeak:{name}").__aenter__()
    await conformance.gives_audible_mono_samples(voice)
