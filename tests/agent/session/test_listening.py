"""The whole loop, on a virtual clock."""

import asyncio
import time

import anyio
import numpy as np
import pytest

from firstword.agent import FirstwordError
from firstword.agent.hearing import SAMPLE_RATE, Frame, PushToTalk, silero
from firstword.agent.hearing.transcribers.contract import Transcript
from firstword.agent.hearing.words import FINISHED_S, LIKELY_S, REQUEST_S, UNFINISHED_S, UNSURE_S
from firstword.agent.session import listener
from firstword.pipeline.contracts import ToolCall
from tests.agent.hearing.fakes import COUGH, Talk, loudness, transcriber, user
from tests.fakes import RATE, WORD_S, ToneVoice, on_virtual_clock, scripted

LONG = "One two three four five six seven eight nine ten."
CHUNK_MS = 33


@pytest.fixture(autouse=True)
def _without_silero(monkeypatch):
    monkeypatch.setattr(silero, "speech_probability", lambda: loudness)


def sounding_s(sink):
    return np.count_nonzero(sink.audio) / RATE


@pytest.mark.parametrize(
    ("said", "patience_s"),
    [("open the door", UNSURE_S), ("open it and", UNFINISHED_S), ("yes", UNSURE_S), ("stop", FINISHED_S)],
)
@on_virtual_clock
async def test_the_words_choose_how_much_silence_ends_the_turn(said, patience_s):
    talk = await Talk(scripted("Done.", first_s=0, token_s=0)).hear(user(0.5, said))
    [turn] = talk.turns
    assert (turn.prompt, turn.heard) == (f"{said}.", "Done.")  # with its first word whole
    assert 0 <= turn.ttfaw_ms - patience_s * 1000 <= CHUNK_MS + 16
    assert talk.said == [f"{said}.", "Done."]


@pytest.mark.parametrize(
    ("sounds_ended", "sentence_ends", "message_ends", "patience_s"),
    [
        (0.9, 0.5, 0.9, REQUEST_S),
        (0.9, 0.9, 0.01, LIKELY_S),  # it leads up to something
        (0.1, 0.9, 0.9, LIKELY_S),  # it may have been misheard
        (0.9, 0.01, 0.9, UNSURE_S),
        (None, 0.9, 0.9, REQUEST_S),  # a transcriber that gives plain text
        (None, 0.25, 0.9, LIKELY_S),
    ],
)
@on_virtual_clock
async def test_the_llm_and_the_sound_together_shorten_the_wait(sounds_ended, sentence_ends, message_ends, patience_s):
    async def chance_of_ending(messages):
        chances = {"book a table near home": sentence_ends, "book a table near home.": message_ends}
        return chances.get(messages[-1]["content"], 0.01)

    async def transcribe(samples):
        text = await transcriber()(samples)
        return Transcript(text, sounds_ended) if sounds_ended else text

    llm = scripted("Done.", first_s=0, token_s=0)
    llm.chance_of_ending = chance_of_ending
    [turn] = (await Talk(llm, transcriber=transcribe).hear(user("book a table", 0.7, "near home"))).turns
    assert 0 <= turn.ttfaw_ms - patience_s * 1000 <= CHUNK_MS + 16


@on_virtual_clock
async def test_the_clock_starts_at_the_last_sample_of_speech():
    started = anyio.current_time()
    talk = await Talk().hear(user(0.513, "open the door", 3))
    ended = started + 0.513 + 0.75
    assert (talk.sink.position().onset.heard_at - ended) * 1000 == pytest.approx(talk.turns[0].ttfaw_ms, abs=16)


@on_virtual_clock
async def test_work_behind_the_hold_is_not_counted():
    [turn] = (await Talk().hear(user("open the door"))).turns
    assert list(turn.waits)[:3] == ["endpoint", "transcribe", "llm_first_token"]
    assert turn.waits["endpoint"] == pytest.approx(turn.ttfaw_ms, abs=0.1)


@on_virtual_clock
async def test_work_that_outlasts_the_hold_is_what_delayed_the_sound():
    talk = Talk(scripted(LONG, first_s=0.4), transcriber=transcriber(0.3), voice=ToneVoice(vocoder=0.05))
    [turn] = (await talk.hear(user("open the door"))).turns
    assert 100 <= turn.waits["endpoint"] <= 100 + CHUNK_MS + 16
    assert [turn.waits[name] for name in ("transcribe", "llm_first_token", "vocoder", "other")] == [300, 400, 50, 0]
    assert sum(turn.waits.values()) == pytest.approx(turn.ttfaw_ms, abs=0.1)


@on_virtual_clock
async def test_without_speculation_the_llm_is_asked_once_and_only_after_the_turn():
    talk = await Talk(speculate=False, end_of_turn_ms=800).hear(user("open", 0.6, "the door"))
    [turn] = talk.turns
    assert len(talk.llm.requests) == 1
    assert 800 <= turn.waits["endpoint"] <= 800 + CHUNK_MS + 16
    assert (turn.waits["transcribe"], turn.waits["llm_first_token"], turn.waits["other"]) == (0, 200, 0)


@pytest.mark.parametrize("pause_s", [0.15, 0.3, 0.5, 0.7])
@on_virtual_clock
async def test_a_dropped_guess_leaves_no_trace(tmp_path, pause_s):
    talk = await Talk(trace=tmp_path / "trace.jsonl").hear(user("book a table", pause_s, "near home"))
    assert talk.prompts == ["book a table near home."]
    assert talk.said == ["book a table near home.", "Here is your answer."]
    assert "".join(talk.text) == "Here is your answer."
    assert len(talk.sink.audio) == 4 * WORD_S * RATE
    assert (tmp_path / "trace.jsonl").read_text().count("book a table") == 1


@on_virtual_clock
async def test_going_on_before_a_slow_reply_is_heard_gets_one_answer():
    talk = await Talk(scripted("Done.", first_s=2)).hear(user("book a table", 1.5, "near home"))
    assert talk.prompts == ["book a table near home."]


@on_virtual_clock
async def test_a_guess_that_fails_is_not_reported_unless_it_is_confirmed():
    talk = await Talk(scripted(RuntimeError("down"), first_s=0)).hear(user("book a table", 0.6, "near home"))
    assert [(turn.prompt, turn.error) for turn in talk.turns] == [
        ("book a table near home.", "the LLM failed: RuntimeError: down")
    ]


@pytest.mark.parametrize("script", [(3,), (1, COUGH, 1)])
@on_virtual_clock
async def test_silence_and_noise_make_no_request(script):
    talk = await Talk().hear(user(*script))
    assert talk.turns == talk.llm.requests == []


@on_virtual_clock
async def test_words_over_a_reply_end_it_and_history_keeps_what_was_heard():
    talk = await Talk(scripted(LONG)).hear(user("count", UNSURE_S + 3 * WORD_S, "stop"))
    first, second = talk.turns
    assert (first.heard, first.interrupted, second.interrupted) == ("One two three", True, False)
    assert talk.llm.requests[-1] == [
        {"role": "user", "content": "count."},
        {"role": "assistant", "content": "One two three"},
        {"role": "user", "content": "stop."},
    ]
    assert sounding_s(talk.sink) == pytest.approx(13 * WORD_S, abs=0.1)


@pytest.mark.parametrize("aside", [COUGH, "Mm-hmm", "uh-huh yeah"])
@on_virtual_clock
async def test_an_aside_pauses_the_reply_and_then_it_goes_on(aside):
    talk = await Talk(scripted(LONG)).hear(user("count", 1.7, aside))
    [turn] = talk.turns
    assert (turn.heard, turn.interrupted, turn.stall_ms) == (LONG, False, 0)
    assert len(talk.sink.audio) / RATE > 10 * WORD_S + 0.3
    assert sounding_s(talk.sink) == pytest.approx(10 * WORD_S, abs=0.01)


@on_virtual_clock
async def test_an_aside_is_a_turn_while_the_agent_is_silent():
    assert (await Talk().hear(user("yeah"))).prompts == ["yeah."]


@on_virtual_clock
async def test_half_duplex_does_not_listen_while_it_speaks():
    talk = await Talk(scripted(LONG), half_duplex=True).hear(user("count", 1.5, "stop", 4, "again"))
    assert [(turn.prompt, turn.heard) for turn in talk.turns] == [("count.", LONG), ("again.", LONG)]


@on_virtual_clock
async def test_push_to_talk_hears_only_what_is_said_while_it_is_pressed():
    button = PushToTalk(user("ignored", 0.5, "count", 2, "and", 1.5, "yeah", 0.5))

    async def press():
        for seconds in (0.3, 3.0, 1.3, 0.5):
            await anyio.sleep(seconds)
            button.pressed = not button.pressed

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(press)
        talk = await Talk(scripted(LONG)).hear(button)
    assert [(turn.prompt, turn.interrupted) for turn in talk.turns] == [("count and.", True), ("yeah.", False)]
    assert talk.turns[0].ttfaw_ms < 450


@on_virtual_clock
async def test_a_turn_is_closed_when_the_frames_stop_in_the_middle_of_it():
    async def stalling():
        async for frame in user("open the door"):
            yield frame
        await anyio.sleep(10)
        async for frame in user("thanks"):
            yield frame

    talk = await Talk().hear(stalling())
    assert talk.prompts == ["open the door.", "thanks."]
    assert talk.turns[0].ttfaw_ms < 1500


@on_virtual_clock
async def test_a_source_that_fails_ends_the_conversation_with_its_own_error():
    async def unplugged():
        async for frame in user("count", 1.5):
            yield frame
        raise FirstwordError("unplugged")

    talk = Talk(scripted(LONG))
    with pytest.raises(FirstwordError, match="unplugged"):
        await talk.hear(unplugged())
    assert talk.turns[0].interrupted


@on_virtual_clock
async def test_long_speech_is_answered_whole_and_its_start_is_not_transcribed_again_and_again():
    lengths, working = [], transcriber()

    async def transcribe(samples):
        lengths.append(len(samples) / SAMPLE_RATE)
        return await working(samples)

    script = [step for _ in range(9) for step in ("one two three four " * 5, 0.4)]
    talk = await Talk(transcriber=transcribe).hear(user(*script))
    assert talk.prompts == [("one two three four " * 45).strip() + "."]
    assert max(lengths) < 30


@on_virtual_clock
async def test_speech_past_the_limit_is_answered_after_a_notice_and_the_next_turn_works(monkeypatch):
    monkeypatch.setattr(listener, "LONGEST_SPEECH_S", 5)
    voice = ToneVoice()
    talk = await Talk(voice=voice).hear(user("one two " * 14, 12, "hello"))
    assert voice.said.startswith("That was longer than I can take in at once")
    assert [(turn.heard, turn.error) for turn in talk.turns] == [("Here is your answer.", None)] * 2
    assert talk.said[0].startswith("one two " * 9)
    assert talk.said[-2] == "hello."


def flaky(*faults):
    """Each call meets the next fault: an exception, a result, "hang", or "fine"."""
    working, faults = transcriber(), list(faults)

    async def transcribe(samples):
        fault = faults.pop(0) if faults else "fine"
        if isinstance(fault, BaseException):
            raise fault
        return await working(samples) if fault == "fine" else await anyio.sleep_forever() if fault == "hang" else fault

    return transcribe


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([RuntimeError("deaf")] * 2, "failed: RuntimeError: deaf"),
        ([SystemExit(3)] * 2, "failed: SystemExit: 3"),
        ([asyncio.CancelledError()] * 2, "failed: CancelledError"),
        ([None] * 2, "returned NoneType"),
        (["hang"], "for 2 s"),
    ],
)
@on_virtual_clock
async def test_a_transcriber_that_keeps_failing_or_hangs_spoils_one_turn(faults, message):
    failed, answered = (await Talk(transcriber=flaky(*faults), timeout_s=2).hear(user("hello", 3, "hello"))).turns
    assert message in failed.error
    assert (answered.prompt, answered.error) == ("hello.", None)


@pytest.mark.parametrize(
    ("faults", "prompt"),
    [
        ([OSError()], "book a table near home."),
        ([OSError()] * 2, "book a table near home."),
        ([""], "book a table near home."),
        (["fine", OSError()], "book a table near home."),
        (["fine", OSError(), OSError()], "book a table."),
        (["fine", ""], "book a table."),
    ],
)
@on_virtual_clock
async def test_words_already_heard_outlive_a_transcription_that_fails(faults, prompt):
    talk = await Talk(transcriber=flaky(*faults)).hear(user("book a table", 0.6, "near home"))
    assert [(turn.prompt, turn.error) for turn in talk.turns] == [(prompt, None)]


@pytest.mark.parametrize("judgement", [None, float("nan"), "hang", RuntimeError("no")])
@on_virtual_clock
async def test_an_llm_that_cannot_judge_an_ending_changes_nothing(judgement):
    async def chance_of_ending(messages):
        if isinstance(judgement, Exception):
            raise judgement
        return await anyio.sleep_forever() if judgement == "hang" else judgement

    llm = scripted("Done.")
    llm.chance_of_ending = chance_of_ending
    [turn] = (await Talk(llm).hear(user("open the door"))).turns
    assert turn.ttfaw_ms == pytest.approx(UNSURE_S * 1000, abs=50)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (lambda now: Frame(np.zeros(256, np.int16), now), "int16"),
        (lambda now: Frame(np.full(256, 3000, np.float32), now), "between -1 and 1"),
        (lambda now: Frame(np.zeros((256, 2), np.float32), now), "one channel"),
        (lambda now: Frame(np.zeros(256, np.float32), time.time()), "another clock"),
        (lambda now: b"pcm", "gave bytes"),
    ],
)
@on_virtual_clock
async def test_a_wrong_frame_gets_an_error_that_says_so(frame, message):
    async def source():
        yield frame(anyio.current_time())

    with pytest.raises(FirstwordError, match=message):
        await Talk().hear(source())


@on_virtual_clock
async def test_a_source_that_leaves_out_its_silence_has_the_same_turns():
    async def sparse():
        count = 0
        async for frame in user("open the door", 2, "stop", 2):
            if frame.samples.any() or not (count := count + 1) % 10:
                yield frame

    talk = await Talk(scripted("Done.")).hear(sparse())
    assert talk.prompts == ["open the door.", "stop."]
    assert talk.turns[0].ttfaw_ms < 1000


@on_virtual_clock
async def test_half_duplex_does_not_listen_to_a_greeting_either():
    talk = await Talk(greeting=LONG, half_duplex=True).hear(user(1, "stop", 3, "again"))
    assert talk.said == [LONG, "again.", "Here is your answer."]


@on_virtual_clock
async def test_a_streaming_transcriber_is_fed_what_it_is_then_asked_about():
    class Streaming:
        def begin(self):
            self.fed = []

        def feed(self, samples):
            self.fed.append(samples)

        async def __call__(self, samples):
            return "same" if np.array_equal(np.concatenate(self.fed), samples) else "different"

    assert (await Talk(transcriber=Streaming()).hear(user(1, "one", 0.4, "two", 4, "three"))).prompts == ["same"] * 2


@on_virtual_clock
async def test_captions_keep_step_with_the_sound():
    talk = await Talk(scripted(LONG)).hear(user("count"))
    began = talk.sink.position().onset.heard_at
    assert {status.activity for _, status in talk.statuses} >= {"hearing", "speaking", "listening"}
    for at, status in talk.statuses:
        if status.activity == "speaking":
            assert len(status.heard.split()) == pytest.approx((at - began) / WORD_S, abs=0.51)
        else:
            assert status.heard == ""


@on_virtual_clock
async def test_no_tool_runs_on_a_guess():
    booked = []

    async def book(what: str):
        booked.append(what)
        await anyio.sleep(0.5)

    async def llm(messages, tools):
        last = messages[-1]
        yield "Booked." if last["role"] == "tool" else ToolCall("1", "book", f'{{"what": "{last["content"]}"}}')

    [turn] = (await Talk(llm, tools=[book]).hear(user("a table", 0.6, "near home"))).turns
    assert booked == ["a table near home."]
    assert (turn.waits["tool"], turn.waits["other"]) == (500, 0)
    assert turn.waits["endpoint"] >= UNSURE_S * 1000


@on_virtual_clock
async def test_a_turn_that_has_run_a_tool_is_kept_when_the_user_goes_on():
    async def book():
        await anyio.sleep(1)
        return "booked"

    async def llm(messages, tools):
        yield ToolCall("1", "book", "{}") if len(messages) == 1 else "Fine."

    talk = await Talk(llm, tools=[book]).hear(user("a table", 1, "stop"))
    assert talk.said == ["a table.", None, "booked", "stop.", "Fine.", "Fine."]  # the last tells of the result
