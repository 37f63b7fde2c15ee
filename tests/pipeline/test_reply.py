"""The task graph, on a virtual clock."""

import anyio
import numpy as np
import pytest

from firstword.agent import Agent, FirstwordError
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.trace import stage
from tests.fakes import RATE, WORD_S, Recorder, ToneVoice, on_virtual_clock, scripted, tone

TEXT = "The museum opens at nine in the morning. Tickets are cheaper online. The cafe has the best view in town."


async def answer(llm, voice=None, sink=None, **settings):
    async with Agent(llm, voice or ToneVoice(), sink=sink or Recorder(), **settings) as agent:
        return await agent.reply("Hi")


async def interrupted_at(agent, seconds):
    async def interrupt():
        await anyio.sleep(seconds)
        agent.interrupt()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(interrupt)
        return await agent.reply("Hi")


@on_virtual_clock
async def test_the_first_words_play_while_the_llm_is_still_writing():
    voice, sink = ToneVoice(), Recorder()
    turn = await answer(scripted(TEXT), voice, sink)
    assert turn.ttfaw_ms == pytest.approx(220)
    assert turn.tokens[-1][0] > 600
    assert turn.reply == turn.heard == voice.said == TEXT
    assert (turn.stall_ms, turn.interrupted, turn.error, turn.cold) == (0, False, None, False)
    assert len(sink.audio) == len(TEXT.split()) * WORD_S * RATE


@pytest.mark.parametrize(("chunking", "ttfaw_ms"), [("early", 220), ("sentence", 380), ("whole", 660)])
@on_virtual_clock
async def test_chunking_chooses_what_the_voice_waits_for(chunking, ttfaw_ms):
    turn = await answer(scripted(TEXT), chunking=chunking)
    assert turn.ttfaw_ms == pytest.approx(ttfaw_ms)
    assert turn.heard == TEXT


@pytest.mark.parametrize(("chunking", "stream_audio", "vocoder_ms"), [("whole", False, 300), ("sentence", False, 100)])
@on_virtual_clock
async def test_unstreamed_audio_waits_for_all_that_the_voice_was_given(chunking, stream_audio, vocoder_ms):
    turn = await answer(scripted(TEXT), ToneVoice(vocoder=0.1), chunking=chunking, stream_audio=stream_audio)
    assert turn.waits["vocoder"] == pytest.approx(vocoder_ms)


WAITS = ["llm_first_token", "chunk", "phonemize", "acoustic", "vocoder", "leading_silence", "playback"]


async def waits_with(delays):
    voice = ToneVoice(silence_s=delays["leading_silence"], **{name: delays[name] for name in WAITS[2:5]})
    llm = scripted("The", delays["chunk"], " museum is open.", first_s=delays["llm_first_token"], token_s=0)
    turn = await answer(llm, voice, Recorder(delay_s=delays["playback"]), chunking="sentence")
    assert sum(turn.waits.values()) == pytest.approx(turn.ttfaw_ms, abs=0.1)
    return turn.waits


@pytest.mark.parametrize("planted", WAITS)
@on_virtual_clock
async def test_a_planted_delay_shows_in_its_own_wait_and_no_other(planted):
    usual = dict.fromkeys(WAITS, 0.01)
    waits = await waits_with(usual | {planted: 0.09})
    assert list(waits) == [*WAITS, "other"]
    assert waits == pytest.approx(dict.fromkeys(WAITS, 10) | {planted: 90, "other": 0}, abs=0.2)


@on_virtual_clock
async def test_time_that_no_stage_claims_is_other():
    class Dawdling(ToneVoice):
        async def speak(self, phrases, speech):
            async for _ in phrases:
                await anyio.sleep(0.07)
                await speech.play(tone(1))

    assert (await answer(scripted("Hello."), Dawdling())).waits["other"] == pytest.approx(70)


@on_virtual_clock
async def test_a_backend_can_name_its_own_wait_and_connecting_makes_a_turn_cold():
    async def llm(messages):
        with stage("connect"):
            await anyio.sleep(0.03)
        with stage("retrieval"):
            await anyio.sleep(0.5)
        await anyio.sleep(0.1)
        yield "Hello."

    turn = await answer(llm)
    assert [turn.waits[name] for name in ("connect", "retrieval", "llm_first_token")] == pytest.approx([30, 500, 100])
    assert turn.cold


@on_virtual_clock
async def test_silence_at_the_start_is_timed_apart_from_the_first_byte():
    turn = await answer(scripted(TEXT), ToneVoice(silence_s=0.15))
    assert (turn.first_byte_ms, turn.ttfaw_ms) == pytest.approx((220, 370))
    assert turn.waits["leading_silence"] == pytest.approx(150)


@pytest.mark.parametrize("steps", [(), ("...",), ("🎉 ---",), (ToolCall("1", "look", "{}"),), ("<think>Hm.</think>",)])
@on_virtual_clock
async def test_a_reply_with_nothing_to_say_ends_without_the_voice(steps):
    voice = ToneVoice()
    turn = await answer(scripted(*steps), voice)
    assert voice.phrases == []
    assert (turn.ttfaw_ms, turn.first_byte_ms, turn.waits, turn.heard, turn.error) == (None, None, {}, "", None)


@on_virtual_clock
async def test_reasoning_is_not_spoken_and_is_not_the_first_token():
    voice = ToneVoice()
    turn = await answer(scripted("<think>They want a city.", 1, "</think> It is Lisbon.", token_s=0), voice)
    assert voice.said == turn.heard == turn.reply == "It is Lisbon."
    assert (turn.waits["llm_first_token"], turn.waits["reasoning"]) == pytest.approx((200, 1000))


@on_virtual_clock
async def test_text_before_a_tool_call_is_spoken_at_once():
    turn = await answer(scripted("Let me look", ToolCall("1", "look", "{}"), 5), chunking="sentence")
    assert turn.ttfaw_ms == pytest.approx(260)


@pytest.mark.parametrize(
    ("sentence", "within_s"), [("It is open.", 0.4), ("Is it open?", 0.4), ("It opened in 1967.", 3)]
)
@on_virtual_clock
async def test_a_finished_sentence_does_not_wait_for_the_next(sentence, within_s):
    voice = ToneVoice("sentences")
    turn = await answer(scripted(sentence, 10, " Come early.", first_s=0, token_s=0), voice)
    assert turn.ttfaw_ms <= within_s * 1000
    assert [phrase.final for phrase in voice.phrases] == [True, True]


@pytest.mark.parametrize(("before", "pause_s", "after"), [("$3", 10, ".50"), ("$3.", 2, "50"), ("$", 10, "3.50")])
@on_virtual_clock
async def test_a_number_that_is_still_arriving_is_not_cut(before, pause_s, after):
    voice = ToneVoice()
    turn = await answer(scripted(f"It costs {before}", pause_s, f"{after} a day."), voice)
    assert voice.said == "It costs three dollars and fifty cents a day."
    assert turn.heard == "It costs $3.50 a day."


@pytest.mark.parametrize(
    ("fault", "message"),
    [(ConnectionError("reset"), "the LLM failed: ConnectionError: reset"), (1e6, "nothing for 20 s")],
)
@on_virtual_clock
async def test_a_stream_that_breaks_or_stalls_is_reported_and_the_next_turn_works(fault, message):
    broken, sound = scripted("Your flight leaves at noon. Please", fault), scripted("Hello.")
    voice = ToneVoice()
    async with Agent(lambda m: (sound if broken.requests else broken)(m), voice, sink=Recorder()) as agent:
        began = anyio.current_time()
        first = await agent.reply("When?")
        assert anyio.current_time() - began < 22
        second = await agent.reply("Hi")
    assert message in first.error
    assert not first.interrupted
    assert voice.said == "Your flight leaves at noon. Please Hello."
    assert (second.error, second.heard) == (None, "Hello.")


@pytest.mark.parametrize(("llm", "message"), [(lambda m: "Hi", "returned str"), (scripted({"a": 1}), "yielded dict")])
@on_virtual_clock
async def test_an_llm_of_the_wrong_shape_is_told_so(llm, message):
    assert message in (await answer(llm)).error


@on_virtual_clock
async def test_an_llm_may_hold_a_cancel_scope_across_its_yields():
    async def llm(messages):
        with anyio.fail_after(5):
            yield "Hello "
            yield "there."

    turn = await answer(llm)
    assert (turn.heard, turn.error) == ("Hello there.", None)


@pytest.mark.parametrize(
    ("word", "heard"),
    [
        ("cheaper", "The museum opens at nine in the morning. The cafe has the best view in town."),
        ("view", "The museum opens at nine in the morning. Tickets are cheaper online."),
        ("museum", "Tickets are cheaper online. The cafe has the best view in town."),
    ],
)
@on_virtual_clock
async def test_a_sentence_that_fails_is_reported_and_left_out_of_what_was_heard(word, heard):
    turn = await answer(scripted(TEXT), ToneVoice("sentences", fails_on=word))
    assert turn.error == "the voice failed: RuntimeError: out of breath"
    assert (turn.reply, turn.heard) == (TEXT, heard)


@on_virtual_clock
async def test_a_failure_in_an_open_sentence_drops_the_rest_of_it():
    voice = ToneVoice(fails_on="museum")
    turn = await answer(scripted(TEXT, token_s=0.1), voice)
    assert turn.heard == voice.said
    assert turn.heard.endswith("Tickets are cheaper online. The cafe has the best view in town.")
    assert "morning" not in turn.heard


@pytest.mark.parametrize(("voice", "message"), [(ToneVoice(fails_on="e"), "breath"), (ToneVoice(tts=1e6), "no audio")])
@on_virtual_clock
async def test_a_broken_voice_ends_the_turn_even_if_the_llm_never_does(voice, message):
    async def endless(messages):
        while True:
            yield "The end is near. "
            await anyio.sleep(0.1)

    turn = await answer(endless, voice)
    assert message in turn.error
    assert (turn.heard, turn.ttfaw_ms) == ("", None)


@on_virtual_clock
async def test_a_sink_that_fails_ends_the_turn_with_its_message():
    class Unplugged(Recorder):
        async def write(self, samples):
            raise FirstwordError("the device stopped")

    turn = await answer(scripted(TEXT), sink=Unplugged())
    assert (turn.error, turn.heard, turn.interrupted) == ("the device stopped", "", False)


@on_virtual_clock
async def test_a_voice_that_falls_behind_stalls_and_repeats_nothing():
    sink = Recorder()
    turn = await answer(scripted("One two. Three four.", token_s=0), ToneVoice("sentences", tts=1.0), sink)
    assert turn.stall_ms == pytest.approx(400, abs=1)
    assert len(sink.audio) / RATE == pytest.approx(4 * WORD_S + 0.4, abs=0.001)
    assert not sink.audio[round(0.61 * RATE) : round(0.99 * RATE)].any()


@on_virtual_clock
async def test_a_reply_ends_only_when_its_last_sample_has_played():
    began = anyio.current_time()
    await answer(scripted("One two three."))
    assert anyio.current_time() - began == pytest.approx(0.22 + 3 * WORD_S, abs=0.002)


@on_virtual_clock
async def test_without_a_listener_the_rest_of_the_playing_time_is_skipped():
    began, sink = anyio.current_time(), Recorder(real_time=False)
    turn = await answer(scripted(TEXT), sink=sink)
    assert anyio.current_time() - began < 0.7
    assert turn.heard == TEXT
    assert len(sink.audio) == len(TEXT.split()) * WORD_S * RATE


@pytest.mark.parametrize(("after_s", "words"), [(0.1, 0), (0.2, 1), (1.0, 3), (1.1, 4), (2.9, 10)])
@on_virtual_clock
async def test_an_interruption_fades_out_and_history_keeps_the_words_heard(after_s, words):
    sink = Recorder()
    async with Agent(scripted(TEXT), ToneVoice(), sink=sink, system="") as agent:
        turn = await interrupted_at(agent, 0.22 + after_s)
    heard = " ".join(TEXT.split()[:words])
    assert (turn.interrupted, turn.heard, turn.error) == (True, heard, None)
    assert [message["content"] for message in agent.history] == ["Hi", heard][: 1 + bool(heard)]
    assert len(sink.audio) / RATE == pytest.approx(after_s + 0.008, abs=0.001)
    assert np.abs(sink.audio[-4:]).max() < 0.02


@on_virtual_clock
async def test_what_was_heard_is_the_written_text():
    async with Agent(scripted("It is **$3.50** a page today."), ToneVoice(), sink=Recorder()) as agent:
        assert (await interrupted_at(agent, 0.22 + 7.2 * WORD_S)).heard == "It is **$3.50**"
        assert (await interrupted_at(agent, 0.22 + 3.2 * WORD_S)).heard == "It is"


@on_virtual_clock
async def test_an_interruption_closes_the_llm_and_leaves_no_task():
    closed = []

    async def llm(messages):
        try:
            yield "One two three four five"
            await anyio.sleep_forever()
        finally:
            closed.append(True)

    async with Agent(llm, ToneVoice(), sink=Recorder()) as agent:
        before = len(anyio.get_running_tasks())
        await interrupted_at(agent, 0.5)
        assert closed == [True]
        assert len(anyio.get_running_tasks()) == before


@on_virtual_clock
async def test_audio_that_arrives_after_an_interruption_never_plays():
    class Stubborn(ToneVoice):
        async def speak(self, phrases, speech):
            async for _ in phrases:
                with anyio.CancelScope(shield=True):
                    await anyio.sleep(0.5)
                    await speech.play(tone(1))

    sink = Recorder()
    async with Agent(scripted("Hello."), Stubborn(), sink=sink) as agent:
        first = await interrupted_at(agent, 0.4)
        assert (first.ttfaw_ms, first.heard, len(sink.audio)) == (None, "", 0)
        await agent.reply("Again")
    assert len(sink.audio) == RATE


@on_virtual_clock
async def test_a_cancel_from_outside_still_fades_out_and_writes_history():
    async with Agent(scripted(TEXT), ToneVoice(), sink=Recorder()) as agent:
        with anyio.move_on_after(0.22 + 2.1 * WORD_S):
            await agent.reply("Hi")
        assert agent.history[-1] == {"role": "assistant", "content": "The museum"}


@on_virtual_clock
async def test_a_fast_llm_is_held_back_by_the_listener():
    written = 0

    async def endless(messages):
        nonlocal written
        while True:
            written += 1
            yield "On and on. "

    async with Agent(endless, ToneVoice(), sink=Recorder()) as agent:
        await interrupted_at(agent, 5)
    assert written < 2500


@on_virtual_clock
async def test_text_without_punctuation_is_split_between_words_and_none_is_lost():
    voice, text = ToneVoice(longest_phrase=60), " ".join(["round", "and", "about"] * 40)
    turn = await answer(scripted(text), voice)
    assert voice.said == turn.heard == text
    sentences = "".join(phrase.text + ("|" if phrase.final else " ") for phrase in voice.phrases).split("|")
    assert max(map(len, sentences)) <= 60 + len(" round")


@on_virtual_clock
async def test_at_ten_tokens_a_second_it_starts_later_and_does_not_stall():
    voice = ToneVoice(acoustic=0.02)
    turn = await answer(scripted("A cat is on it and so am I. " + TEXT, token_s=0.1), voice)
    assert voice.phrases[0].text.startswith("A cat is")
    assert turn.stall_ms == 0


@on_virtual_clock
async def test_an_llm_slower_than_speech_pauses_only_at_clauses_and_the_pauses_are_stalls():
    voice = ToneVoice()
    text = "If it is dry, we can walk to the lake, and then we can eat. That is all."
    turn = await answer(scripted(text, token_s=0.5), voice)
    assert [phrase.words[-1].text for phrase in voice.phrases] == ["dry,", "lake,", "eat.", "all."]
    assert turn.stall_ms > 1000


@on_virtual_clock
async def test_an_llm_that_writes_in_bursts_teaches_the_next_turn_to_start_later():
    llm = scripted("A cat", 0.5, " sat on the mat today.", token_s=0.001)
    async with Agent(llm, ToneVoice(), sink=Recorder()) as agent:
        stalls = [(await agent.reply("Hi")).stall_ms for _ in range(3)]
    assert stalls[0] > 0
    assert stalls[1:] == [0, 0]


@pytest.mark.parametrize("text", ["Sure! It is open.", "Sure!! **Yes** it is.", "Really? yes it is."])
@on_virtual_clock
async def test_an_opening_exclamation_does_not_wait_for_the_next_word(text):
    voice = ToneVoice()
    turn = await answer(scripted(text), voice)
    assert turn.ttfaw_ms == pytest.approx(220)
    assert (turn.heard, len(voice.said.split())) == (text, 4)


@on_virtual_clock
async def test_a_stall_that_an_interruption_ends_is_counted():
    async with Agent(scripted("One two. Three", 9), ToneVoice("sentences"), sink=Recorder()) as agent:
        turn = await interrupted_at(agent, 0.26 + 2 * WORD_S + 1.5)
    assert turn.stall_ms == pytest.approx(1500, abs=1)


@on_virtual_clock
async def test_a_cancel_silences_the_reply_before_a_slow_backend_has_unwound():
    async def llm(messages):
        try:
            yield TEXT
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.9)

    async with Agent(llm, ToneVoice(), sink=Recorder()) as agent:
        with anyio.move_on_after(2.1 * WORD_S):
            await agent.reply("Hi")
        assert agent.history[-1]["content"] == "The museum"


@on_virtual_clock
async def test_a_voice_that_stops_early_is_reported_and_the_rest_is_not_heard():
    class Quitter(ToneVoice):
        async def speak(self, phrases, speech):
            async def first():
                yield await anext(phrases)

            if not self.phrases:
                await super().speak(first(), speech)

    turn = await answer(scripted(TEXT), Quitter("sentences"))
    assert "stopped before the end" in turn.error
    assert turn.heard == "The museum opens at nine in the morning."


@on_virtual_clock
async def test_a_fault_in_showing_the_text_is_not_blamed_on_the_llm():
    turn = await answer(scripted(TEXT), on_text={}.__getitem__)
    assert turn.error.startswith("showing the text failed: KeyError")
    assert turn.heard == TEXT
