"""The Wyoming service, with the `wyoming` package's client, used as Home Assistant uses it."""

import itertools
import json
import re
import socket
import struct
import subprocess
import threading
from contextlib import asynccontextmanager

import anyio
import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from firstword.agent.server.wyoming import client as client_module
from firstword.agent.server.wyoming import transcription
from firstword.agent.settings import Settings
from firstword.agent.transports import limits
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.net import wyoming
from tests.agent.server.plugins import FLAGS, ROOT
from tests.agent.server.running import running
from tests.agent.server.test_speech import Voice, served
from tests.agent.server.test_voices import VOICES, anna, bert
from tests.fakes import RATE, WORD_S, ToneVoice, scripted, tone
from tests.speaking import silence, spoken
from tests.system import COMMAND, until
from tests.system import running as process

pytestmark = pytest.mark.anyio

START = AudioStart(16_000, 2, 1)


class Measurer:
    """Its words are the length and the pitch of what it heard. It counts its drafts."""

    drafts = 0

    async def __call__(self, samples):
        if len(samples) == 123:
            raise RuntimeError("out of memory")
        return f"{len(samples) / 16_000:.2f} s at {np.abs(np.fft.rfft(samples, 16_000)).argmax()} Hz"

    def start_transcription(self):
        return self

    async def draft(self, samples):
        self.drafts += 1

    final = __call__


@pytest.fixture(scope="module")
def _server():
    voice, hearing = Voice(), Measurer()
    voice.accepts = "open_sentences"
    with served(voice, hearing=hearing, wyoming=0, max_sessions=2, voices=VOICES) as url:
        url.voice, url.hearing, url.port = voice, hearing, url.services[0].port
        yield url


@pytest.fixture
def server(_server):
    for voice in (_server.voice, anna, bert):
        voice.phrases.clear()
    _server.turns.clear()
    yield _server
    until(lambda: not _server.engine.sessions and not _server.voice.speaking)


@asynccontextmanager
async def connect(server, *events):
    with anyio.fail_after(60):
        async with AsyncTcpClient("127.0.0.1", server.port) as client:
            await send(client, *events)
            yield client


async def send(client, *events):
    for event in events:
        await client.write_event(event if isinstance(event, Event) else event.event())


async def read_to(client, last):
    events = [await client.read_event()]
    while events[-1].type not in (last, "error"):
        events.append(await client.read_event())
    return events


def seconds_in(events):
    return sum(AudioChunk.from_event(event).seconds for event in events if event.type == "audio-chunk")


def chunks(data, rate=16_000, width=2, channels=1, size=2048):
    return [AudioChunk(rate, width, channels, data[at : at + size]) for at in range(0, len(data), size)]


async def test_it_describes_its_voices_by_name_and_answers_a_ping(server):
    async with connect(server, Event("select-program", {"name": "x"}), Describe(), Ping("hi")) as client:
        event = await client.read_event()
        assert Pong.from_event(await client.read_event()).text == "hi"
    [tts], [asr] = (info := Info.from_event(event)).tts, info.asr
    assert tts.installed and tts.supports_synthesize_streaming and asr.installed and asr.requires_external_vad
    assert [(voice.name, *voice.languages) for voice in tts.voices] == [
        *(("default", "en"), ("Anna", "de-DE"), ("onyx", "en-GB"), ("bert", "en-GB"))
    ]
    assert asr.models[0].languages == ["en"]
    assert "tests." not in json.dumps(event.data)


async def test_plain_requests_follow_one_another_on_a_connection(server):
    async with connect(server, Synthesize("It is $3. Come in."), Synthesize("..."), Synthesize("")) as client:
        answers = [await read_to(client, "audio-stop") for _ in range(3)]
    for events in answers:
        assert re.fullmatch("audio-start(audio-chunk)+audio-stop", "".join(event.type for event in events))
        assert AudioStart.from_event(events[0]) == AudioStart(RATE, 2, 1)
    assert [*map(seconds_in, answers)] == pytest.approx([6 * WORD_S, 0.1, 0.1])
    assert server.voice.said == "It is three dollars. Come in."
    assert "wyoming" in server.http.get("/api/public/latency").json()["regions"]["local"]


async def test_streamed_speech_starts_inside_its_first_sentence_and_is_said_once(server):
    opening, rest = "The ferry to the island ", "leaves at noon."
    async with connect(server, SynthesizeStart(), SynthesizeChunk(opening)) as client:
        events = await read_to(client, "audio-chunk")
        await send(client, SynthesizeChunk(""), SynthesizeChunk(rest), Synthesize(opening + rest), SynthesizeStop())
        events += await read_to(client, "synthesize-stopped")
    assert re.fullmatch("audio-start(audio-chunk)+audio-stopsynthesize-stopped", "".join(e.type for e in events))
    assert (server.voice.said, seconds_in(events)) == (opening + rest, pytest.approx(8 * WORD_S))
    assert [(turn.prompt, turn.error, turn.interrupted) for turn in server.turns] == [(opening + rest, None, False)]


@pytest.mark.parametrize(
    ("wanted", "index"),
    [({"name": "bert"}, 2), ({"language": "de"}, 1), ({"language": "en_GB"}, 2), ({"language": "fr"}, 0)],
)
async def test_a_voice_is_chosen_by_name_or_by_language(server, wanted, index):
    async with connect(server, SynthesizeStart(SynthesizeVoice(**wanted)), Synthesize("Ja."), SynthesizeStop()) as c:
        await read_to(c, "synthesize-stopped")
    assert [voice.said for voice in (server.voice, anna, bert)] == ["Ja." * (index == each) for each in range(3)]


@pytest.mark.parametrize("events", [[Synthesize("Endless.")], [SynthesizeStart(), SynthesizeChunk("Hello. Wait. Do ")]])
async def test_a_client_cancels_by_disconnecting(server, events):
    async with connect(server, *events) as client:
        await read_to(client, "audio-chunk")
    until(lambda: server.turns)
    assert (server.turns[0].interrupted, server.turns[0].error) == (True, None)


@pytest.mark.parametrize(("rate", "width", "channels"), [(16_000, 2, 1), (44_100, 2, 2), (8000, 4, 1)])
async def test_audio_of_any_layout_is_transcribed(server, rate, width, channels):
    data = (np.repeat(tone(1, rate), channels) * 2.0 ** (8 * width - 1)).astype(f"<i{width}").tobytes()
    audio = [*chunks(data, rate, width, channels, size=1001), AudioStop()]
    async with connect(server, Transcribe(language="en-US"), AudioStart(rate, width, channels), *audio) as client:
        await send(client, *audio, AudioStop())
        texts = [Transcript.from_event(await client.read_event()).text for _ in range(3)]
    assert texts == ["1.00 s at 200 Hz", "1.00 s at 200 Hz", ""]


async def test_speech_is_worked_on_as_it_arrives_and_a_long_recording_in_segments(server, monkeypatch):
    monkeypatch.setattr(transcription, "DRAFT_EVERY_S", 0.01)
    server.hearing.drafts = 0
    async with connect(server, START, *chunks(to_pcm(tone(1, 16_000)))) as client:
        until(lambda: server.hearing.drafts)
        await send(client, *chunks(to_pcm(tone(49, 16_000)), size=2**20), AudioStop())
        lengths = re.findall(r"([\d.]+) s", Transcript.from_event(await client.read_event()).text)
    assert len(lengths) > 2 and sum(map(float, lengths)) == pytest.approx(50)


async def test_requests_hold_places_and_idle_connections_do_not(server):
    async with connect(server) as idle, connect(server, SynthesizeStart()), connect(server, Transcribe()):
        until(lambda: server.engine.sessions == 2)
        for request in (Synthesize("Hello."), Transcribe()):
            async with connect(server, request) as client:
                assert Error.from_event(await client.read_event()).code == "server_busy"
        await send(idle, Describe())
        assert (await idle.read_event()).type == "info"


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([SynthesizeChunk("Hello.")], "synthesize-chunk out of order"),
        ([SynthesizeStop()], "out of order"),
        ([SynthesizeStart(), SynthesizeStart()], "out of order"),
        ([SynthesizeStart(), Synthesize("Hello."), SynthesizeChunk("Hello.")], "synthesize-chunk out of order"),
        ([SynthesizeStart(), Synthesize("Hello."), Synthesize("Come in.")], "synthesize out of order"),
        ([SynthesizeStart(), START], "out of order"),
        ([START, *chunks(bytes(2)), START], "out of order"),
        ([START, Transcribe()], "out of order"),
        ([Transcribe(), Synthesize("Hello.")], "out of order"),
        ([Event("ping", {"text": [[]]})], "ping without a valid text"),
        ([Event("synthesize", {"text": 3})], "without a valid text"),
        ([Event("synthesize", {"text": "a", "voice": "Anna"})], "without a valid voice"),
        ([Synthesize("Hello.", SynthesizeVoice("espeak"))], "no such voice"),
        ([Synthesize("<speak/>", text_format="ssml")], "only plain text"),
        ([Synthesize("a" * 32_001)], "over 32,000 characters"),
        ([SynthesizeStart(), *[SynthesizeChunk(" " * 20_000)] * 2], "over 32,000 characters"),
        ([Synthesize("Broken.")], "out of breath"),
        ([Transcribe(language="de")], "only en"),
        ([Transcribe(name="whisper:/etc")], "no such model"),
        ([Event("audio-chunk", {"rate": True}, b"ab")], "without a valid rate"),
        (chunks(bytes(2), rate=1), "not 16 or 32-bit PCM"),
        (chunks(bytes(2), channels=0), "not 16 or 32-bit PCM"),
        (chunks(bytes(2)) + chunks(bytes(2), rate=8000), "changes its format"),
        (chunks(bytes(301 * 32_000), size=2**21), "over 300 s"),
        ([*chunks(bytes(2 * 123)), AudioStop()], "out of memory"),
    ],
)
async def test_a_bad_request_gets_an_error_and_ends_only_its_connection(server, events, cause):
    async with connect(server) as other, connect(server, *events) as client:
        assert cause in Error.from_event((await read_to(client, "error"))[-1]).text
        assert await client.read_event() is None
        await send(other, Synthesize("Hello."))
        assert seconds_in(await read_to(other, "audio-stop")) == pytest.approx(WORD_S)


@pytest.mark.parametrize(
    ("data", "closes", "cause"),
    [
        (b'{"type": "descr', True, "cut off"),
        (b'{"type": "synthesize", "data_length": 90}\n{"te', True, "cut off"),
        (b'{"type": "audio-start"}\n{"type": "audio-chunk", "payload_length": 90}\nab', False, "cut off"),
        (b'{"type": "audio-chunk", "payload_length": 99999999999}\n', False, "payload_length is not from 0"),
        (b'{"type": "describe", "data_length": -1}\n', False, "data_length is not from 0"),
        (b'{"type": "describe", "data_length": 2}\n[]', False, "not a Wyoming event"),
        (b'{"type": ["describe"]}\n', False, "not a Wyoming event"),
        (b"POST / HTTP/1.1\r\n\r\n" + b'{"type": "describe"}\n', False, "not a Wyoming event"),
        pytest.param(b"[" * 100_000 + b"\n", False, "not a Wyoming event", id="deep"),
        pytest.param(b"a" * 2**21, False, "a line of over", id="long"),
        (b'{"type": "transcribe"}\n', False, "nothing was asked"),
    ],
)
def test_a_bad_frame_gets_an_error(server, monkeypatch, data, closes, cause):
    if not closes and cause in ("cut off", "nothing was asked"):
        monkeypatch.setattr(*((wyoming, "EVENT_S") if cause == "cut off" else (limits, "UNREAD_S")), 0.05)
    with socket.create_connection(("127.0.0.1", server.port), 30) as client:
        client.sendall(data)
        if closes:
            client.shutdown(socket.SHUT_WR)
        header, _, body = client.makefile("rb").read().partition(b"\n")
    assert json.loads(header)["type"] == "error"
    assert cause in json.loads(body)["text"]


def test_a_script_may_give_its_data_inline_and_close_its_side(server):
    with socket.create_connection(("127.0.0.1", server.port), 30) as client:
        client.sendall(b'{"type": "synthesize", "data": {"text": "Caf\xc3\xa9 \\ud800 open."}}\r\n')
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read().endswith(b'{"type": "audio-stop"}\n')
    assert server.voice.said.startswith("Café")


async def test_no_task_outlives_a_connection_however_it_ends(server, rounds=2):
    def tasks():
        return len(server.portal.call(anyio.get_running_tasks))

    requests = [
        [SynthesizeStart(), SynthesizeChunk("Hello there. "), Synthesize("Hello there."), SynthesizeStop()],
        [Transcribe(), START, *chunks(bytes(4000)), AudioStop()],
        [Synthesize("Endless."), SynthesizeStop()],
    ]
    before = tasks()
    for events in requests * rounds:
        for count, resets in itertools.product(range(len(events) + 1), (0, 1)):
            async with connect(server, Ping()) as client:
                await client.read_event()
                await send(client, *events[:count])
                linger = struct.pack("ii", resets, 0)
                client._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            until(lambda: tasks() <= before and not server.engine.sessions)
    assert server.turns and not any(turn.error for turn in server.turns)


async def test_while_it_loads_it_says_so(monkeypatch):
    loaded = threading.Event()

    class Slow(ToneVoice):
        async def warm(self):
            await anyio.to_thread.run_sync(loaded.wait, 30)

    monkeypatch.setattr(client_module, "DESCRIBE_S", 0.01)
    with running(Settings(wyoming=0), wait=False, llm=scripted(), voice=Slow(), transcriber=Measurer()) as url:
        async with connect(url.services[0], Describe()) as client:
            assert Error.from_event(await client.read_event()).code == "server_busy"
        loaded.set()


async def test_the_command_opens_the_port_and_finishes_a_reply_before_it_ends():
    command = [*COMMAND, "serve", "--port", "0", "--wyoming", "0", "--voices", f"Anna={VOICES['Anna']}", *FLAGS]
    with process(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        server.stdout.readline()
        server.port = int(re.fullmatch(r"Wyoming on tcp://127.0.0.1:(\d+)\n", server.stdout.readline())[1])
        assert server.stderr.readline().startswith("Ready")
        async with connect(server, SynthesizeStart(SynthesizeVoice("Anna")), SynthesizeChunk("Ja. Gut ")) as client:
            events = await read_to(client, "audio-chunk")
            server.terminate()
            await send(client, SynthesizeChunk("so."), SynthesizeStop())
            assert seconds_in(events + await read_to(client, "synthesize-stopped")) == pytest.approx(3 * WORD_S)
            assert (server.wait(30), server.stderr.read()) == (0, "")


@pytest.mark.peers
async def test_whisper_understands_a_speaker_and_what_piper_says():
    with running(Settings(wyoming=0, max_sessions=2), llm=scripted()) as url:
        async with connect(url.services[0], Transcribe(language="en"), START) as client:
            for chunk in chunks(to_pcm(np.concatenate([spoken("Turn on the kitchen lights."), silence(0.7)]))):
                await send(client, chunk)
                await anyio.sleep(chunk.seconds)
            await send(client, AudioStop(), Synthesize("The kitchen lights are on now."))
            assert "kitchen light" in Transcript.from_event(await client.read_event()).text
            await send(client, *await read_to(client, "audio-stop"))
            assert "kitchen light" in Transcript.from_event(await client.read_event()).text
