"""The transcription route, with the openai SDK. The words are levels of sound, but for one test of the real Whisper."""

import io
import json
import re
import socket
import sys
import threading

import anyio
import numpy as np
import openai
import pytest
import soundfile
import soxr

from firstword.agent.hearing.transcribers import Whisper, choose_transcriber
from firstword.agent.hearing.transcribers.conformance import CHECKS, Utterance
from firstword.agent.server import transcription_requests
from firstword.agent.server.transcription import Caption, srt, vtt
from firstword.agent.transports import limits
from firstword.pipeline.inference import workers
from tests.agent.hearing.fakes import audio_of, transcriber
from tests.agent.hearing.test_decoding import recorded
from tests.agent.server.running import running
from tests.agent.server.test_speech import served
from tests.fakes import ToneVoice, scripted
from tests.speaking import RATE, silence, spoken
from tests.system import until

PATH = "/v1/audio/transcriptions"


class Listener:
    """Fails on "broken", and stops at "wait" until `gate` is set."""

    def __init__(self):
        self.gate, self.calls, self.busy, self._read = threading.Event(), 0, 0, transcriber(0)

    async def __call__(self, samples):
        self.calls, self.busy = self.calls + 1, self.busy + 1
        try:
            text = await self._read(samples)
            while "wait" in text and not self.gate.is_set():  # noqa: ASYNC110
                await anyio.sleep(0.005)
            if "broken" in text:
                raise RuntimeError("out of memory")
            return text.removeprefix(".")
        finally:
            self.busy -= 1


def file_of(samples, format="WAV", rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, format=format, **options)
    return file.getvalue()


def said(*script):
    return file_of(audio_of(*script))


@pytest.fixture(scope="module")
def _server():
    with served(ToneVoice(), hearing=(listener := Listener()), max_sessions=2) as url:
        url.listener = listener
        with openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0) as sdk:
            url.transcribe = lambda file, **more: sdk.audio.transcriptions.create(file=file, model="whisper-1", **more)
            yield url


@pytest.fixture
def server(_server):
    _server.listener.gate.clear()
    _server.listener.calls = 0
    yield _server
    until(lambda: not _server.engine.sessions and not _server.listener.busy)


def test_each_format_has_the_words_and_where_they_are(server):
    file = said(1, "good morning", 2, "come in", 0.5)
    assert server.transcribe(file).text == "good morning come in."
    assert server.transcribe(file, language="EN-gb", prompt="Hi.", temperature=0.2).usage.seconds == 5
    assert server.transcribe(file, response_format="text") == "good morning come in.\n"
    assert server.transcribe(file, response_format="srt") == (
        "1\n00:00:01,000 --> 00:00:01,500\ngood morning.\n\n2\n00:00:03,500 --> 00:00:04,000\ncome in.\n\n"
    )
    assert server.transcribe(file, response_format="vtt") == (
        "WEBVTT\n\n00:00:01.000 --> 00:00:01.500\ngood morning.\n\n00:00:03.500 --> 00:00:04.000\ncome in.\n\n"
    )
    verbose = server.transcribe(file, response_format="verbose_json", timestamp_granularities=["segment"])
    assert (verbose.language, verbose.duration, verbose.text) == ("en", 4.5, "good morning. come in.")
    assert [(each.id, each.start, each.end) for each in verbose.segments] == [(0, 1, 1.5), (1, 3.5, 4)]


def test_words_stay_text_in_captions():
    captions = [Caption(3599.9996, 3723.5, "a <b> --> & {\\an8}")]
    assert vtt(captions) == "WEBVTT\n\n01:00:00.000 --> 01:02:03.500\na &lt;b&gt; --&gt; &amp; {\\an8}\n\n"
    assert srt(captions) == "1\n01:00:00,000 --> 01:02:03,500\na ‹b› --› & (\\an8)\n\n"


@pytest.mark.parametrize("format", ["json", "verbose_json"])
def test_no_word_of_a_long_recording_is_lost_or_doubled(server, format):
    sentences = [" ".join(f"w{(7 * line + word) % 40}" for word in range(3 + line % 9)) for line in range(30)]
    file = said(*(step for sentence in sentences for step in (sentence, 0.3)))
    assert server.transcribe(file, response_format=format).text.replace(".", "") == " ".join(sentences)
    assert server.listener.calls > 2


@pytest.mark.parametrize("seconds", [0, 0.001, 45])
def test_silence_has_no_words_and_reaches_no_model(server, seconds):
    assert server.transcribe(said(seconds)).text == server.transcribe(said(seconds), response_format="srt") == ""
    assert [event.text for event in server.transcribe(said(seconds), stream=True)] == [""]
    assert server.listener.calls == 0


def test_a_stream_gives_each_segment_as_it_is_found(server):
    events = server.transcribe(said("good morning", 1, "wait here"), stream=True)
    assert next(events).delta == "good morning."
    server.listener.gate.set()
    delta, done = events
    assert (delta.delta, done.type, done.text) == (" wait here.", "transcript.text.done", "good morning. wait here.")


def test_a_failure_of_the_transcriber_is_never_taken_for_the_end(server):
    with pytest.raises(openai.InternalServerError, match="out of memory"):
        server.transcribe(said("broken"), stream=True)
    events = server.transcribe(said("good morning", 1, "broken"), stream=True)
    assert next(events).delta == "good morning."
    with pytest.raises(openai.APIError, match="out of memory"):
        next(events)
    assert 'outcome="failed",region="local",route="transcription"} 2' in server.http.get("/metrics").text


def test_uploads_hold_places_and_one_that_is_left_is_cancelled(server):
    streams = [server.transcribe(said("hello", 1, "wait"), stream=True) for _ in range(2)]
    full = server.http.post(PATH, files={"file": said("hello")})
    assert (full.status_code, full.headers["retry-after"]) == (503, "1")
    for stream in streams:
        stream.close()
    until(lambda: not server.engine.sessions and not server.listener.busy)


@pytest.mark.parametrize(
    ("fields", "param", "fix"),
    [
        ({"model": "whisper:/etc"}, "model", "no such model"),
        ({"language": "de"}, "language", "only en"),
        ({"languages[]": ["de", "fr"]}, "language", "only en"),
        ({"response_format": "diarized_json"}, "response_format", "cannot tell speakers apart"),
        ({"response_format": "xml"}, "response_format", "choose from json"),
        ({"timestamp_granularities[]": ["segment", "word"]}, "timestamp_granularities", "ask for segment"),
        ({"stream": "maybe"}, "stream", "true or false"),
        ({"stream": "true", "response_format": "srt"}, "stream", "ask for json"),
        ({"prompt": "a" * 70_000}, None, "the form cannot be read"),
    ],
)
def test_what_cannot_be_given_is_refused(server, fields, param, fix):
    answer = server.http.post(PATH, data=fields, files={"file": said("hello")})
    assert (answer.status_code, answer.json()["error"]["param"], server.listener.calls) == (400, param, 0)
    assert fix in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("request_", "fix"),
    [
        ({"json": {"file": "a.wav"}}, "multipart/form-data"),
        ({"files": {"audio": b"RIFF"}}, "file is missing"),
        ({"files": [("file", b"a"), ("file", b"b")]}, "Too many files"),
        ({"content": b"--a\r\nnonsense", "headers": {"content-type": "multipart/form-data; boundary=a"}}, "multipart"),
        ({"content": b"", "headers": {"content-type": "multipart/form-data"}}, "boundary"),
        ({"files": {"file": b""}}, "it is empty"),
        ({"files": {"file": ("a.wav", b"Dear diary, " * 9)}}, "convert it to WAV"),
    ],
)
def test_a_body_without_audio_is_refused(server, request_, fix):
    answer = server.http.post(PATH, **request_)
    assert answer.status_code == 400
    assert fix in answer.json()["error"]["message"]


def test_without_the_extra_a_browsers_recording_gets_its_name(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(openai.BadRequestError, match="is WebM, which needs the extra `ffmpeg`"):
        server.transcribe(("speech.wav", b"\x1aE\xdf\xa3" + bytes(100)))


def test_an_upload_past_a_limit_is_refused_before_any_of_it_is_transcribed(server):
    long = file_of(np.concatenate([audio_of("hello"), np.zeros(1801 * 4000, np.float32)]), "FLAC", 4000)
    large = said("hello") + bytes(transcription_requests.FILE_BYTES)
    chunked = server.http.build_request("POST", PATH, files={"file": large + bytes(2**17)})
    answers = [server.http.post(PATH, files={"file": file}) for file in (long, large)]
    answers.append(
        server.http.post(PATH, content=iter(chunked.stream), headers={"content-type": chunked.headers["content-type"]})
    )
    assert [(each.status_code, each.json()["error"]["code"]) for each in answers] == [
        *((413, "audio_too_long"), (413, "too_large"), (413, "too_large"))
    ]
    assert server.listener.calls == 0


@pytest.mark.parametrize(("length", "code"), [(10**9, "too_large"), (1000, "timeout")])
def test_a_body_that_does_not_come_is_not_waited_for(server, monkeypatch, length, code):
    monkeypatch.setattr(limits, "UNREAD_S", 0.05 if code == "timeout" else 60)
    head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\nConnection: close\r\n"
    with socket.create_connection(("127.0.0.1", int(server.rpartition(":")[2])), 30) as client:
        client.sendall(f"{head}Content-Type: multipart/form-data; boundary=a\r\n\r\n--a\r\n".encode())
        assert json.loads(client.makefile("rb").read().partition(b"\r\n\r\n")[2])["error"]["code"] == code


@pytest.mark.anyio
async def test_one_firstword_listens_through_another(server):
    first, second = (Utterance(audio_of(text), text) for text in ("good morning", "come in"))
    async with choose_transcriber(f"{server}/v1") as remote:
        for check in CHECKS:
            await anyio.to_thread.run_sync(until, lambda: not server.engine.sessions)
            await check(remote, first, second)


@pytest.mark.peers
def test_whisper_reads_what_real_clients_send():
    speech = np.concatenate([spoken("What time does the museum open?"), silence(1), spoken("It opens in the morning.")])
    stereo = np.stack([soxr.resample(speech, RATE, 44_100)] * 2, axis=1)
    files = [file_of(stereo, "MP3", 44_100), recorded(speech, "webm", "libopus"), recorded(speech, "mp4", "aac")]
    with (
        running(llm=scripted(), voice=ToneVoice()) as url,
        openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0) as sdk,
    ):
        for file in files:
            heard = sdk.audio.transcriptions.create(file=file, model="whisper-1", response_format="verbose_json")
            first, second = heard.segments
            assert "museum" in first.text and "morning" in second.text
            assert second.start - first.end == pytest.approx(1, abs=0.2)
        long = np.concatenate([speech, silence(13), spoken("The ferry leaves at noon."), silence(3), speech])
        text = sdk.audio.transcriptions.create(file=file_of(long), model="whisper-1").text
        assert re.findall("museum|morning|noon", text) == ["museum", "morning", "noon", "museum", "morning"]


@pytest.mark.peers
@pytest.mark.anyio
async def test_a_long_recording_gives_way_to_an_llm_and_still_ends():
    steps = 0

    async def write():
        nonlocal steps
        while True:
            await workers.run_spare_step(lambda: None)
            steps += 1

    async with Whisper() as whisper, anyio.create_task_group() as tasks:
        tasks.start_soon(write)
        assert "morning" in await whisper.in_background(spoken("Good morning."))
        tasks.cancel_scope.cancel()
    assert steps > 50
