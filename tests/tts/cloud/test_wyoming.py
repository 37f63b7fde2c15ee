"""A Wyoming server as our voice and our transcriber: our own, and one made of the `wyoming` package's parts."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest
from wyoming.asr import Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event

from firstword.agent import Agent
from firstword.agent.hearing.transcribers import choose_transcriber, conformance
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.errors import FirstwordError
from firstword.tts import choose_voice
from firstword.tts.conformance import CHECKS, phrase, speak
from tests.agent.hearing.fakes import audio_of, transcriber
from tests.agent.server.test_speech import served
from tests.agent.server.test_voices import VOICES, anna
from tests.fakes import Recorder, ToneVoice, scripted, tone

pytestmark = pytest.mark.anyio

INFO = Event("info", {"tts": [{"voices": [{"name": "a", "languages": ["fr_FR"]}, {"name": "b", "languages": ["fr"]}]}]})
AUDIO = [AudioStart(22_050, 2, 1), AudioChunk(22_050, 2, 1, to_pcm(tone(0.5, 22_050))), AudioStop()]


@pytest.fixture(scope="module")
def ours():
    with served(ToneVoice(), hearing=transcriber(0), wyoming=0, voices=VOICES) as url:
        yield f"wyoming://127.0.0.1:{url.services[0].port}"


@asynccontextmanager
async def theirs(answer, info=INFO):
    """It answers a request with these events or bytes, and then hangs up. It gives its address and what it got."""
    got = []

    async def handle(reader, writer):
        while event := await async_read_event(reader):
            got.append(event)
            if event.type == "describe":
                await async_write_event(info, writer)
            elif event.type in ("synthesize", "audio-stop"):
                for each in answer:
                    writer.write(each) if isinstance(each, bytes) else await async_write_event(each.event(), writer)
                break
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield f"wyoming://127.0.0.1:{server.sockets[0].getsockname()[1]}", got


async def test_the_voice_conforms_against_our_own_server(ours):
    async with choose_voice(ours) as voice:
        for check in CHECKS:
            await check(voice)


async def test_the_transcriber_conforms_against_our_own_server(ours):
    first, second = (conformance.Utterance(audio_of(text), text) for text in ("good morning", "come in"))
    for check in conformance.CHECKS:
        await check(choose_transcriber(ours), first, second)


@pytest.mark.parametrize("ending", ["/Anna", "?voice=Anna"])
async def test_an_agent_speaks_with_a_named_voice_in_its_language(ours, ending):
    anna.phrases.clear()
    voice = choose_voice(ours + ending)
    async with Agent(scripted("Ja, gern.", first_s=0, token_s=0), voice, sink=Recorder(real_time=False)) as agent:
        turn = await agent.reply("Geht das?")
    assert (turn.error, turn.heard, turn.cold, voice.language) == (None, "Ja, gern.", False, "de-DE")
    assert anna.said.startswith("Ja")


async def test_a_server_may_hang_up_after_each_phrase():
    async with theirs(AUDIO) as (address, got), choose_voice(f"{address}?voice=b&speaker=Tom%202") as voice:
        for _ in range(4):
            speech = await speak(voice, [phrase("Oui."), phrase("Non.")])
            assert speech.duration == pytest.approx(1, abs=0.01)
    assert np.abs(np.fft.rfft(speech.audio, voice.sample_rate)).argmax() == 200
    assert voice.language == "fr"
    assert [e.data for e in got if e.type == "synthesize"][-1] == {
        "text": "Non.",
        "voice": {"name": "b", "speaker": "Tom 2"},
    }


async def test_the_transcriber_names_the_model_and_takes_only_the_last_word():
    async with theirs([TranscriptChunk("Gut"), Transcript(" Guten Tag. ")]) as (address, got):
        assert await choose_transcriber(f"{address}#small", language="de-AT")(audio_of("good")) == "Guten Tag."
    assert got[0].data == {"language": "de", "name": "small"}
    assert b"".join(event.payload or b"" for event in got) == to_pcm(audio_of("good"))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([Error("No such\nmodel\x1b[2J")], r"reported an error \(No such model \[2J\)"),
        (AUDIO[:2], "dropped the connection"),
        ([b'{"type": "audio-chunk", "payload_length": 99}\nab'], "sent an event that was cut off"),
        ([b'{"type": "audio-chunk", "payload_length": 9999999999}\n'], "payload_length"),
        ([b"HTTP/1.1 400 Bad Request\r\n\r\n"], "not a Wyoming event; check that the port"),
    ],
)
async def test_a_fault_is_one_line_that_names_the_server(answer, cause):
    async with theirs(answer) as (address, _), choose_voice(address) as voice:
        with pytest.raises(FirstwordError, match=f"{address} .*{cause}"):
            await speak(voice, [phrase("Oui.")])
        with pytest.raises(FirstwordError, match=f"{address} .*{cause}"):
            await choose_transcriber(address)(audio_of("good"))


async def test_a_server_that_is_down_or_has_no_voice_is_named():
    async with theirs([], Event("info", {"asr": [{}]})) as (address, _), choose_voice(address) as voice:
        with pytest.raises(FirstwordError, match="offers no speech"):
            await speak(voice, [phrase("Oui.")])
    async with choose_voice(f"{address}/de_DE-thorsten-medium") as voice:
        assert voice.language == "de"
        with pytest.raises(FirstwordError, match="does not answer"):
            await speak(voice, [phrase("Ja.")])
    with pytest.raises(FirstwordError, match="does not answer"):
        await choose_transcriber(address)(audio_of("good"))


@pytest.mark.parametrize("choose", [choose_voice, choose_transcriber])
@pytest.mark.parametrize(
    "ending", ["", "://", "://localhost:port", "://me:secret@localhost", "://localhost?key=secret"]
)
def test_a_bad_address_is_refused(choose, ending):
    with pytest.raises(FirstwordError, match=r"write it like wyoming://localhost:10[23]00|takes only") as error:
        choose(f"wyoming{ending}")
    assert "secret" not in str(error.value)
