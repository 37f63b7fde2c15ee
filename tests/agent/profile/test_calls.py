"""Calls take real time, so each test places several at once. Their times are only checked loosely here."""

import asyncio
import base64
import hashlib
import hmac
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
import soundfile
from anyio.from_thread import start_blocking_portal
from websockets.asyncio.server import serve

from firstword.agent.profile.calls.address import Address, addresses
from firstword.agent.profile.calls.caller import Manner
from firstword.agent.profile.calls.dialing import Dialer
from firstword.agent.profile.calls.requests import Request, recorded_request
from firstword.agent.profile.calls.speaker import Speaker
from firstword.agent.profile.calls.twilio import stream_for
from firstword.agent.profile.calls.waits import split_by_events
from firstword.agent.settings import load_settings
from tests.agent.profile.agents import RealtimeAgent, TwilioAgent, send
from tests.agent.profile.planted_calls import chime
from tests.agent.server.running import running
from tests.llm_server import dead_url
from tests.speaking import RATE, silence, spoken

KEY = "sk-a-key-that-must-stay-secret"
SLACK_MS = 150


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    for name, seconds in {"QUIET_S": 0.5, "GREETING_PAUSE_S": 0.3, "HEARD_FOR_S": 1.0, "JUDGE_EVERY_S": 0.2}.items():
        monkeypatch.setattr(f"firstword.agent.profile.calls.caller.{name}", seconds)
    for name in ("dialing.GREETS_WITHIN_S", "dialing.SPEAKS_FIRST_S", "load.SPREAD_S"):
        monkeypatch.setattr(f"firstword.agent.profile.calls.{name}", 0.4)


@pytest.fixture
def asked(tmp_path):
    soundfile.write(tmp_path / "asked.wav", np.concatenate([spoken("Are you open today?"), silence(0.5)]), RATE)
    return recorded_request(tmp_path / "asked.wav")


def near(value):
    return pytest.approx(value, abs=SLACK_MS)


@pytest.mark.anyio
async def test_both_protocols_are_timed_from_outside(asked, tmp_path):
    answer, short = spoken("We are open until ten in the evening."), spoken("We are open.")

    async def call(agent, requests, name, manner=None, **fields):
        async with agent.serving() as url:
            dialer = Dialer(Address(url, **fields), manner or Manner(2))
            return await dialer.call(requests, name, tmp_path / f"{name}.wav")

    greeter = TwilioAgent(np.concatenate([chime(0.3), silence(0.3), short]), greeting=spoken("Good evening."))
    slow_to_stop, stages = TwilioAgent(answer, stops_after_s=0.4), RealtimeAgent(np.concatenate([silence(0.3), short]))
    hasty = RealtimeAgent(answer, delay_s=0.05)
    [greeted], [interrupted, second], [staged], [hesitant], [wordless], [tone] = await asyncio.gather(
        call(greeter, [asked], "greeted", parameters={"token": "t"}),
        call(slow_to_stop, [asked, asked], "interrupted", protocol="twilio"),
        call(stages, [asked], "staged", key=KEY, protocol="realtime"),
        call(hasty, [asked.hesitant(3)], "hesitant"),
        call(TwilioAgent(chime()), [asked], "wordless", protocol="twilio"),
        call(TwilioAgent(chime()), [asked], "tone", Manner(2, any_sound=True), protocol="twilio"),
    )

    assert (greeted.turn.ttfaw_ms, greeted.call.talk_over_ms, greeted.settings["protocol"]) == (near(1100), 0, "twilio")
    (_, start, _), (_, mark, played_s), *_, (last, _, _) = greeter.events
    assert (start["customParameters"], mark, last) == ({"token": "t"}, {"name": "greeting"}, "stop")
    assert played_s * 1000 == near(len(greeter.greeting) / RATE * 1000)

    assert (interrupted.turn.interrupted, interrupted.call.stop_ms, second.turn.ttfaw_ms) == (
        True,
        near(400),
        near(500),
    )

    waits = {"endpoint": 300, "transcribe": 200, "llm_first_token": 200, "tts": 200, "leading_silence": 300}
    assert staged.turn.waits == near(waits)
    assert sum(staged.turn.waits.values()) == pytest.approx(staged.turn.ttfaw_ms, abs=0.1)
    assert stages.headers[0]["Authorization"] == f"Bearer {KEY}"

    assert (hesitant.turn.prompt, hesitant.turn.reply, hesitant.turn.ttfaw_ms) == ("request 2", "answer 2", near(450))
    assert hesitant.call.talk_over_ms > 300
    assert hasty.events[-1]["type"] == "conversation.item.truncate"
    assert hasty.events[-1]["audio_end_ms"] == near(hesitant.call.talk_over_ms)
    assert "Authorization" not in hasty.headers[0]

    assert "held no words" in wordless.turn.error
    assert tone.turn.ttfaw_ms == near(500)


@pytest.mark.anyio
async def test_a_server_that_fails_gives_a_failed_turn_with_the_cause(asked, tmp_path):
    elsewhere = RealtimeAgent(None)

    async def call(url):
        dialer = Dialer(Address(url, "realtime", KEY, greets=False), Manner(0.8))
        [record] = await dialer.call([asked], "call", tmp_path / "call.wav")
        return record.turn.error

    def refuse(connection, request):
        if request.path == "/moved":
            response = connection.respond(307, "")
            response.headers["Location"] = other
            return response
        status = {"/key": 401, "/full": 503}.get(request.path)
        return status and connection.respond(status, f'{{"error": {{"message": "no room for {KEY}"}}}}')

    async def misbehave(socket):
        if socket.request.path != "/mute":
            await socket.send("<html>" if socket.request.path == "/html" else '{"type": "session.created"}')
        if socket.request.path == "/broken":
            await socket.send('{"type": "response.output_audio.delta", "delta": 7}')
        if socket.request.path == "/leaves":
            await socket.close(1011, "out of memory")
        if socket.request.path == "/lingers":  # it has stopped reading, so it never sees the close answered
            socket.transport.pause_reading()
            socket.close_timeout = 5
            await socket.close(1011, "out of disk")
        if socket.request.path == "/filters":
            details = {"status": "incomplete", "status_details": {"reason": "content_filter"}}
            await send(socket, type="response.done", response=details)
        if socket.request.path == "/writes":
            await send(socket, type="response.output_text.delta", delta="Hello.")
        async for _ in socket:
            pass

    async with (
        elsewhere.serving() as other,
        RealtimeAgent(None, delay_s=0).serving() as failing,
        serve(misbehave, "127.0.0.1", 0, process_request=refuse) as server,
    ):
        with socket.create_server(("127.0.0.1", 0)) as hung:
            root = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            causes = {
                dead_url().replace("http", "ws"): "does not answer",
                f"ws://127.0.0.1:{hung.getsockname()[1]}": "did not pick up within 0.8 s",
                f"{root}/mute": "did not pick up",
                f"{root}/key": "refused the key; set a variable that --key-variable names",
                f"{root}/full": "503 (no room for [key])",
                f"{root}/moved": "a redirect is not followed",
                f"{root}/html": "other than a JSON event",
                f"{root}/broken": "a broken event",
                f"{root}/leaves": "hung up (code 1011 out of memory)",
                f"{root}/lingers": "hung up (code 1011 out of disk)",
                f"{root}/filters": "no answer: content_filter",
                f"{root}/writes": "answered in text",
                f"{root}/silent": "no answer within 0.8 s",
                failing: "no answer: the LLM is down",
            }
            errors = await asyncio.gather(*map(call, causes))
    assert [cause if cause in error else error for cause, error in zip(causes.values(), errors, strict=True)] == [
        *causes.values()
    ]
    assert elsewhere.headers == []


@contextmanager
def webhook(stream_url):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
            requests.append((self.headers["X-Twilio-Signature"], form))
            stream = f'<Stream url="{stream_url.format(server.server_port)}"><Parameter name="token" value="a&amp;b"/>'
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"<Response><Connect>{stream}</Stream></Connect></Response>".encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/voice?line=1", requests


def signature(text):
    return base64.b64encode(hmac.new(KEY.encode(), text.encode(), hashlib.sha1).digest()).decode()


@pytest.mark.anyio
async def test_a_webhook_names_the_stream_and_only_its_own_host_gets_a_signature():
    with webhook("wss://127.0.0.1:{}/media") as (url, requests):
        stream = await stream_for(Address(url, "twilio", KEY))
    [(signed, form)] = requests
    assert signed == signature(url + "".join(name + value for name, value in sorted(form)))
    assert (stream.parameters, stream.call) == ({"token": "a&b"}, dict(form)["CallSid"])
    assert stream.headers == {"X-Twilio-Signature": signature(stream.url.replace("ws:", "wss:"))}
    with webhook(dead_url().replace("http", "wss")) as (url, _):
        assert (await stream_for(Address(url, "twilio", KEY))).headers == {}


def test_a_key_is_only_for_the_address_that_it_was_named_for(monkeypatch):
    for name in ("MINE", "OPENAI_API_KEY", "FIRSTWORD_TOKEN"):
        monkeypatch.setenv(name, KEY)
    urls = ["ws://127.0.0.1:1/v1/realtime?key=in-the-query", "http://127.0.0.1:2/v1/realtime"]
    assert [address.key for address in addresses(urls, None, [], [])] == ["", ""]
    first, second = addresses(urls, None, ["", "MINE"], [])
    assert (first.key, second.key, second.url) == ("", KEY, "ws://127.0.0.1:2/v1/realtime")
    assert "in-the-query" not in first.label + first.safe(f"bad URI {first.url}") + repr(first)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("--call", "localhost:8000"), "is no address"),
        (("--call", "ws://127.0.0.1:1", "--calls", "0,2"), "bad --calls"),
        (("--call", "ws://127.0.0.1:1", "--key-variable", KEY), "give its name, not the key"),
        (("--call", "ws://127.0.0.1:1", "--key-variable", "PATH"), "add --protocol"),
        (("--call", "ws://127.0.0.1:1", "--call", "ws://127.0.0.1:2", "--key-variable", "PATH"), "for each --call"),
        (("--call", "ws://127.0.0.1:1", "--stream-parameter", "token"), "NAME=VALUE"),
        (("--call", "ws://127.0.0.1:1", "--answer-within", "0"), "--answer-within"),
        (("--hesitate",), "no effect without --call"),
    ],
)
def test_bad_flags_get_one_line(profile, arguments, says):
    assert profile(*arguments) == 1
    [complaint] = profile.err.splitlines()
    assert says in complaint
    assert KEY not in complaint


def test_events_that_did_not_hold_the_answer_up_get_no_wait():
    events = [(0.5, "transcript"), (1.3, "speech_stopped"), (1.4, "response"), (1.6, "transcript"), (1.8, "audio")]
    assert split_by_events(events, 1, 1.9) == {"endpoint": 300, "response": 500, "leading_silence": 100}
    assert split_by_events([(0.1, "audio")], 1, 1.9) == {"response": 900}


def test_a_hesitation_is_not_put_before_the_last_consonant():
    sound = np.full(RATE, 0.2, np.float32)
    samples = np.concatenate([sound, silence(0.14), sound, silence(0.2), sound[:800]])
    hesitant = Request("", samples, 0, len(samples) / RATE, silence(1)).hesitant(3)
    assert hesitant.end == pytest.approx(len(samples) / RATE + 1.2 - 0.14, abs=0.04)
    assert not hesitant.samples[RATE : 2 * RATE].any()


def test_the_speaker_queues_clears_and_starves():
    speaker, second = Speaker(RATE), np.full(RATE, 0.5, np.float32)
    for now in (10, 10.1, 12.25):
        speaker.play(second, now)
    speaker.clear(12.75)
    assert (speaker.starved(10, 13), speaker.audible_until) == (0.25, 12.75)
    assert np.count_nonzero(speaker.heard(9, 15)) == 2.5 * RATE


@pytest.mark.peers
def test_a_curve_of_latency_against_load(profile, asked):
    agent = TwilioAgent(spoken("We are open."), greeting=spoken("Hello."))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(agent.serving()) as url:
        flags = ("--prompts", "asked.wav", "--calls", "3,1", "--report", "r.html", "--json")
        assert profile("--call", url, *flags) == 0
    curve = [(each["calls"], each["turns"], each["ttfaw_ms"]["p50"]) for each in profile.json["load"]]
    assert curve == [(1, 1, near(500)), (3, 3, near(500))]
    assert agent.most_at_once == 3
    assert "Latency against load" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.peers
def test_our_own_server_is_called_in_a_local_voice(profile):
    with running(load_settings(llm="paced")) as url:
        assert profile("--call", f"{url}/v1/realtime", "--turns", 1, "--json") == 0
    [turn] = profile.json["call_turns"]
    assert "sky" in turn["prompt"]
    assert turn["reply"]
    assert (next(iter(turn["waits"])), turn["talk_over_ms"]) == ("endpoint", 0)
