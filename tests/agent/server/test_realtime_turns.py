"""Typed turns, the conversation, and the reporting extension."""

import anyio
import numpy as np
import pytest

from firstword.agent.transports.realtime.sink import AHEAD_S
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.contracts import ToolCall, WordTime
from tests.agent.server.wire import LONG_REPLY, connected, message, served, talking
from tests.fakes import ToneVoice, on_virtual_clock, scripted, tone

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


@on_virtual_clock
async def test_a_typed_turn_gives_the_protocols_events_in_order():
    async with talking(scripted("It costs **$3**, or so.")) as client:
        client.ask(metadata={"mine": "1"})
        response = await client.response()
        await anyio.sleep(3)
    assert client.kinds == [
        *("session.created", "conversation.item.added", "conversation.item.done", "response.created"),
        *("response.output_item.added", "response.content_part.added", "response.output_audio_transcript.delta"),
        *("response.output_audio.delta", "response.output_audio.done", "response.output_audio_transcript.done"),
        *("response.content_part.done", "response.output_item.done", "response.done"),
    ]
    written = "".join(event["delta"] for event in client.all("response.output_audio_transcript.delta"))
    assert written == response["output"][0]["content"][0]["transcript"] == "It costs **$3**, or so."
    assert client.all("response.created")[0]["response"]["metadata"] == {"mine": "1"}
    assert len({event["event_id"] for event in client.events}) == len(client.events)
    [turn] = client.app.turns
    assert (turn.prompt, turn.heard, turn.estimated, turn.interrupted, turn.stall_ms) == (
        "Hi!",
        written,
        True,
        False,
        0,
    )
    first_audio = client.all("response.output_audio.delta")[0]["at"] - client.all("response.created")[0]["at"]
    assert turn.ttfaw_ms == pytest.approx(first_audio * 1000) == pytest.approx(sum(turn.waits.values()))


@pytest.mark.parametrize("name", FORMATS)
@on_virtual_clock
async def test_audio_comes_whole_in_each_format(name):
    async with talking(audio={"output": {"format": {"type": name}}}) as client:
        client.ask()
        await client.response()
    audio, rate = client.audio(FORMATS[name]), FORMATS[name].rate
    assert len(audio) == pytest.approx(1.2 * rate, abs=2)
    assert np.abs(audio - 0.3 * np.cos(2 * np.pi * 200 * np.arange(len(audio)) / rate))[200:-200].max() < 0.02


def test_the_g711_laws_have_the_standards_codes():
    extremes = np.array([0, 2, -2], np.float32)
    assert FORMATS["audio/pcmu"].encode(extremes) == b"\xff\x80\x00"
    assert FORMATS["audio/pcma"].encode(extremes) == b"\xd5\xaa\x2a"


@on_virtual_clock
async def test_a_reply_in_text_alone_uses_no_voice_and_keeps_to_its_limit():
    voice = ToneVoice()
    async with talking(settings={"voice": voice}, output_modalities=["text"]) as client:
        client.ask()
        assert (await client.response())["output"][0]["content"][0]["text"] == "Here is your answer."
        client.ask("More?", max_output_tokens=2, instructions="Be brief.")
        response = await client.response()
    assert client.asked == ["Be brief.", "Hi!", "Here is your answer.", "More?"]
    assert (response["status"], response["output"][0]["content"][0]["text"]) == ("incomplete", "Here is")
    assert not voice.phrases


@on_virtual_clock
async def test_audio_runs_ahead_of_the_listener_but_not_far():
    async with talking(scripted(LONG_REPLY, token_s=0.001)) as client:
        client.ask()
        await anyio.sleep(5.2)
        assert len(client.audio()) / 24_000 == pytest.approx(5 + AHEAD_S, abs=1)
        await client.response()
        client.ask("Next.")  # a client that does not truncate has kept it all
        await client.response()
    assert client.asked == ["Hi!", LONG_REPLY, "Next."]
    assert not client.app.turns[0].interrupted


@on_virtual_clock
async def test_a_wait_for_the_llm_in_mid_reply_is_a_stall():
    async with talking(scripted("One two. ", 3.0, "Three.")) as client:
        client.ask()
        await anyio.sleep(6)
    assert client.app.turns[0].stall_ms == pytest.approx(2500, abs=200)


@on_virtual_clock
async def test_a_cancel_keeps_what_was_probably_heard_and_a_truncation_corrects_that():
    async with talking(scripted(LONG_REPLY)) as client:
        client.ask()
        item_id = (await client.until("response.output_audio.delta"))["item_id"]
        await anyio.sleep(1.2)
        client.send("response.cancel")
        client.ask("Again.")  # at once, as clients do
        cancelled = await client.response()
        await anyio.sleep(0.1)
        assert client.asked == ["Hi!", "Here is part a", "Again."]
        for end_ms, heard in [(600, "Here is"), (1800, "Here is part a of it.")]:
            client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=end_ms)
            client.send("conversation.item.retrieve", item_id=item_id)
            assert (await client.until("conversation.item.retrieved"))["item"]["content"][0]["transcript"] == heard
        client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=999_999)
        await client.until("conversation.item.truncated", audio_end_ms=999_999)
    assert (cancelled["status"], cancelled["status_details"]["reason"]) == ("cancelled", "client_cancelled")
    assert cancelled["output"][0]["status"] == "incomplete"
    assert not client.all("error")
    ended = client.all("response.done")[0]
    assert all(event.get("response_id") != cancelled["id"] for event in client.events[client.events.index(ended) :])


@on_virtual_clock
async def test_a_truncation_ends_a_reply_in_progress_and_holds_at_once():
    class Busy(ToneVoice):
        async def speak(self, phrases, speech):
            try:
                await super().speak(phrases, speech)
            finally:
                with anyio.CancelScope(shield=True):  # as an inference step is
                    await anyio.sleep(0.2)

    async with talking(scripted(LONG_REPLY), settings={"voice": Busy()}) as client:
        client.ask()
        item_id = (await client.until("response.output_audio.delta"))["item_id"]
        await anyio.sleep(2)
        client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=600)
        client.send("conversation.item.retrieve", item_id=item_id)
        assert (await client.response())["status"] == "cancelled"
        assert (await client.until("conversation.item.retrieved"))["item"]["content"][0]["transcript"] == "Here is"
        client.send("response.cancel")  # some clients send the two in this order
        await anyio.sleep(1)
    assert not client.all("error")
    assert client.app.turns[0].heard == "Here is"


@on_virtual_clock
async def test_an_overlong_truncation_keeps_no_word_that_was_never_sent():
    class Slow(ToneVoice):
        async def speak(self, phrases, speech):
            words = [word async for phrase in phrases for word in phrase.words]
            speech.place([WordTime(word, 0.3 * n, 0.3 * n + 0.3) for n, word in enumerate(words)])
            await speech.play(tone(0.7))
            await anyio.sleep(5)

    async with talking(settings={"voice": Slow()}) as client:
        client.ask()
        item_id = (await client.until("response.output_audio.delta"))["item_id"]
        client.send("response.cancel")
        client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=9000)
        client.ask("Next.")
        await anyio.sleep(1)
    assert client.asked == ["Hi!", "Here is", "Next."]


@on_virtual_clock
async def test_tools_that_the_llm_cannot_call_are_left_out_with_a_warning_and_no_error(caplog):
    async with talking(tools=[WEATHER], include=["item.input_audio_transcription.logprobs"]) as client:
        client.ask(tools=[WEATHER])
        assert (await client.response())["status"] == "completed"
    assert client.all("session.updated")[0]["session"]["tools"] == []
    assert not client.all("error")
    assert caplog.text.count("tools are ignored") == 1


@on_virtual_clock
async def test_calls_that_the_llm_gives_one_id_keep_their_own_results():
    async def llm(messages, tools=()):
        llm.requests.append(messages)
        yield ToolCall("call_0", "weather", "{}")

    llm.requests = []
    async with talking(llm, tools=[WEATHER]) as client:
        for result in ("Sun", "Rain", "Snow"):
            client.ask()
            [call] = (await client.response())["output"]
            item = {"type": "function_call_output", "call_id": call["call_id"], "output": result}
            client.send("conversation.item.create", item=item)
    assert client.asked == ["Hi!", None, "Sun", "Hi!", None, "Rain", "Hi!"]


@on_virtual_clock
async def test_items_go_where_the_client_puts_them():
    async with talking() as client:
        client.send("conversation.item.create", item=message("Third.", id="c"))
        client.send("conversation.item.create", item=message("First.", id="a"), previous_item_id="root")
        client.send("conversation.item.create", item=message("Second.", "assistant"), previous_item_id="a")
        client.send("conversation.item.create", item=message("Gone.", id="d"))
        client.send("conversation.item.delete", item_id="d")
        client.send("response.create")
        await client.response()
    assert client.asked == ["First.", "Second.", "Third."]
    assert [event["previous_item_id"] for event in client.all("conversation.item.added")][:4] == [None, None, "a", "c"]


@on_virtual_clock
async def test_each_call_reaches_the_llm_with_a_result_even_if_the_client_gave_none():
    async def llm(messages, tools=()):
        llm.requests.append(messages)
        yield "Let me look."
        if tools:
            yield ToolCall("one", "weather", '{"city": "Oslo"}')
            yield ToolCall("two", "weather", "")

    llm.requests = []
    async with talking(llm, tools=[WEATHER]) as client:
        client.ask()
        output = (await client.response())["output"]
        client.send(
            "conversation.item.create", item={"type": "function_call_output", "call_id": "two", "output": "Sun"}
        )
        client.send("response.create", response={"tool_choice": "none"})
        assert len((await client.response())["output"]) == 1
    assert [item.get("arguments") for item in output] == [None, '{"city": "Oslo"}', "{}"]
    assert [one["role"] for one in llm.requests[1]] == ["user", "assistant", "tool", "assistant", "tool"]
    assert client.asked == ["Hi!", "Let me look.", "No result has come yet.", None, "Sun"]


@pytest.mark.parametrize(
    ("llm", "voice", "cause"),
    [(scripted("Well, ", OSError("no route")), None, "no route"), (None, ToneVoice(fails_on="Here"), "out of breath")],
)
@on_virtual_clock
async def test_a_failing_backend_fails_the_response_and_not_the_session(llm, voice, cause):
    async with served(llm, voice) as app, connected(app) as client:
        for _ in range(2):
            client.ask()
            response = await client.response()
            assert response["status"] == "failed"
            assert cause in response["status_details"]["error"]["message"]


@on_virtual_clock
async def test_a_prompt_that_the_llm_rejects_is_left_out_of_later_requests():
    async def llm(messages):
        llm.requests.append(messages)
        if any("poison" in message["content"] for message in messages):
            raise OSError("400 Bad Request")
        yield "Fine."

    llm.requests, statuses = [], []
    async with talking(llm) as client:
        for prompt in ("One.", "poison", "Two."):
            client.ask(prompt)
            statuses.append((await client.response())["status"])
    assert statuses == ["completed", "failed", "completed"]
    assert client.asked == ["One.", "Fine.", "Two."]


@on_virtual_clock
async def test_a_reply_that_a_reporting_client_drops_before_its_first_sound_is_cancelled():
    async with talking(query="reports=1") as client:
        client.ask()
        await client.until("response.created")
        report(client, 0, done=True)
        assert (await client.response())["status"] == "cancelled"
        client.ask("Next.")
        await client.response()
    assert client.asked == ["Hi!", "Next."]


def report(client, played_ms, **fields):
    response_id = client.all("response.created")[-1]["response"]["id"]
    client.send("firstword.playback", response_id=response_id, played_ms=played_ms, **fields)


@on_virtual_clock
async def test_a_reporting_client_is_timed_at_its_speaker():
    async with served(scripted("It is $3 now."), ToneVoice(silence_s=0.05, vocoder=0.03)) as app:
        async with connected(app, "reports=1") as client:
            client.ask()
            await client.until("response.output_audio.delta")
            await anyio.sleep(0.2)
            report(client, 100, ttfaw_ms=450, playback_ms=25)
            early = (await client.until("firstword.turn", final=False))["turn"]
            await anyio.sleep(0.5)
            report(client, 1550, stalled_ms=40, done=True)
            turn = (await client.until("firstword.turn", final=True))["turn"]
        assert client.all("firstword.origin")[0]["audio_ms"] is None
    assert (turn["ttfaw_ms"], turn["stall_ms"], turn["estimated"], turn["heard"]) == (450, 40, False, "It is $3 now.")
    assert early["waits"] == pytest.approx(turn["waits"], abs=0.02)
    assert sum(turn["waits"].values()) == pytest.approx(450, abs=0.05)
    assert (turn["waits"]["playback"], turn["waits"]["llm_first_token"]) == (25, 200)
    assert turn["waits"]["network"] > 50
    words = [word for event in client.all("firstword.words") for word in event["words"]]
    assert "".join(word["text"] for word in words) == "It is $3 now."
    assert words[0] == {"text": "It", "start_ms": 50, "end_ms": 350}


@on_virtual_clock
async def test_what_a_reporting_client_heard_is_what_it_says_last():
    async with talking(scripted(LONG_REPLY), "reports=1") as client:
        client.ask()
        await anyio.sleep(3)
        client.send("response.cancel")
        await client.until("firstword.clear")
        report(client, 900, done=True)
        turn = (await client.until("firstword.turn", final=True))["turn"]
    assert (turn["heard"], turn["interrupted"]) == ("Here is part", True)


@pytest.mark.parametrize("ttfaw_ms", [-1, 1e7, "soon", 1e999])
@on_virtual_clock
async def test_an_impossible_report_stays_out_of_the_figures(ttfaw_ms):
    async with talking(query="reports=1") as client:
        client.ask()
        await client.response()
        report(client, 10, ttfaw_ms=ttfaw_ms)
        await client.until("error")
        report(client, 1e6, stalled_ms=1e6, done=True)
        turn = (await client.until("firstword.turn", final=True))["turn"]
    assert turn["estimated"]
    assert turn["ttfaw_ms"] < 400
    assert turn["stall_ms"] < 400


@on_virtual_clock
async def test_a_client_whose_player_is_stuck_is_sent_no_more_and_its_turn_ends():
    async with talking(scripted(LONG_REPLY), "reports=1") as client:
        client.ask()
        await client.until("response.output_audio.delta")
        report(client, 0)
        response = await client.response()
    assert "played nothing" in response["status_details"]["error"]["message"]
    assert len(client.audio()) / 24_000 < AHEAD_S + 2
