import base64
import json
import socket
import threading
from contextlib import contextmanager

import anyio
import httpx2
import numpy as np
import openai
import pytest

from firstword.agent.settings import Settings
from firstword.agent.transports import limits
from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.tts import FunctionVoice
from tests.agent.hearing.fakes import transcriber
from tests.agent.server.running import running
from tests.fakes import RATE, WORD_S, ToneVoice, scripted, tone
from tests.pipeline.audio.test_encoder import decoded
from tests.system import until

OPENAI, OWN = "/v1/audio/speech", "/v1/synthesize"


class Voice(ToneVoice):
    """Stops before "Wait" until `gate` is set, fails on "Broken", and says "Endless" for ever."""

    def __init__(self):
        super().__init__("sentences", fails_on="Broken", vocoder=0.001)
        self.gate, self.speeds, self.speaking = threading.Event(), [], 0

    def at_speed(self, speed):
        self.speeds.append(speed)
        return self

    async def speak(self, phrases, speech):
        async def gated():
            async for phrase in phrases:
                while "Wait" in phrase.text and not self.gate.is_set():  # noqa: ASYNC110
                    await anyio.sleep(0.005)
                while "Endless" in phrase.text:
                    await speech.play(tone(1))
                yield phrase

        self.speaking += 1
        try:
            await super().speak(gated(), speech)
        finally:
            self.speaking -= 1


@contextmanager
def served(voice, token=None, hearing=None, **settings):
    backends = {"llm": scripted("Hello.", first_s=0), "voice": voice, "transcriber": hearing or transcriber()}
    with (
        running(Settings(**settings), token=token, **backends) as url,
        httpx2.Client(base_url=url, timeout=60, trust_env=False) as url.http,
    ):
        url.turns = []
        url.engine.on_turn = url.turns.append
        yield url


@pytest.fixture(scope="module")
def _server():
    with served(Voice(), max_sessions=2, speed=1.5) as url:
        url.sdk = openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0)
        with url.sdk:
            yield url


@pytest.fixture
def server(_server):
    _server.engine.voice.gate.clear()
    _server.engine.voice.phrases.clear()
    _server.turns.clear()
    yield _server
    until(lambda: not _server.engine.sessions)


def sound_s(data, format):
    """How long the tone in it lasts, and the sample rate."""
    samples, rate = (PcmDecoder().decode(data), 24_000) if format == "pcm" else decoded(data)
    loud = np.flatnonzero(np.abs(samples) > 0.1)
    return np.ptp(loud) / rate if len(loud) else 0, rate


@pytest.mark.parametrize("format", [openai.omit, "mp3", "opus", "flac", "wav", "pcm"])
def test_the_openai_sdk_gets_speech_in_each_format(server, format):
    audio = server.sdk.audio.speech.create(
        model="gpt-4o-mini-tts", voice="alloy", input="It is **$3**.", instructions="Smile.", response_format=format
    )
    assert server.engine.voice.said == "It is three dollars."
    assert sound_s(audio.content, format) == (pytest.approx(4 * WORD_S, abs=0.01), 24_000)
    assert audio.response.headers["content-type"] == "audio/" + {"mp3": "mpeg", "opus": "ogg"}.get(
        format or "mp3", format
    )


@pytest.mark.parametrize("format", ["mp3", "opus", "flac", "wav", "pcm"])
def test_sound_arrives_while_the_voice_is_still_at_work(server, format):
    with server.http.stream("POST", OPENAI, json={"input": "Hello. Wait here.", "response_format": format}) as answer:
        pieces = answer.iter_bytes()
        first = next(pieces)
        assert sound_s(first, format)[0] > WORD_S / 2
        server.engine.voice.gate.set()
        assert sound_s(first + b"".join(pieces), format)[0] == pytest.approx(3 * WORD_S, abs=0.01)


def events_of(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line)


def test_server_sent_events_carry_the_same_audio(server):
    body = {"input": "One two.", "response_format": "pcm"}
    answer = server.http.post(OPENAI, json=body | {"stream_format": "sse"})
    *deltas, done = events_of(answer.text.splitlines())
    assert (answer.headers["content-type"], done["type"]) == ("text/event-stream", "speech.audio.done")
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == server.http.post(OPENAI, json=body).content


@pytest.mark.parametrize(
    ("asked", "rate"), [({}, RATE), ({"sample_rate": 44_100}, 44_100), ({"format": "opus", "sample_rate": None}, RATE)]
)
def test_synthesize_gives_the_voices_own_rate_unless_asked(server, asked, rate):
    answer = server.http.post(OWN, json={"text": "One two."} | asked)
    assert sound_s(answer.content, "any") == (pytest.approx(2 * WORD_S, abs=0.01), rate)
    assert answer.headers["x-sample-rate"] == str(rate)


def test_speed_multiplies_the_configured_speed(server):
    for speed in (1, 2):
        server.http.post(OWN, json={"text": "Hi.", "speed": speed}).raise_for_status()
    assert server.engine.voice.speeds == [3]


def test_text_with_nothing_to_say_is_a_moment_of_silence(server):
    samples, rate = decoded(server.http.post(OWN, json={"text": "... 🙂"}).content)
    assert (len(samples) / rate, samples.any()) == (0.1, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it_is_read(server, encoding):
    server.http.post(OWN, content='{"text": "Café."}\r\n'.encode(encoding)).raise_for_status()
    assert server.engine.voice.said == "Café."


def test_a_request_is_timed_from_its_arrival_to_its_first_and_last_byte(server):
    server.http.post(OWN, json={"text": "A secret. And another."})
    (turn,) = server.turns
    assert turn.estimated
    assert {"input", "vocoder"} <= turn.waits.keys()
    assert sum(turn.waits.values()) == pytest.approx(turn.ttfaw_ms, abs=0.1)
    assert turn.waits["vocoder"] < turn.first_byte_ms <= turn.ttfaw_ms
    latency, metrics = server.http.get("/api/public/latency"), server.http.get("/metrics")
    stages = latency.json()["regions"]["local"]["speech"]["stages"]
    assert stages["first_byte"]["p50"] <= stages["last_byte"]["p50"]
    assert 'firstword_stage_seconds_count{region="local",route="speech",stage="last_byte"}' in metrics.text
    assert 'firstword_max_sessions{region="local"} 2.0' in metrics.text
    assert "secret" not in latency.text + metrics.text


@pytest.mark.parametrize(
    ("route", "body", "status", "param", "words"),
    [
        (OPENAI, b"{", 400, None, '{"input": "Hello."}'),
        (OPENAI, b"[]", 400, None, "JSON object"),
        (OPENAI, b"[" * 100_000, 400, None, "JSON object"),
        (OWN, b'{"text": "Caf\xe9"}', 400, None, "UTF-8"),
        (OWN, b'{"text": "\\ud800"}', 400, "text", "unicode"),
        (OWN, b'{"text": "Hi", "speed": NaN}', 400, "speed", "finite"),
        (OWN, b" " * 600_000, 413, None, "in parts"),
        (OPENAI, {}, 400, "input", "missing"),
        (OPENAI, {"input": " \n"}, 400, "input", "empty"),
        (OPENAI, {"input": ["Hi"]}, 400, "input", "string"),
        (OPENAI, {"input": "a" * 32_001}, 400, "input", "32000"),
        (OPENAI, {"input": "Hi", "response_format": "aac"}, 400, "response_format", "'mp3', 'opus' or 'flac'"),
        (OPENAI, {"input": "Hi", "speed": 5}, 400, "speed", "4"),
        (OPENAI, {"input": "Hi", "voice": "piper:other.onnx"}, 400, "voice", "alloy"),
        (OPENAI, {"input": "Hi", "voice": {"id": "mine"}}, 400, "voice", "alloy"),
        (OPENAI, {"input": "Hi", "model": "mine:voice"}, 400, "model", "no such model"),
        (OWN, {"input": "Hi"}, 400, "input", "text, format, sample_rate, speed"),
        (OWN, {"text": "Hi", "format": "opus", "sample_rate": 22_050}, 400, "sample_rate", "24000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_in_openais_shape(server, route, body, status, param, words):
    answer = server.http.post(route, content=body if isinstance(body, bytes) else json.dumps(body))
    error = answer.json()["error"]
    assert (answer.status_code, error["type"], error["param"]) == (status, "invalid_request_error", param)
    assert words in error["message"]
    assert not server.turns


def test_a_body_that_never_comes_is_given_up(server, monkeypatch):
    monkeypatch.setattr(limits, "UNREAD_S", 0.05)
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60) as client:
        client.sendall(b"POST /v1/synthesize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_a_voice_that_fails_before_any_sound_gives_an_error_status(server):
    with pytest.raises(openai.InternalServerError, match="out of breath"):
        server.sdk.audio.speech.create(model="tts-1", voice="nova", input="Broken.", response_format="wav")


def test_a_voice_that_fails_later_breaks_the_stream_so_that_it_is_not_taken_for_whole(server):
    with pytest.raises(httpx2.RemoteProtocolError):
        server.http.post(OWN, json={"text": "Fine. Broken. Fine."})
    with server.http.stream("POST", OPENAI, json={"input": "Fine. Broken.", "stream_format": "sse"}) as answer:
        last = next(event for event in events_of(answer.iter_lines()) if event["type"] != "speech.audio.delta")
    assert "out of breath" in last["error"]["message"]


def test_a_client_that_leaves_cancels_its_work_and_no_one_elses(server):
    with server.http.stream("POST", OWN, json={"text": "Hello. Wait for me."}) as staying:
        with server.http.stream("POST", OWN, json={"text": "Hello. Wait in vain."}):
            refused = server.http.post(OWN, json={"text": "Hi."})
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        until(lambda: server.turns)
        assert (server.turns[0].interrupted, server.engine.voice.speaking) == (True, 1)
        server.engine.voice.gate.set()
        assert sound_s(staying.read(), "wav")[0] == pytest.approx(4 * WORD_S, abs=0.01)
    assert "vain" not in server.engine.voice.said


def test_a_client_that_does_not_read_holds_back_only_itself(server):
    with server.http.stream("POST", OWN, json={"text": "Endless.", "sample_rate": 48_000}):
        assert sound_s(server.http.post(OWN, json={"text": "Hi."}).content, "wav")[0] > WORD_S / 2
    until(lambda: len(server.turns) == 2)
    assert (server.turns[1].interrupted, server.engine.voice.speaking) == (True, 0)


def test_the_listed_models_are_accepted(server):
    models = [model.id for model in server.sdk.models.list()]
    assert "tts-1" in models
    for model in models:
        assert server.sdk.audio.speech.create(model=model, voice="echo", input="Hi.", response_format="pcm").content


def test_a_token_guards_speech_and_a_voice_of_one_speed_says_so():
    async def synthesize(text):
        yield tone(0.2)

    with served(FunctionVoice(synthesize, RATE), token="sesame") as server:
        body = {"text": "Hi.", "speed": 2}
        assert server.http.post(OWN, json=body).status_code == server.http.get("/metrics").status_code == 401
        assert server.http.get("/api/public/latency").status_code == 200
        answer = server.http.post(OWN, json=body, headers={"Authorization": "Bearer sesame"})
        assert (answer.status_code, answer.json()["error"]["param"]) == (400, "speed")
