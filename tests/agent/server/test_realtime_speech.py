"""Spoken turns: finding them, guessing their replies, and talking over one."""

import base64

import anyio
import numpy as np
import pytest

from firstword.agent.hearing import silero
from firstword.pipeline.audio.formats import FORMATS
from tests.agent.hearing.fakes import loudness
from tests.agent.server.wire import LONG_REPLY, Drafting, audio_of, connected, message, served, talking, transcribe
from tests.fakes import on_virtual_clock, scripted

QUESTION, OBJECTION, ASIDE, COUGH = "What time is it?", "Wait a moment.", "Mm-hm.", ""
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"


@pytest.fixture(autouse=True)
def _without_silero(monkeypatch):
    monkeypatch.setattr(silero, "speech_probability", lambda: loudness)


def detection(**fields):
    return {"input": {"turn_detection": {"type": "server_vad", **fields}}}


@pytest.mark.parametrize("name", ["audio/pcm", "audio/pcmu"])
@on_virtual_clock
async def test_a_spoken_turn_is_answered_the_moment_that_it_ends(name):
    async with talking(audio={"input": {"format": {"type": name}}}) as client:
        await client.say(1.0, QUESTION, 2.5, audio=FORMATS[name])
    assert client.kinds[2:9] == [
        *("input_audio_buffer.speech_started", "input_audio_buffer.speech_stopped", "input_audio_buffer.committed"),
        *("conversation.item.added", "conversation.item.done", TRANSCRIBED, "response.created"),
    ]
    started, stopped, committed, added, _, transcribed = client.events[2:8]
    assert {event["item_id"] for event in (started, stopped, committed, transcribed)} == {added["item"]["id"]}
    assert 600 < started["audio_start_ms"] < 1000 < 1600 < stopped["audio_end_ms"] < 2450
    assert transcribed["transcript"] == QUESTION
    assert client.app.llm.requests == [[{"role": "user", "content": QUESTION}]]
    assert client.all("response.output_audio.delta")[0]["at"] == stopped["at"]  # it was made ready on a guess
    [turn] = client.app.turns
    assert turn.ttfaw_ms == pytest.approx(turn.waits["endpoint"]) == pytest.approx(790, abs=45)


@pytest.mark.parametrize("speculate", [True, False])
@on_virtual_clock
async def test_a_pause_in_mid_thought_leaves_no_trace(speculate):
    async with talking(query="reports=1", settings={"speculate": speculate}) as client:
        await client.say(0.5, "I want to", 1.0, "go home.", 4)
    assert len(client.app.llm.requests) == 1 + speculate
    assert client.asked == ["I want to go home."]
    assert len(client.all("response.created")) == len(client.all("input_audio_buffer.speech_started")) == 1
    assert len(client.app.turns) == 1
    assert not client.all("firstword.clear")
    assert client.all("firstword.origin")[0]["audio_ms"] == pytest.approx(2700, abs=20)


@on_virtual_clock
async def test_the_client_may_fix_the_silence_that_ends_a_turn():
    async with talking(scripted("Yes.", first_s=0.01), audio=detection(silence_duration_ms=400)) as client:
        await client.say("I want to", 2)
    assert client.app.turns[0].ttfaw_ms == pytest.approx(430, abs=40)


@on_virtual_clock
async def test_a_recording_sent_all_at_once_has_the_same_turns():
    async with talking() as client:
        client.append(audio_of(20, QUESTION, 3, OBJECTION, 1))
        await anyio.sleep(10)
    assert [event["transcript"] for event in client.all(TRANSCRIBED)] == [QUESTION, OBJECTION]
    assert client.all("input_audio_buffer.speech_started")[1]["audio_start_ms"] == pytest.approx(23_400, abs=200)
    assert client.asked == [QUESTION, OBJECTION]
    assert client.app.turns[-1].ttfaw_ms < 3000


@on_virtual_clock
async def test_a_fixed_silence_also_divides_a_recording_that_is_sent_all_at_once():
    async with talking(audio=detection(silence_duration_ms=500)) as client:
        client.append(audio_of(QUESTION, 0.7, OBJECTION, 1))
        await anyio.sleep(10)
    assert [event["transcript"] for event in client.all(TRANSCRIBED)] == [QUESTION, OBJECTION]


@on_virtual_clock
async def test_a_recording_does_not_cut_a_reply_that_was_sent_whole():
    async with talking() as client:
        for said in (QUESTION, OBJECTION):
            client.append(audio_of(said, 1.5))
            await client.response()
    assert client.asked == [QUESTION, "Here is your answer.", OBJECTION]


@on_virtual_clock
async def test_a_transcription_that_outlives_a_clear_does_not_end_the_next_speech():
    async def stubborn(samples):
        with anyio.CancelScope(shield=True):  # as a worker thread is
            await anyio.sleep(1)
            return ""

    async with talking(settings={"transcriber": stubborn}) as client:
        await client.say(COUGH, 0.4)
        client.send("input_audio_buffer.clear")
        await client.say(QUESTION, QUESTION, QUESTION)
        assert [len(client.all(f"input_audio_buffer.speech_{what}")) for what in ("started", "stopped")] == [2, 1]


@on_virtual_clock
async def test_audio_that_stops_in_mid_speech_still_ends_the_turn():
    async with talking(query="reports=1") as client:
        for _ in range(2):
            await client.say(0.4, QUESTION)
            await anyio.sleep(6)
    assert [event["audio_ms"] for event in client.all("firstword.origin")] == pytest.approx([1000, 2000], abs=40)


@pytest.mark.parametrize("turn_detection", [None, {"type": "semantic_vad"}])
@on_virtual_clock
async def test_a_commit_is_answered_only_when_the_client_asks(turn_detection):
    async with talking(audio={"input": {"turn_detection": turn_detection}}) as client:
        client.append(audio_of(OBJECTION))
        client.send("input_audio_buffer.clear")
        data = audio_of(QUESTION)
        client.append(data[:1001])  # in the middle of a sample
        client.append(data[1001:])
        client.send("input_audio_buffer.commit")
        client.send("response.create")
        await anyio.sleep(5)
    assert client.app.llm.requests == [[{"role": "user", "content": QUESTION}]]
    assert client.app.turns[0].waits["transcribe"] == pytest.approx(100)
    assert len(client.all("input_audio_buffer.committed")) == len(client.all("input_audio_buffer.cleared")) == 1


@on_virtual_clock
async def test_an_item_may_hold_audio():
    part = {"type": "input_audio", "audio": base64.b64encode(audio_of(QUESTION)).decode()}
    async with talking() as client:
        client.send("conversation.item.create", item={"type": "message", "role": "user", "content": [part]})
        client.send("response.create")
        await client.response()
    assert client.asked == [QUESTION]


@on_virtual_clock
async def test_turns_can_be_found_without_being_answered():
    async with talking(audio=detection(create_response=False)) as client:
        await client.say(QUESTION, 2)
    assert client.all(TRANSCRIBED)
    assert not client.app.llm.requests


@on_virtual_clock
async def test_a_guess_is_made_again_if_the_conversation_changes_under_it():
    async with talking() as client:
        await client.say(QUESTION, 0.5)
        client.send("conversation.item.create", item=message("It is noon.", "system"))
        await client.say(2)
    assert client.asked == ["It is noon.", QUESTION]
    assert len(client.all("response.created")) == 1


@pytest.mark.parametrize(("reply", "status"), [(LONG_REPLY, "cancelled"), (LONG_REPLY[:66], "completed")])
@on_virtual_clock
async def test_speech_stops_a_reply_that_is_being_sent_or_only_played(reply, status):
    async with talking(scripted(reply)) as client:
        client.ask()
        await client.until("response.output_audio.delta")
        await client.say(1.1, OBJECTION, 1.5)
    response = client.all("response.done")[0]["response"]
    assert response["status"] == status
    assert status == "completed" or response["status_details"]["reason"] == "turn_detected"
    assert client.asked == ["Hi!", "Here is part a", OBJECTION]
    assert client.app.turns[0].interrupted


@on_virtual_clock
async def test_speech_that_may_not_interrupt_is_answered_afterwards():
    async with talking(scripted(LONG_REPLY[:66]), audio=detection(interrupt_response=False)) as client:
        client.ask()
        await client.say(0.5, OBJECTION, 6)
    assert client.asked == ["Hi!", LONG_REPLY[:66].strip(), OBJECTION]


@on_virtual_clock
async def test_a_reporting_client_pauses_for_any_sound_and_stops_only_for_words():
    async with talking(scripted(LONG_REPLY), "reports=1") as client:
        client.ask()
        await client.say(1, ASIDE, 1, COUGH, 1)
        assert not client.all("response.done")
        await client.say(OBJECTION, 2)
    told = [event["type"].removeprefix("firstword.") for event in client.events]
    assert [one for one in told if one in ("pause", "resume", "clear")] == [*["pause", "resume"] * 2, "pause", "clear"]
    assert client.asked[::2] == ["Hi!", OBJECTION]
    assert client.app.turns[0].stall_ms == 0


@on_virtual_clock
async def test_speech_that_cannot_be_transcribed_is_no_error_event():
    async def broken(samples):
        raise OSError("no route")

    async with talking(settings={"transcriber": broken}) as client:
        await client.say(QUESTION, 1)
    assert "no route" in client.all("conversation.item.input_audio_transcription.failed")[0]["error"]["message"]
    assert not client.all("error")
    assert not client.all("response.created")


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_a_user_who_goes_on_before_any_sound_is_left_with_one_item(query):
    async with talking(scripted("Yes.", first_s=2), query, audio=detection(silence_duration_ms=300)) as client:
        await client.say("I want to", 0.8, "go home.", 4)
    assert user_items(client) == ["I want to go home."] == client.asked
    assert client.said == [None, "Yes."]
    assert len(client.app.turns) == 1


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_a_reply_that_has_only_just_begun_is_taken_back_with_its_prompt(query):
    async with talking(scripted(LONG_REPLY), query, audio=detection(silence_duration_ms=300)) as client:
        await client.say("I want to", 1.2, "go home.", 2)
        first_items = [event["item"]["id"] for event in client.all("conversation.item.added")][:2]
        assert [event["item_id"] for event in client.all("conversation.item.deleted")] == first_items
        assert user_items(client) == ["I want to go home."] == client.asked
        assert client.all("response.done")[0]["response"]["status_details"]["reason"] == "turn_detected"
        assert client.app.turns[0].interrupted and client.app.turns[0].heard


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_a_stock_clients_late_truncation_of_what_was_taken_back_is_no_error(query):
    async with talking(scripted(LONG_REPLY), query, audio=detection(silence_duration_ms=300)) as client:
        await client.say("I want to", 1.2, "go home.", 2)
        item_id = client.all("conversation.item.deleted")[1]["item_id"]
        client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=400)
        await anyio.sleep(1)
        assert not client.all("error")


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_a_cough_before_the_first_audio_does_not_lose_the_answer(query):
    async with talking(scripted("It is noon.", first_s=2), query) as client:
        await client.say(QUESTION, 1.2, COUGH, 4)
    assert client.said == ["It is noon."]
    assert len(client.audio()) == pytest.approx(0.9 * 24_000, abs=10)


@on_virtual_clock
async def test_eagerness_trades_speed_for_patience():
    waits = {}
    for eagerness in ("high", "medium", "auto", "low"):
        async with talking(audio=detection(type="semantic_vad", eagerness=eagerness)) as client:
            await client.say(QUESTION, 4)
        waits[eagerness] = client.app.turns[0].ttfaw_ms
    assert waits["high"] + 50 < waits["medium"] == pytest.approx(waits["auto"]) and waits["medium"] + 50 < waits["low"]


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_words_come_as_they_are_spoken_and_the_deltas_add_up(query):
    audio = {"input": {"transcription": {"model": "whisper-1"}}}
    async with talking(query=query, settings={"transcriber": Drafting()}, audio=audio) as client:
        await client.say(QUESTION, OBJECTION, "I want to", "go home.", 2)
    deltas, [completed] = client.all(TRANSCRIBED.replace("completed", "delta")), client.all(TRANSCRIBED)
    assert "".join(event["delta"] for event in deltas) == completed["transcript"]
    assert deltas[0]["at"] < deltas[1]["at"] < 2.4  # before the speech has ended
    drafts = client.all("firstword.transcript")
    assert {event["item_id"] for event in [*deltas, *drafts]} == {completed["item_id"]}
    assert [event["text"] for event in drafts[:1]] == [QUESTION] * bool(query)


def user_items(client):
    deleted = {event["item_id"] for event in client.all("conversation.item.deleted")}
    return [event["transcript"] for event in client.all(TRANSCRIBED) if event["item_id"] not in deleted]


class Streaming:
    """Answers from what it was fed, if anything."""

    def __init__(self):
        self.fed = []

    def begin(self):
        self.fed = []

    def feed(self, samples):
        self.fed.append(samples)

    async def __call__(self, samples):
        return await transcribe(np.concatenate(self.fed or [samples]))


class Forking(Streaming):
    def fork(self):
        return Streaming()

    async def __call__(self, samples):
        raise AssertionError("each session has its own")


@pytest.mark.parametrize("transcriber", [Streaming, Forking])
@on_virtual_clock
async def test_two_speakers_do_not_mix_in_a_streaming_transcriber(transcriber):
    async with served(transcriber=transcriber()) as app, connected(app) as one, connected(app) as other:
        one.tasks.start_soon(one.say, QUESTION, 1.2)
        await other.say(OBJECTION, 1.5)
    assert [client.all(TRANSCRIBED)[0]["transcript"] for client in (one, other)] == [QUESTION, OBJECTION]
