"""Telephone calls to a real server, with Twilio's own package for signatures, TwiML and REST requests."""

import asyncio
import base64
import gc
import json
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs
from xml.etree import ElementTree

import anyio
import httpx2
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from twilio.rest import Client
from twilio.twiml.voice_response import VoiceResponse
from websockets.exceptions import InvalidStatus

from examples import telnyx
from firstword.agent import Agent, FirstwordError, Session, load_settings
from firstword.agent.server import create_app, twilio
from firstword.agent.transports.twilio import checked_public_url, place_call
from firstword.pipeline.text.stock import stock_phrase
from tests.agent.server import dialling, plugins
from tests.agent.server.dialling import (
    AUTH_TOKEN,
    PUBLIC_URL,
    STREAM_URL,
    TUNNEL,
    asterisk_call,
    parameters_in,
    signed,
    twilio_call,
    until,
    webhook,
)
from tests.agent.server.rest import rest_api
from tests.agent.server.running import running
from tests.agent.transports import carriers
from tests.fakes import ToneVoice

pytestmark = pytest.mark.anyio
DESCRIPTORS = Path("/proc/self/fd")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with rest_api() as api:
        variables = {"TWILIO_AUTH_TOKEN": AUTH_TOKEN, "TWILIO_ACCOUNT_SID": carriers.ACCOUNT, "TELNYX_API_KEY": "key"}
        for name, value in (variables | {"TWILIO_BASE_URL": api.url, "TELNYX_BASE_URL": api.url}).items():
            monkeypatch.setenv(name, value)
        yield api


@contextmanager
def answering(*, voice=None, token=None, open_routes=(), **settings):
    """The server's address, with the `port` of AudioSocket and the `callers` that got a session."""

    async def on_session(session):
        url.callers.append((session.caller, session.call_id))
        await dialling.on_session(session)

    usual = {"public_url": PUBLIC_URL, "audiosocket": 0, "end_of_turn_model": "off", "greeting": "Hello."}
    agent = Agent(plugins.llm, voice or ToneVoice(), transcriber=plugins.transcribe, on_session=on_session)
    with running(load_settings(**usual | settings), agent=agent, token=token, open_routes=open_routes) as url:
        url.port, url.callers = url.services[0].port, []
        yield url


def same_xml(ours, theirs):
    return ElementTree.canonicalize(ours) == ElementTree.canonicalize(str(theirs))


@pytest.mark.parametrize("token", [None, "sesame"])
async def test_a_call_comes_through_a_tunnel_that_opens_no_other_route(token):
    with answering(token=token) as url:
        response = await webhook(url, query="?line=a%20b")
        (expected := VoiceResponse()).connect().stream(url=STREAM_URL)
        for name, value in parameters_in(response).items():
            expected.verbs[0].verbs[0].parameter(name=name, value=value)
        assert same_xml(response.text, expected)
        assert response.headers["content-type"].startswith("text/xml")
        async with twilio_call(url, parameters_in(response)) as peer:
            await until(lambda: peer.speaker.sounded_s)
            peer.press("1")
            await until(lambda: peer.closed)
        assert url.callers == [(carriers.CALLER, carriers.CALL)]
        async with httpx2.AsyncClient(base_url=url, trust_env=False, verify=dialling.TLS) as client:
            for headers in (TUNNEL, {"Host": "calls.example"}, TUNNEL | {"Host": "localhost"}):
                for path in (
                    "/metrics",
                    "/v1/models",
                    "/twilio/voice",
                    "/twilio/voice/",
                    "/twilio/voice/%2e%2e/metrics",
                ):
                    assert (await client.get(path, headers=headers)).status_code in (401, 403)


async def test_only_twilios_signature_opens_either_route(caplog):
    form = {"CallSid": "CA1", "From": "Zoë & <co>", "To": "", "CallerName": ""}
    with answering(token="sesame") as url:
        for address in (f"{PUBLIC_URL}/twilio/voice", f"{PUBLIC_URL}:443/twilio/voice"):
            assert (await webhook(url, signed(address, form), **form)).status_code == 200
        for headers in (
            {"Authorization": "Bearer sesame"},
            {"X-Twilio-Signature": "é".encode()},
            signed(f"{PUBLIC_URL}/twilio/voice", form, token="another"),
            signed(f"{PUBLIC_URL}/twilio/voice", form | {"From": "+15550111"}),
            signed("https://other.example/twilio/voice", form),
        ):
            assert (await webhook(url, headers, **form)).status_code == 403
            with pytest.raises(InvalidStatus, match="403"):
                async with twilio_call(url, headers={name: str(value) for name, value in headers.items()}):
                    pass
        assert (await webhook(url, From="1" * 70_000)).status_code == 413
        assert url.callers == []
        async with twilio_call(url, headers=signed(f"{STREAM_URL}/")):
            await until(lambda: url.callers)
    assert caplog.text.count("signature is wrong") == 1
    assert AUTH_TOKEN not in caplog.text


async def test_a_token_opens_one_stream_of_one_call_for_a_minute(monkeypatch):
    async def is_refused(parameters, **options):
        async with twilio_call(url, parameters, **options) as peer:
            await until(lambda: peer.closed or peer.events)
        return not peer.events

    with answering() as url:
        first, second = (parameters_in(await webhook(url)), parameters_in(await webhook(url)))
        assert await is_refused(first, call="CAother")
        for wrong in ({"caller": "+15550111"}, {"token": "9" + first["token"]}, {"token": 5}, {"token": "\ud800"}):
            assert await is_refused(first | wrong)
        assert not await is_refused(first)
        assert await is_refused(first)
        monkeypatch.setattr(twilio, "time", SimpleNamespace(time=lambda: time.time() + 62))
        assert await is_refused(second)
        assert len(url.callers) == 1


@pytest.mark.parametrize(
    ("fields", "caller"),
    [
        ({"From": '"/><Dial>1</Dial>&amp;\x00\n'}, '"/><Dial>1</Dial>&amp;'),
        ({"From": "sip:zoë@" + "x" * 600}, "sip:zoë@" + "x" * 248),
        ({"From": ""}, None),
        ({"Direction": "outbound-api"}, "+15550199"),
    ],
)
async def test_the_other_partys_number_stays_text(fields, caller):
    with answering() as url:
        response = await webhook(url, **fields)
        tags = [each.tag for each in ElementTree.fromstring(response.text).iter()]
        assert tags == ["Response", "Connect", "Stream", "Parameter", "Parameter"]
        async with twilio_call(url, parameters_in(response)):
            await until(lambda: url.callers)
        assert url.callers[0][0] == caller


async def test_a_transfer_is_asked_for_while_the_stream_is_open(api):
    with answering() as url:
        async with twilio_call(url) as peer:
            peer.press("2")
            await until(lambda: api.requests)
            await anyio.sleep(0.1)
            assert not peer.closed
            await peer.hang_up()
            await until(lambda: not url.engine.sessions, 2)
    [(path, _, body)] = api.requests
    assert path == f"/2010-04-01/Accounts/{carriers.ACCOUNT}/Calls/{carriers.CALL}.json"
    (expected := VoiceResponse()).dial("+15550123")
    assert same_xml(parse_qs(body)["Twiml"][0], expected)


async def test_placing_a_call_asks_what_twilios_own_client_does(api):
    assert await place_call("+15550100", from_="+15550199", public_url="calls.example/") == "CA123"
    client = Client(carriers.ACCOUNT, AUTH_TOKEN)
    client.api.base_url, client.http_client.session.trust_env = api.url, False
    client.calls.create("+15550100", "+15550199", url=f"{PUBLIC_URL}/twilio/voice")
    ours, theirs = [(path, key, parse_qs(body)) for path, key, body in api.requests]
    assert ours == theirs


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((400, {"code": 21211, "message": f"Invalid 'To' for {AUTH_TOKEN}"}), r"Invalid 'To' for \[key\].*the numbers"),
        ((401, {"message": "Authenticate"}), "set TWILIO_AUTH_TOKEN"),
        ((503, {}), "answered 503"),
        ((200, []), "named no call"),
    ],
)
async def test_a_call_that_is_refused_is_not_tried_again(api, answer, message):
    api.answer = answer
    with pytest.raises(FirstwordError, match=message):
        await place_call("1", from_="2", public_url=PUBLIC_URL)
    assert len(api.requests) == 1


def test_a_public_url_is_tidied_or_refused(monkeypatch):
    for text in ("calls.example", " https://calls.example/twilio/voice/", "wss://calls.example"):
        assert checked_public_url(text) == PUBLIC_URL
    for text in ("http://calls.example", "https://a b", "https://a?b", "https://u:p@a", "https://a:x", "https://"):
        with pytest.raises(FirstwordError, match="write it like"):
            checked_public_url(text)
    monkeypatch.delenv("TWILIO_AUTH_TOKEN")
    with pytest.raises(FirstwordError, match="set TWILIO_AUTH_TOKEN"):
        create_app(load_settings(public_url=PUBLIC_URL, llm="paced"))


async def test_callers_past_the_limit_hear_one_recording_and_get_no_session():
    async def is_turned_away(call):
        async with call as peer:
            await until(lambda: peer.closed)
        assert peer.speaker.sounded_s == pytest.approx(len(busy.split()) * 0.3, abs=0.05)

    voice, busy = ToneVoice(), stock_phrase("busy", "fr")
    with answering(voice=voice, max_sessions=1, language="fr", greeting="") as url:
        async with asterisk_call(url.port):
            await until(lambda: url.callers)
            async with anyio.create_task_group() as tasks:
                for call in (asterisk_call(url.port), twilio_call(url), twilio_call(url)):
                    tasks.start_soon(is_turned_away, call)
        assert (url.callers, voice.said) == ([(None, str(carriers.CALL_UUID))], busy)
        refused = url.engine.watch.registry.get_sample_value
        assert refused("firstword_refused_total", {"region": "local", "route": "twilio"}) == 2


async def test_audiosocket_drops_what_is_not_asterisk_and_hangs_up_on_draining(caplog):
    with answering() as url:
        async with asterisk_call(url.port) as call, asterisk_call(url.port, start=False) as stranger:
            stranger.put(b"POST / HTTP/1.1\r\n\r\n")
            await until(lambda: stranger.closed and call.sounds)
            await anyio.to_thread.run_sync(url.portal.call, url.engine.drain)
            await until(lambda: call.closed)
        assert call.speaker.sounded_s == pytest.approx(0.3, abs=0.03)
        assert len(url.callers) == 1
    assert "did not begin with a call's UUID" in caplog.text


async def test_the_telnyx_example_takes_a_call_on_routes_of_its_own(api, monkeypatch):
    async def post(key):
        payload = {"call_control_id": "v3:call", "direction": "incoming"}
        body, now = json.dumps({"data": {"event_type": "call.initiated", "payload": payload}}), round(time.time())
        signature = base64.b64encode(key.sign(f"{now}|{body}".encode()))
        headers = TUNNEL | {"telnyx-timestamp": str(now), "telnyx-signature-ed25519": signature}
        async with httpx2.AsyncClient(trust_env=False, verify=dialling.TLS) as client:
            return (await client.post(f"{url}/telnyx/webhook", content=body, headers=headers)).status_code

    key = Ed25519PrivateKey.generate()
    monkeypatch.setenv("TELNYX_PUBLIC_KEY", base64.b64encode(key.public_key().public_bytes_raw()).decode())
    monkeypatch.setenv("PUBLIC_URL", PUBLIC_URL)
    with answering(open_routes=telnyx.routes) as url:
        assert (await post(Ed25519PrivateKey.generate()), await post(key)) == (403, 200)
        address = json.loads(api.requests[0][2])["stream_url"].replace("wss://calls.example", f"ws{url[4:]}")
        async with dialling.streaming(address, carriers.Telnyx) as peer:
            peer.start()
            await until(lambda: peer.speaker.sounded_s)
            assert url.engine.sessions == 1
            peer.press("1")
            await until(lambda: len(api.requests) == 2)
        with pytest.raises(InvalidStatus):
            async with dialling.streaming(address, carriers.Telnyx):
                pass
    assert url.callers == [(carriers.CALLER, "v3:call")]
    assert [path for path, _, _ in api.requests] == [f"/calls/v3:call/actions/{verb}" for verb in ("answer", "hangup")]


@pytest.mark.skipif(not DESCRIPTORS.is_dir(), reason="counts sockets as Linux shows them")
@pytest.mark.peers
def test_500_calls_that_end_in_every_way_leave_nothing_behind(caplog):
    caplog.set_level("CRITICAL", "firstword.faults")  # a plug-in's traceback would keep its session
    caplog.handler.setLevel("ERROR")
    with answering(greeting="Good evening, and thank you for calling.", max_sessions=12) as url:

        def counts():
            tasks = url.portal.call(lambda: len(asyncio.all_tasks()))
            threads = [each for each in threading.enumerate() if "AnyIO" not in each.name]  # those end when idle
            return np.array([url.engine.sessions, tasks, len(threads), len(list(DESCRIPTORS.iterdir()))])

        baseline = counts()
        anyio.run(dialling.churn, url, url.port, 500)
        patience = time.monotonic() + 30
        while (grown := counts() - baseline).max() > 0:
            assert time.monotonic() < patience, grown
            time.sleep(0.05)
        gc.collect()
        kept = [each for each in gc.get_objects() if type(each) is Session]
        assert not [session for session in kept if session.state.runtime is url.engine.runtime]
    assert len(url.callers) > 350
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
