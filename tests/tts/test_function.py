import anyio
import numpy as np
import pytest

from firstword.agent import Agent
from firstword.pipeline.audio.pcm import to_pcm
from firstword.tts import FunctionVoice, conformance
from tests.fakes import RATE, Recorder, on_virtual_clock, scripted, tone


async def in_odd_pieces(text):
    await anyio.sleep(0.08)
    data = to_pcm(tone(0.06 * len(text)))
    for start in range(0, len(data), 333):
        yield data[start : start + 333]


@pytest.mark.parametrize("check", conformance.CHECKS)
@on_virtual_clock
async def test_conformance(check):
    await check(FunctionVoice(in_odd_pieces, RATE))


@on_virtual_clock
async def test_odd_pieces_of_pcm_play_as_the_unsplit_audio_with_one_tts_wait():
    sink = Recorder()
    async with Agent(scripted("Hello there."), FunctionVoice(in_odd_pieces, RATE), sink=sink) as agent:
        turn = await agent.reply("Hi")
    assert np.abs(sink.audio - tone(0.72)).max() < 1e-4
    assert list(turn.waits) == ["llm_first_token", "chunk", "tts", "leading_silence", "playback", "other"]
    assert turn.waits["tts"] == pytest.approx(80)


@on_virtual_clock
async def test_an_interruption_during_synthesis_keeps_about_the_words_played():
    async def in_real_time(text):
        for _ in text:
            yield tone(1 / 15)
            await anyio.sleep(1 / 16)

    async with Agent(False, FunctionVoice(in_real_time, RATE), sink=Recorder(), on_turn=(turns := []).append) as agent:
        with anyio.move_on_after(1.0):
            await agent.say("Walk down past that tall pine over here.")
    assert turns[0].heard == "Walk down past"


@pytest.mark.parametrize(
    ("audio", "cause"), [(b"", "no audio"), (np.ones(99, np.int16), "floats"), (np.ones((1, 99), "f"), "floats")]
)
@on_virtual_clock
async def test_a_sentence_with_no_usable_audio_is_reported_and_not_heard(audio, cause):
    async def synthesize(text):
        yield audio if text == "Two." else tone(0.2)

    async with Agent(False, FunctionVoice(synthesize, RATE), sink=Recorder()) as agent:
        turn = await agent.say("One. Two. Three.")
    assert cause in turn.error
    assert turn.heard == "One. Three."
