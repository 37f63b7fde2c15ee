"""WebRTC calls to a real server on loopback, from aiortc and through the openai SDK."""

import asyncio
import gc
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import numpy as np
import pytest
from openai import AsyncOpenAI, AuthenticationError, NotFoundError

from firstword.agent import Agent
from firstword.agent.server import webrtc
from firstword.agent.session import Session
from firstword.agent.settings import load_settings
from firstword.agent.transports import conformance
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.webrtc.negotiation import checked_ice_servers
from tests.agent.server.browser import webrtc_on_loopback
from tests.agent.server.running import running
from tests.agent.server.wire import EVENTS, transcribe
from tests.fakes import ToneVoice, scripted
from tests.system import until

DESCRIPTORS = Path("/proc/self/fd")


@pytest.fixture
def dialling():
    with webrtc_on_loopback():
        from tests.agent.server import webrtc_caller

        yield webrtc_caller


def server(llm=None, *, token=None, agent=None, **settings):
    backends = {"llm": llm or scripted("Hello.", first_s=0), "voice": ToneVoice(), "transcriber": transcribe}
    return running(load_settings(**settings), token=token, agent=agent, **backends)


@pytest.fixture(autouse=True)
def _nothing_goes_wrong_unseen(caplog):
    yield
    gc.collect()  # asyncio reports a failed task when it is collected
    errors = [each.getMessage() for each in caplog.get_records("call") if each.levelname == "ERROR"]
    # aiortc may send a lost packet again just as it finds that the other side has vanished, and not await that.
    assert [error for error in errors if "RTCSctpTransport._transmit" not in error] == []


@pytest.mark.anyio
async def test_the_openai_sdk_makes_a_secret_calls_with_it_once_and_hangs_up(dialling):
    with server(llm := scripted("Hello.", first_s=0), token="sesame") as url:
        async with AsyncOpenAI(base_url=f"{url}/v1", api_key="sesame") as owner, dialling.dialler() as caller:
            secret = await owner.realtime.client_secrets.create(session={"type": "realtime", "instructions": "Rhyme."})
            visitor, offer = owner.with_options(api_key=secret.value), await caller.offer()
            voice = {"type": "realtime", "audio": {"output": {"voice": "marin"}}}
            answer = await visitor.realtime.calls.create(sdp=offer, session=voice)
            assert (answer.response.status_code, answer.response.headers["content-type"]) == (201, "application/sdp")
            assert {line.split()[4] for line in answer.text.splitlines() if "a=candidate" in line} == {"127.0.0.1"}
            with pytest.raises(AuthenticationError, match="used, expired"):
                await visitor.realtime.calls.create(sdp=offer)

            await caller.accept(answer.text)
            assert (await caller.until("session.created"))["session"]["audio"]["output"]["voice"] == "marin"
            caller.ask("Hi!")
            await caller.until("output_audio_buffer.stopped")
            call_id = answer.response.headers["location"].removeprefix("/v1/realtime/calls/")
            await owner.realtime.calls.hangup(call_id)
            await caller.closed()
            with pytest.raises(NotFoundError):
                await owner.realtime.calls.hangup(call_id)
    assert [message["content"] for message in llm.requests[0]] == ["Rhyme.", "Hi!"]
    assert caller.speaker.sounded_s + caller.speaker.queued_s >= 0.28
    assert all(EVENTS.validate_python(event) for event in caller.events)


@pytest.mark.anyio
async def test_bad_offers_are_refused_and_take_no_place(dialling):
    with server(max_sessions=1) as url:
        async with dialling.http_to(url) as http, dialling.dialler() as caller:
            offer = await caller.offer()
            bodies = [
                *(b"", b"\xff\xfe", b'{"sdp": "v=0"}', b"v=0\r\n", offer[: len(offer) // 8], offer * 2),
                *(
                    offer.replace(old, new)
                    for old, new in [("m=audio", "m=video"), ("opus", "other"), ("a=ice-", "a=")]
                ),
                *(offer.replace("a=rtpmap:", "a=rtpmap:x"), offer.replace("a=fingerprint", "a=other")),
            ]
            requests = [({"content": body}, 400) for body in bodies] + [({"content": offer + " " * 2**18}, 413)]
            for session in ("{", "[]", '{"model": "os:system"}'):
                requests.append(({"files": {"sdp": (None, offer), "session": (None, session)}}, 400))
            for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
                requests.append(({"content": offer, "headers": {"Content-Type": kind}}, 400))
            for request, status in requests:
                answer = await http.post("/v1/realtime/calls", **request)
                assert (answer.status_code, "; " in answer.text) == (status, True), requests.index((request, status))
            as_saved = ("\ufeff" + offer.replace("\r\n", "\n")).encode()
            assert (await http.post("/v1/realtime/calls", files={"sdp": ("offer.sdp", as_saved)})).status_code == 201
            assert (await http.post("/v1/realtime/calls", content=offer)).status_code == 503


@pytest.mark.anyio
async def test_a_drain_lets_a_call_finish_its_reply_and_drops_one_that_has_not_connected(dialling):
    with server(scripted("One two three.", first_s=0)) as url:
        async with dialling.http_to(url) as http, dialling.dialler() as caller, dialling.dialler() as late:
            await dialling.at_once(caller, http)
            await late.dial(http, accept=False)
            caller.ask("Hi!")
            await caller.until("output_audio_buffer.started")
            await anyio.to_thread.run_sync(url.portal.call, url.engine.drain)
            assert url.engine.sessions == 0
            await caller.until("output_audio_buffer.stopped")
            await caller.closed()


@pytest.mark.anyio
async def test_a_call_needs_no_data_channel(dialling):
    with server(agent=Agent(greeting="Good evening.")) as url, anyio.fail_after(30):
        async with dialling.http_to(url) as http, dialling.dialler(channel=False) as caller:
            await caller.dial(http)
            while caller.speaker.sounded_s < 0.55:  # noqa: ASYNC110
                await anyio.sleep(0.05)


@pytest.mark.peers
@pytest.mark.anyio
async def test_an_event_too_large_for_the_channel_is_an_error_and_the_call_goes_on(dialling):
    with server() as url:
        async with dialling.http_to(url) as http, dialling.dialler() as caller:
            await dialling.at_once(caller, http)
            caller.channel.send(f'{{"type": "session.update", "session": {{"instructions": "{"é" * 50_000}"}}}}')
            assert (await caller.until("error"))["error"]["code"] == "event_too_large"  # its answer has escapes
            caller.channel.send(b"binary")
            assert (await caller.until("error"))["error"]["code"] == "invalid_json"
            caller.ask("Hi!")
            await caller.until("output_audio_buffer.stopped")


@pytest.mark.skipif(not DESCRIPTORS.is_dir(), reason="counts sockets as Linux shows them")
def test_calls_that_end_in_every_way_leave_nothing_behind(dialling, monkeypatch):
    monkeypatch.setattr(webrtc, "CONNECT_S", 3)
    monkeypatch.setattr("aioice.ice.CONSENT_INTERVAL", 0.2)
    monkeypatch.setattr("aioice.ice.CONSENT_FAILURES", 3)
    with server(dialling.llm, agent=dialling.agent) as url:

        def counts():
            tasks = url.portal.call(lambda: len(asyncio.all_tasks()))
            decoders = sum("decoder" in thread.name for thread in threading.enumerate())
            return np.array([url.engine.sessions, tasks, decoders, len(list(DESCRIPTORS.iterdir()))])

        anyio.run(dialling.churn, url, 1)
        before = counts()
        anyio.run(dialling.churn, url, 2 * len(dialling.ENDINGS), 10)
        until(lambda: (counts() <= before).all(), 30)
        gc.collect()
        assert not [
            each for each in gc.get_objects() if type(each) is Session and each.state.runtime is url.engine.runtime
        ]


@pytest.mark.anyio
@pytest.mark.parametrize("named", [[], ["stun:127.0.0.1:1", "turns:ada:word@127.0.0.1:2"]])
async def test_aiortc_is_given_the_servers_that_were_named_and_no_other(dialling, named):
    from firstword.agent.transports.webrtc.peer import Peer

    async with Peer(Client(), checked_ice_servers(named)) as peer:  # it gathers nothing, so none is contacted
        ice = peer._connection.addTransceiver("audio").receiver.transport.transport._connection
    expected = (("127.0.0.1", 1), ("127.0.0.1", 2), "word") if named else (None, None, None)
    assert (ice.stun_server, ice.turn_server, ice.turn_password) == expected


@asynccontextmanager
async def connected(dialling):
    from firstword.agent.transports.webrtc.peer import Peer

    async with dialling.dialler() as caller, Peer(Client(private=True), []) as peer:
        await caller.accept(await peer.answer(await caller.offer()))
        await peer.connected()
        caller.transport = peer.transport
        async with peer.carrying():
            yield caller


@pytest.mark.peers
@pytest.mark.anyio
async def test_it_conforms_over_a_real_connection(dialling, monkeypatch):
    monkeypatch.setattr(
        "firstword.agent.transports.webrtc.peer.PLAYING_S", 0.15
    )  # this caller holds more than a browser
    for check in conformance.CHECKS:
        await check(lambda: connected(dialling))


@pytest.mark.anyio
async def test_audio_is_passed_on_without_a_jitter_buffers_wait_and_a_lost_packet_leaves_its_gap(dialling):
    async with connected(dialling) as caller:
        heard, line = [], caller.connection.getSenders()[0].transport
        caller.transport.hear = lambda samples, delay_s: heard.extend(samples)
        send, sent = line._send_rtp, []

        async def lossy(packet):
            sent.extend([packet] * (packet[1] & 0x7F > 95))  # audio, and not a report
            if not (sent and packet is sent[-1] and len(sent) == 5):
                await send(packet)

        line._send_rtp = lossy
        await caller.send(np.full(16 * 320, 0.1, np.float32))
        with anyio.move_on_after(10):
            while len(heard) < 13.5 * 320:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        assert (len(sent), len(heard)) == (15, pytest.approx(14 * 320, abs=160))  # all but the last packet
