"""The WebRTC transport's own events and rules, on raw frames."""

from functools import partial

import anyio
import numpy as np
import pytest

from examples import booking
from firstword.agent import Agent, FirstwordError
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock
from firstword.agent.transports.webrtc.negotiation import IceServer, checked_ice_servers, checked_offer
from tests.agent.server.wire import EVENTS
from tests.agent.transports.webrtc_line import webrtc

LONG = " ".join(f"This is part {letter} of it." for letter in "abcdefgh")


def kinds(caller):
    assert all(EVENTS.validate_python(event) for event in caller.line.events)
    return list(dict.fromkeys(event["type"] for event in caller.line.events))


def last(caller, kind):
    return [event for event in caller.line.events if event["type"] == kind][-1]


@virtual_clock
async def test_a_reply_is_told_of_in_the_protocols_order_and_its_audio_is_in_no_event():
    async with Caller(Agent(False), ScriptedLLM("It is noon."), line=webrtc) as caller:
        await caller.says("what time is it")
    told = kinds(caller)
    order = [
        "response.content_part.added",
        "output_audio_buffer.started",
        "response.done",
        "output_audio_buffer.stopped",
    ]
    assert [kind for kind in told if kind in order] == order
    assert not {"response.output_audio.delta", "conversation.item.truncated", "error"} & set(told)


@pytest.mark.parametrize("after_s", [2, 12], ids=["being written", "done"])
@pytest.mark.parametrize("how", ["speech", "clear"])
@virtual_clock
async def test_the_server_truncates_what_was_not_played(how, after_s):
    async with Caller(Agent(False, greeting=LONG), ScriptedLLM(""), line=webrtc, wait=False) as caller:
        await anyio.sleep(after_s)
        await caller.says("stop") if how == "speech" else caller.line.tell("output_audio_buffer.clear")
        await caller.listens()
        cut = last(caller, "conversation.item.truncated")
        caller.line.tell("conversation.item.retrieve", item_id=cut["item_id"])
        caller.line.tell("output_audio_buffer.clear")  # with nothing to clear
        await caller.listens()
    assert cut["audio_end_ms"] == pytest.approx(caller.line.speaker.sounded_s * 1000, abs=30)
    assert last(caller, "conversation.item.retrieved")["item"]["content"][0]["transcript"] == caller.heard[0] != LONG
    assert "output_audio_buffer.cleared" in kinds(caller)
    assert not {"output_audio_buffer.stopped", "error"} & set(kinds(caller))


@virtual_clock
async def test_the_answer_to_a_clients_tool_waits_for_the_words_before_the_call():
    llm = ScriptedLLM(["Let me look that up.", calls("weather")], "Sun.")
    async with Caller(Agent(False), llm, line=partial(webrtc, private=False)) as caller:
        caller.line.tell("session.update", session={"tools": [{"type": "function", "name": "weather"}]})
        caller.line.type("Weather?")
        await anyio.sleep(0.6)
        call_id = last(caller, "response.done")["response"]["output"][1]["call_id"]
        item = {"type": "function_call_output", "call_id": call_id, "output": "sunny"}
        caller.line.tell("conversation.item.create", item=item)
        caller.line.tell("response.create")
        await caller.listens()
    assert caller.heard == ["Let me look that up.", "Sun."]
    assert llm.requests[1][-1]["content"] == "sunny"


@virtual_clock
async def test_push_to_talk_commits_the_tracks_audio_however_long_it_has_run():
    llm = ScriptedLLM("Yes.")
    async with Caller(Agent(False, system=""), llm, line=webrtc) as caller:
        caller.line.tell("session.update", session={"audio": {"input": {"turn_detection": None}}})
        await caller.says("not for you")
        for _ in range(40):
            await caller.line.send(np.zeros(160_000, np.float32))
        await caller.says("are you there")
        caller.line.tell("input_audio_buffer.commit")
        caller.line.tell("response.create")
        await caller.listens()
    assert llm.requests == [[{"role": "user", "content": "are you there"}]]


@virtual_clock
async def test_audio_that_comes_while_the_session_is_closing_is_dropped():
    async def slow_to_stop() -> None:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(3)

    async with Caller(Agent(False, tools=[slow_to_stop]), ScriptedLLM(calls("slow_to_stop")), line=webrtc) as caller:
        await caller.types("Go.", wait=False)
        await anyio.sleep(1)
        await caller.hangs_up()  # the caller's track runs on meanwhile
        caller.assert_hung_up()


@virtual_clock
async def test_the_booking_example_takes_a_call():
    book = calls("book", day="2027-01-08", time="19:00", name="Ada", guests=2)
    async with Caller(booking.host, ScriptedLLM(book, "It is yours.", calls("goodbye"), "Bye."), line=webrtc) as caller:
        for words in ("Friday at seven for Ada", "yes please", "that is all"):
            await caller.says(words)
        caller.assert_hung_up()
    assert caller.heard[0::2] == ["Luigi's, good evening.", "It is yours."]
    with booking.database() as db:
        assert db.execute("SELECT name FROM bookings").fetchall() == [("Ada",)]


@pytest.fixture(autouse=True)
def _empty_database(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOKINGS", str(tmp_path / "bookings.db"))


def test_the_server_keeps_no_candidate_unless_it_is_behind_a_nat_and_then_only_plain_addresses():
    hosts = ["203.0.113.7", "2001:db8::7", "3f2a.local", "shop.example", "127.0.0.1", "fe80::1", "224.0.0.251", ""]
    hosts += ["::ffff:127.0.0.1", "2001:db8::7%a.local"]
    lines = ["v=0", "a=fingerprint:sha-256 00", "m=audio 9 UDP/TLS/RTP/SAVPF 111", "a=rtpmap:111 opus/48000/2"]
    lines += [f"a=candidate:1 1 udp 1 {host} 9 typ host" for host in hosts]
    offer = "\r\n".join([*lines, "a=end-of-candidates"])
    assert checked_offer(offer, behind_nat=False).splitlines() == lines[:4]
    assert checked_offer(offer, behind_nat=True).splitlines() == lines[:6]
    repeated, shifted = [lines[4]] * 40, "a=candidate: 1 1 udp 203.0.113.7 3f2a.local 9 typ host"
    offer = "\r\n".join([*lines[:4], shifted, *repeated])
    assert checked_offer(offer, behind_nat=True).splitlines() == [*lines[:4], *repeated[:16]]


def test_ice_servers_may_be_written_as_addresses_or_as_a_browser_takes_them():
    table = {"urls": ["turns:b.example:443?transport=tcp"], "username": 1700, "credential": "p/w="}
    assert checked_ice_servers(["stun:a.example:3478, turn:1700:ada:p%40w@b.example", table]) == [
        IceServer("stun:a.example:3478", None, None),
        IceServer("turn:b.example", "1700:ada", "p@w"),
        IceServer("turns:b.example:443?transport=tcp", "1700", "p/w="),
    ]
    for bad in ("a.example", "turn:b.example", "turn:ada:hunter2@", "http://ada:hunter2@b.example", {"urls": []}, {}):
        with pytest.raises(FirstwordError, match="entry 1 of ice_servers") as raised:
            checked_ice_servers([bad])
        assert "hunter2" not in str(raised.value)
