"""Bad input, slow and idle clients, capacity, and draining."""

import json

import anyio
import pytest
import trio

from firstword.agent import Agent, runtime
from firstword.agent.hearing import silero
from firstword.agent.server import capacity, engine
from firstword.agent.transports import limits
from firstword.agent.transports.realtime import RealtimeTransport
from firstword.pipeline.inference.workers import Cores
from tests.agent.hearing.fakes import loudness
from tests.agent.server.wire import LONG_REPLY, PCM, connected, message, served, talking, transcribe
from tests.fakes import ToneVoice, on_virtual_clock, scripted


def update(**session):
    return {"type": "session.update", "session": session}


def create(item, **fields):
    return {"type": "conversation.item.create", "item": item, **fields}


BAD = [
    *[(text, "invalid_json") for text in ("", "{", "[]", "null", '{"a": NaN}', "[" * 5000, '{"type": "\\ud800"}')],
    (json.dumps([0] * 200_000), "event_too_large"),
    (json.dumps([{"a": {"a": {"a": 0}}}] * 30_000), "event_too_large"),
    (json.dumps(update(tools=[{"name": "a", "parameters": {"a": 7}}])).replace("7", "1e999"), "invalid_value"),
    (update(instructions="x" * limits.EVENT_CHARACTERS), "event_too_large"),
    *[({"type": kind}, "invalid_event") for kind in (None, [], "dance", "output_audio_buffer.clear")],
    ({"type": "firstword.playback"}, "invalid_event"),
    *[
        ({"type": "input_audio_buffer.append", "audio": audio}, "invalid_value")
        for audio in ("a", "é", "!!!!", 3, None)
    ],
    ({"type": "input_audio_buffer.commit"}, "input_audio_buffer_commit_empty"),
    ({"type": "response.cancel"}, "response_cancel_not_active"),
    ({"type": "conversation.item.retrieve", "item_id": {}}, "item_retrieve_invalid_item_id"),
    ({"type": "conversation.item.delete"}, "item_delete_invalid_item_id"),
    ({"type": "conversation.item.truncate", "item_id": "x", "audio_end_ms": 1}, "item_truncate_invalid_item_id"),
    ({"type": "conversation.item.truncate", "item_id": "x", "audio_end_ms": -1}, "invalid_value"),
    (create({"type": "message"}), "missing_required_parameter"),
    (create({"type": "function_call_output", "call_id": "x", "output": ""}), "invalid_tool_call_id"),
    (create(message("Hi!"), previous_item_id="x"), "item_create_invalid_item_id"),
    *[
        (event, "invalid_value")
        for event in (
            create(None),
            create(message("x" * (limits.ITEM_CHARACTERS + 1))),
            create({"type": "message", "role": "user", "content": [{"type": "input_image", "image_url": "data:"}]}),
            {"type": "session.update"},
            update(type="transcription"),
            update(audio=3),
            update(input={"a": 1}, audio={"input": {"audio": {}, "format": "pcm16"}}),
            update(audio={"input": {"format": {"type": "audio/pcm", "rate": 16000}}}),
            update(audio={"input": {"turn_detection": {"type": "server_vad", "idle_timeout_ms": 5000}}}),
            update(audio={"input": {"transcription": {"model": "os:system"}}}),
            update(audio={"output": {"voice": "piper:/tmp/voice.onnx"}}),
            update(audio={"output": {"speed": 1.2}}),
            update(model="http://127.0.0.1:1/v1?key=secret"),
            update(output_modalities=["text", "audio"]),
            update(tools=[{"type": "mcp", "server_label": "x"}]),
            update(tool_choice="required"),
            update(prompt={"id": "x"}),
            {"type": "response.create", "response": 3},
            {"type": "response.create", "response": {"conversation": "conv_1"}},
            {"type": "response.create", "response": {"input": [{"type": "image"}]}},
        )
    ],
]


@on_virtual_clock
async def test_each_bad_event_gets_one_error_and_the_session_goes_on():
    async with talking() as client:
        for event, code in BAD:
            client.send_text(event if isinstance(event, str) else json.dumps(event | {"event_id": "mine"}))
            error = (await client.until("error"))["error"]
            assert (error["code"], error["event_id"]) == (code, None if isinstance(event, str) else "mine"), error
            assert "; " in error["message"]
            assert "secret" not in error["message"]
        client.to_server.send_nowait({"type": "websocket.receive", "bytes": b"{}"})
        await client.until("error")
        assert client.kinds == ["session.created", "error"]
        client.ask()
        client.send("response.create")
        assert (await client.until("error"))["error"]["code"] == "conversation_already_has_active_response"
        assert (await client.response())["status"] == "completed"
    assert client.asked == ["Hi!"]


@on_virtual_clock
async def test_an_update_changes_only_what_it_names():
    async with talking(instructions="Rhyme.", audio={"output": {"voice": "marin"}}) as client:
        changes = {"instructions": None, "tracing": "auto", "audio": {"input": {"turn_detection": None}}}
        client.send("session.update", session=changes)
        session = (await client.until("session.updated"))["session"]
    assert (session["instructions"], session["audio"]["output"]["voice"]) == ("Rhyme.", "marin")
    assert session["audio"]["input"]["turn_detection"] is None


@on_virtual_clock
async def test_the_longest_instructions_fit_an_event_in_any_script():
    async with talking(instructions="😀" * limits.ITEM_CHARACTERS) as client:
        assert not client.all("error")


@pytest.mark.parametrize("text", [",", "[{", '",', "\\", '\\",'])
@on_virtual_clock
async def test_an_events_limit_counts_structure_and_not_the_commas_in_its_text(text):
    async with talking() as client:
        client.send("conversation.item.create", item=message((text * 200_000)[:200_000]))
        await client.until("conversation.item.done")


@on_virtual_clock
async def test_a_client_whose_events_are_heavy_leaves_most_of_the_time_to_others(monkeypatch):
    def handle(session, text):
        handled.append(text)
        trio.lowlevel.current_clock().jump(0.1)

    handled = []
    monkeypatch.setattr(RealtimeTransport, "handle", handle)
    async with talking() as client:
        for _ in range(40):
            client.send("input_audio_buffer.clear")
        await anyio.sleep(3.9)
        assert len(handled) == 10


@on_virtual_clock
async def test_the_audio_buffer_and_the_conversation_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "BUFFERED_AUDIO_S", 3)
    monkeypatch.setattr(limits, "ITEMS", 2)
    async with talking(audio={"input": {"turn_detection": None}}) as client:
        for _ in range(2):
            client.append(bytes(PCM.size(2)))
        assert (await client.until("error"))["error"]["code"] == "input_audio_buffer_full"
        for text in "abc":
            client.send("conversation.item.create", item=message(text))
        client.send("response.create")
        await client.response()
    assert client.asked == ["b", "c"]


@on_virtual_clock
async def test_a_client_that_stops_reading_holds_back_only_itself_and_is_dropped():
    voice = ToneVoice()
    async with served(scripted(LONG_REPLY), voice) as app, connected(app) as slow, connected(app) as other:
        await slow.until("session.created")
        slow.reading = False
        slow.ask()
        other.ask()
        await anyio.sleep(limits.UNREAD_S + 10)
        assert app.engine.sessions == 1
    assert [(turn.interrupted, turn.heard == LONG_REPLY) for turn in app.turns] == [(True, False), (False, True)]
    assert app.turns[1].stall_ms == 0
    assert len(voice.said) < 1.3 * len(LONG_REPLY)


@on_virtual_clock
async def test_a_disconnect_cancels_that_sessions_work_and_no_other():
    ended = []

    async def llm(messages):
        try:
            for _ in range(20):
                yield "And more. "
                await anyio.sleep(0.5)
        finally:
            ended.append(messages[0]["content"])

    async with served(llm) as app, connected(app) as staying:
        staying.ask("Stay.")
        async with connected(app) as leaving:
            leaving.ask("Leave.")
            await leaving.until("response.output_audio.delta")
        assert (ended, app.engine.sessions) == (["Leave."], 1)
        assert (await staying.response())["status"] == "completed"


@on_virtual_clock
async def test_an_idle_session_is_closed():
    async with talking(query="reports=1") as client:
        await anyio.sleep(limits.IDLE_S - 1)
        client.send("input_audio_buffer.clear")
        await anyio.sleep(limits.IDLE_S - 1)
        client.send("firstword.ping")  # which is no use of the session
        await client.until("firstword.pong")
        assert client.closed is None
        await anyio.sleep(2)
        assert client.all("error")[0]["error"]["code"] == "session_expired"
        assert (client.closed, client.app.engine.sessions) == (1000, 0)


@on_virtual_clock
async def test_past_capacity_a_session_is_refused_at_once_until_a_place_is_free():
    async with served(max_sessions=1) as app:
        async with connected(app) as first:
            await first.until("session.created")
            async with connected(app) as second:
                assert (await second.until("error"))["error"]["code"] == "server_busy"
                await anyio.wait_all_tasks_blocked()
                assert second.closed == 1013
        async with connected(app) as third:
            await third.until("session.created")


@on_virtual_clock
async def test_a_caller_who_speaks_takes_more_places_until_they_leave(monkeypatch):
    monkeypatch.setattr(silero, "speech_probability", lambda: loudness)

    async def is_admitted():
        async with connected(app) as client:
            await anyio.wait_all_tasks_blocked()
            return not client.closed

    async with served(max_sessions=4) as app, connected(app):
        app.engine.listening_cost = 2
        async with connected(app) as caller:
            assert await is_admitted()
            await caller.say("go home.", 2)
            assert not await is_admitted()
        async with connected(app):
            assert await is_admitted()


@on_virtual_clock
async def test_listening_costs_what_the_transcriber_takes_beside_the_voice(monkeypatch):
    async def slow(samples):
        await anyio.sleep(0.3)
        return "words"

    monkeypatch.setattr(capacity, "process_time", anyio.current_time)
    assert await capacity.listening_cost(ToneVoice(vocoder=0.2), slow) == pytest.approx(1.5, abs=0.05)


@on_virtual_clock
async def test_a_drain_lets_short_replies_finish_and_ends_in_a_fixed_time():
    async def llm(messages):
        yield messages[0]["content"]

    async with served(llm) as app, connected(app) as idle, connected(app) as short, connected(app) as long:
        short.ask("This lasts under two seconds.")
        long.ask(LONG_REPLY)
        await anyio.sleep(0.5)
        began = anyio.current_time()
        await app.engine.drain()
        assert anyio.current_time() - began < limits.DRAIN_S
        assert [client.closed for client in (idle, short, long)] == [1001] * 3
        assert [(await client.response())["status"] for client in (short, long)] == ["completed", "cancelled"]
        async with connected(app) as late:
            assert "shutting down" in (await late.until("error"))["error"]["message"]


@pytest.mark.parametrize(
    ("costs", "cores", "places"), [([9, 9, 0.18, 9], 1, 2), ([0.9, 0.18, 0.9, 0.18], 1, 12), ([0.18] * 8, 2, 24)]
)
@on_virtual_clock
async def test_capacity_follows_the_voices_best_trial(monkeypatch, costs, cores, places):
    class Costly(ToneVoice):
        async def speak(self, phrases, speech):
            await anyio.sleep(next(remaining) - 0.001)
            await super().speak(phrases, speech)

    remaining = iter(costs)
    monkeypatch.setattr(capacity, "cores", lambda: Cores(cores))
    monkeypatch.setattr(capacity, "perf_counter", anyio.current_time)
    monkeypatch.setattr(capacity, "process_time", anyio.current_time)
    assert await capacity.measured_capacity(Costly()) == places


@on_virtual_clock
async def test_a_small_capacity_is_measured_again(monkeypatch):
    async def measured(voice):
        return results.pop(0)

    results = [3, 2, 20, 30]
    monkeypatch.setattr(capacity, "measured_capacity", measured)
    monkeypatch.setattr(runtime, "voice_for", lambda *_: ToneVoice())
    async with engine.Engine(Agent(scripted(), transcriber=transcribe)) as shared:
        await shared.loaded()
        assert shared.max_sessions == 3
        await anyio.sleep(1000)
    assert shared.max_sessions == 20
