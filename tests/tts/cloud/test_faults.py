"""Vendors that refuse, drop, hang, are down or send the wrong thing."""

import io
from dataclasses import replace

import anyio
import numpy as np
import pytest
import soundfile

from firstword.agent import Agent
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.net import http, retries
from firstword.pipeline.net.service import tidy
from firstword.tts import choose_voice
from firstword.tts.cloud import VENDORS, choose, pool
from firstword.tts.conformance import Collector, phrase, speak
from tests.agent.hearing.transcribers.servers import KEY
from tests.fakes import Recorder, tone
from tests.llm_server import dead_url
from tests.tts.cloud.helpers import SENTENCE, failure, kinds, says, until
from tests.tts.cloud.servers import RATE, WORD_S, pcm_of
from tests.tts.cloud.vendors import SERVERS, pointing_at

pytestmark = pytest.mark.anyio


def sound_file(kind, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), tone(0.5, rate), rate, format=kind, **options)
    return file.getvalue()


@kinds()
async def test_a_refused_key_names_its_variable(server, kind):
    server.key = "another"
    async with choose_voice(server.spec) as voice:
        assert f"refused the key; set {SERVERS[kind][1]}" in await failure(voice)


@kinds("url")
async def test_a_secret_in_the_address_is_not_quoted_back_or_logged(server, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.delenv("FIRSTWORD_VOICE_API_KEY")
    monkeypatch.setattr(server, "admits", lambda _: True)
    server.faults = [429]
    async with choose_voice(f"{server.spec}?token={KEY}") as voice:
        assert "[key]" in await failure(voice)
    assert KEY not in caplog.text
    assert tidy("bad proxy http://me:p@ss@proxy:3128", []) == "bad proxy http://proxy:3128"


@kinds()
async def test_each_fault_gives_a_clear_error_and_the_next_sentence_is_spoken(server):
    causes = [
        ([429], "You sent"),
        (["break"], "dropped the connection"),
        (["drop"] * retries.MOST_TRIES, "dropped the connection"),
        (["garbage"] * retries.MOST_TRIES, "not in its protocol" if hasattr(server, "refusal") else "dropped"),
        ([b"ID3\x04" + bytes(99)], "sent MP3 where PCM was asked for"),
        ([b""], "no sound"),
    ]
    async with choose_voice(server.spec) as voice:
        for faults, cause in causes:
            server.faults = faults
            assert cause in await failure(voice)
            server.faults = []
            assert await says(voice, "Better now.")


@kinds("cartesia", "azure")
@pytest.mark.parametrize("fault", ["hang", "hold"])
async def test_a_vendor_that_falls_silent_is_given_up(server, kind, monkeypatch, fault):
    monkeypatch.setitem(VENDORS, kind, replace(VENDORS[kind], patience_s=0.1))
    server.faults = [fault]
    async with choose_voice(server.spec) as voice:
        assert "sent no audio for 0.1 s" in await failure(voice)


@kinds("hakim", "url")
async def test_a_connection_that_was_dropped_while_idle_costs_nothing(server):
    async with choose_voice(server.spec) as voice:
        server.faults = ["drop"]
        assert await says(voice, "Asked twice.")
        await until(lambda: [link.settled.is_set() for link in voice._pool._connections] == [True, True])
        server.drop_connections()
        assert await says(voice, "Dropped just now.")


@kinds("openai", "azure")
async def test_dropped_connections_are_opened_again_before_the_next_turn(server, monkeypatch):
    monkeypatch.setattr(pool, "RETRY_S", (0.001, 0.001))
    monkeypatch.setattr(http, "WATCH_S", 0.001)
    async with choose_voice(server.spec):
        await anyio.sleep(0.01)
        server.drop_connections()
        await until(lambda: (len(server.sockets), len(server.open)) == (4, 2))


@kinds("elevenlabs", "cartesia", "deepgram")
async def test_after_a_break_no_word_is_placed_as_whole_unless_it_was_delivered(server, kind):
    server.faults, speech = ["break"], Collector(RATE)
    async with choose_voice(server.spec) as voice:
        await failure(voice, speech)
    whole, delivered = sum(time.end <= speech.duration for time in speech.words), int(speech.duration / WORD_S)
    assert delivered and (whole <= delivered if kind == "deepgram" else whole == delivered)


@kinds("deepgram", "url")
async def test_a_dead_address_is_an_error_of_the_turn_and_not_of_the_start(kind, monkeypatch):
    spec, variables = pointing_at(kind, dead_url().removesuffix("/v1"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    async with Agent(False, spec, sink=Recorder()) as agent:
        assert "does not answer" in (await agent.say("Hello.")).error


@kinds("deepgram")
async def test_a_voice_that_is_down_does_not_wait_for_a_handshake_and_comes_back(server):
    server.refusal, admit = 429, server.admits
    async with choose_voice(server.spec) as voice:
        server.refusal, server.admits = None, lambda headers: server.go_on.wait() and admit(headers)
        assert "rate limit" in await failure(voice)
        server.go_on.set()
        await until(lambda: not voice._pool.down)
        assert await says(voice, "Back again.")


@kinds("hakim")
async def test_a_turn_that_has_to_connect_shows_that_wait(server, monkeypatch):
    monkeypatch.setattr(pool, "WARM", 0)
    async with Agent(False, server.spec, sink=Recorder(real_time=False)) as agent:
        turn = await agent.say("Hello.")
    assert turn.cold and turn.waits["connect"] > 0 and turn.heard == "Hello."


@kinds("elevenlabs", "azure")
async def test_a_redirect_does_not_take_the_key_elsewhere(server, kind):
    with SERVERS[kind][0]() as other:
        server.location = other.root.replace("http", "ws") if kind == "elevenlabs" else other.root
        server.refusal, server.faults = 307, [307]
        async with choose_voice(server.spec) as voice:
            assert "answered 307" in await failure(voice)
    assert not other.sockets


@kinds("url")
async def test_a_base_url_gets_no_vendors_key_and_no_proxy(server, monkeypatch):
    monkeypatch.delenv(choose.COMPATIBLE.key_variable)
    for variable in (*(vendor.key_variable for vendor in VENDORS.values()), "FIRSTWORD_LLM_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    for variable, value in {"http_proxy": dead_url(), "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(variable, value)
    server.key = None
    async with choose_voice(server.spec) as voice:
        assert await says(voice, "No key.")
    assert KEY not in str([headers.items() for headers in server.headers])


@kinds("url")
async def test_what_is_not_pcm_is_named_whatever_its_label(server):
    answers = {
        "MP3": sound_file("MP3"),
        "Ogg": sound_file("OGG"),
        "FLAC": sound_file("FLAC"),
        "JSON": b'{"error": "no such voice"}',
        "text": b"<!doctype html><title>Sign in</title>",
        "a WAV file that is not PCM": sound_file("WAV", subtype="ULAW"),
    }
    async with choose_voice(server.spec) as voice:
        for name, answer in answers.items():
            server.faults = [answer]
            assert f"sent {name}" in await failure(voice)
        server.media_type = "audio/aac"
        assert "sent audio/aac where PCM" in await failure(voice)


@kinds("url")
async def test_pcm_that_begins_like_an_mp3_frame_is_played(server):
    server.faults = [audio := b"\xff\xfb\x90\x10" + pcm_of("Yes.")]
    async with choose_voice(server.spec) as voice:
        assert to_pcm((await speak(voice, [phrase("Yes.")])).audio) == audio


@kinds("url")
@pytest.mark.parametrize("container", ["wav", "raw"])
async def test_audio_at_another_rate_keeps_its_pitch_and_length(server, container):
    wav = sound_file("WAV", 16_000)
    streamed = b"RIFF\xff\xff\xff\xff" + wav[8:36] + b"LIST\x05\0\0\0INFOx\0data\xff\xff\xff\xff" + wav[44:]
    server.faults = [streamed if container == "wav" else wav[44:]]
    server.media_type = "audio/wav" if container == "wav" else "audio/pcm; rate=16000"
    async with choose_voice(server.spec) as voice:
        audio = (await speak(voice, [phrase(SENTENCE)])).audio
    assert len(audio) == RATE // 2 and np.abs(audio - tone(0.5, RATE))[200:-200].max() < 1e-3


@kinds("url")
async def test_audio_without_end_is_cut_off(server):
    server.faults = [pcm_of("on " * 100)]
    async with choose_voice(server.spec) as voice:
        with pytest.raises(Exception, match="far more audio"):
            await speak(voice, [phrase("Hi.")])
