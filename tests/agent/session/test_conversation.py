"""One suite of conversations, held over every transport."""

import asyncio

import anyio
import pytest

from firstword.agent import Agent, Session, tool
from firstword.agent.session import Idle, KeyPressed, TakenBack, TurnEnded, UserTranscript
from firstword.agent.testing import ScriptedLLM, calls, virtual_clock

LONG = " ".join(f"This is part {letter} of it." for letter in "abcdefgh")


def said(caller):
    return [message["content"] for message in caller.session.history]


def agent(**options):
    return Agent(**{"system": ""} | options)


@virtual_clock
async def test_a_greeting_then_spoken_and_typed_turns_share_one_history(calling):
    llm = ScriptedLLM("At nine.", "At five.")
    async with calling(agent(greeting="Good evening.", system="Be brief."), llm) as caller:
        await caller.says("when do you open")
        await caller.types("And close?")
    assert caller.heard == ["Good evening.", "At nine.", "At five."]
    assert [each["content"] for each in llm.requests[1]] == ["Be brief.", *said(caller)[:-1]]
    assert said(caller) == ["Good evening.", "when do you open", "At nine.", "And close?", "At five."]
    assert all(sum(turn.waits.values()) == pytest.approx(turn.ttfaw_ms, abs=0.1) for turn in caller.turns)
    assert caller.turns[1].usage.keys() == {
        "input_tokens",
        "output_tokens",
        "characters",
        "input_audio_s",
        "output_audio_s",
    }
    assert (caller.turns[1].usage["characters"], caller.turns[1].usage["output_audio_s"]) == (8, 0.6)


@virtual_clock
async def test_a_greeting_can_be_talked_over_and_history_keeps_what_was_heard(calling):
    async with calling(agent(greeting=LONG), ScriptedLLM("Yes?"), wait=False) as caller:
        await caller.interrupts("hello there", after_s=1.2)
    assert said(caller) == ["This is part a", "hello there", "Yes?"]


@virtual_clock
async def test_a_notice_cannot_be_talked_over_and_what_was_said_is_answered_after_it(calling):
    async with calling(agent(), ScriptedLLM("Yes?")) as caller:
        caller.session.say(LONG, interruptible=False)
        await caller.interrupts("hello there")
    assert caller.heard == [LONG, "Yes?"]
    assert caller.line.speaker.sounded_s == pytest.approx(49 * 0.3, abs=0.2)


@virtual_clock
async def test_a_notice_from_on_session_is_given_before_anything_is_answered(calling):
    async def on_session(session):
        session.say("This call is recorded.", interruptible=False)

    async with calling(agent(greeting=LONG, on_session=on_session), ScriptedLLM("Yes?"), wait=False) as caller:
        await caller.says("hello there")
    assert (caller.heard[0], "Yes?" in caller.heard) == ("This call is recorded.", True)


@virtual_clock
async def test_a_text_waits_until_the_user_has_been_answered(calling):
    async with calling(agent(), ScriptedLLM("Yes?")) as caller:
        await caller.says("hello there", wait=False)
        caller.session.say("By the way.", remember=True)
        await caller.listens()
    assert said(caller) == ["hello there", "Yes?", "By the way."]


@pytest.mark.parametrize("speculate", [True, False])
@virtual_clock
async def test_going_on_before_any_sound_makes_one_turn(calling, speculate):
    llm = ScriptedLLM(*[lambda messages: f"You said {messages[-1]['content']}."] * 2, first_token_s=2)
    async with calling(agent(), llm, speculate=speculate) as caller:
        await caller.says("book a table", wait=False)
        await caller.stays_silent(1.3)
        await caller.says("near home")
    assert said(caller) == ["book a table near home", "You said book a table near home."]
    assert [(turn.prompt, turn.speculations) for turn in caller.turns] == [("book a table near home", 2 * speculate)]


@virtual_clock
async def test_going_on_just_after_the_first_sound_takes_the_reply_back(calling):
    llm = ScriptedLLM(LONG, "Booked.")
    async with calling(agent(), llm) as caller:
        await caller.says("book a table", wait=False)
        await caller.interrupts("near home", after_s=1)
    assert said(caller) == ["book a table near home", "Booked."]
    assert [(turn.prompt, turn.interrupted) for turn in caller.turns] == [
        ("book a table", True),
        ("book a table near home", False),
    ]
    assert sum(isinstance(event, TakenBack) for event in caller.events) == 1


@pytest.mark.parametrize(("words", "after_s"), [("stop", 1), ("near home", 2.5)])
@virtual_clock
async def test_stop_and_later_words_are_ordinary_interruptions(calling, words, after_s):
    async with calling(agent(), ScriptedLLM(LONG, "Fine.")) as caller:
        await caller.says("book a table", wait=False)
        await caller.interrupts(words, after_s=after_s)
    assert said(caller)[::2] == ["book a table", words]


@virtual_clock
async def test_a_reply_that_has_run_a_tool_is_never_taken_back(calling):
    async def book():
        return "booked"

    async with calling(agent(tools=[book]), ScriptedLLM(calls("book"), LONG, "Fine.")) as caller:
        await caller.says("book a table", wait=False)
        await caller.interrupts("near home", after_s=0.6)
    assert said(caller) == ["book a table", None, "booked", "This is", "near home", "Fine."]


@pytest.mark.parametrize("ask", ["says", "types"])
@virtual_clock
async def test_a_cough_before_the_first_audio_does_not_lose_the_answer(calling, ask):
    llm = ScriptedLLM("At nine.", first_token_s=2)
    async with calling(agent(), llm) as caller:
        await getattr(caller, ask)("when do you open", wait=False)
        await caller.stays_silent(1.2)
        await caller.says("(coughs)")
    assert (said(caller), len(llm.requests)) == (["when do you open", "At nine."], 1)


@pytest.mark.parametrize(("language", "murmur"), [("en", "mm-hm"), ("de", "ja"), ("es", "sí"), ("fr", "ouais")])
@virtual_clock
async def test_a_murmur_does_not_end_a_reply_that_can_be_paused(calling, language, murmur):
    async with calling(agent(greeting=LONG), ScriptedLLM("Yes?"), language=language, wait=False) as caller:
        await caller.interrupts(murmur)
    assert (caller.heard == [LONG]) == calling.pauses


@pytest.mark.parametrize("answer", ["sure", "okay", "yeah", "right"])
@virtual_clock
async def test_a_murmur_over_the_end_of_a_question_is_its_answer(calling, answer):
    question = "Would you like me to book that table for you?"
    async with calling(agent(greeting=question), ScriptedLLM("Booked."), wait=False) as caller:
        await caller.interrupts(answer, after_s=2.3)
    assert said(caller)[1:] == [answer, "Booked."]


@virtual_clock
async def test_a_number_read_out_in_groups_is_one_turn(calling):
    async with calling(agent(greeting="What is your phone number?"), ScriptedLLM("Thanks.")) as caller:
        for group in ("0 7 7", "0 0 9", "0 0 1 2 3"):
            await caller.says(group, wait=False)
            await caller.stays_silent(1)
        await caller.listens()
    assert [turn.prompt for turn in caller.turns[1:]] == ["0 7 7 0 0 9 0 0 1 2 3"]


@virtual_clock
async def test_speculations_are_bounded_and_counted(calling):
    llm = ScriptedLLM(*["Yes."] * 20)
    async with calling(agent(), llm, speculate=True) as caller:
        for word in ["one", "pause", "after", "each", "word", "of", "this", "request"]:
            await caller.says(word, wait=False)
            await caller.stays_silent(0.4)
        await caller.listens()
    assert ([turn.speculations for turn in caller.turns], len(llm.requests)) == ([4], 5)


@virtual_clock
async def test_a_tool_gets_the_session_and_may_speak_through_it(calling):
    async def look_up(session: Session, day: str) -> str:
        session.data["day"] = day
        turn = await session.say("One moment.")
        return f"free, after {turn.heard}"

    async with calling(
        host := agent(tools=[look_up]), ScriptedLLM(calls("look_up", day="Monday"), "It is free.")
    ) as caller:
        await caller.says("is Monday free")
    assert caller.heard == ["One moment.", "It is free."]
    assert said(caller) == ["is Monday free", None, "free, after One moment.", "It is free."]
    assert caller.session.data == {"day": "Monday"}
    assert [*host.description.tools["look_up"].parameters["properties"]] == ["day"]


@pytest.mark.parametrize(("seconds", "heard"), [(0.5, []), (3, ["Let me look."])])
@virtual_clock
async def test_a_holding_phrase_covers_only_a_slow_tool_and_is_not_the_first_word(calling, seconds, heard):
    @tool(say="Let me look.", after_s=0.7)
    async def look_up():
        await anyio.sleep(seconds)

    async with calling(agent(tools=[look_up]), ScriptedLLM(calls("look_up"), "It is free.")) as caller:
        await caller.types("Is it free?")
    [turn] = caller.turns
    assert caller.heard == [*heard, "It is free."]
    assert (turn.heard, turn.stall_ms, said(caller)[-1]) == ("It is free.", 0, "It is free.")
    assert turn.waits["tool"] == pytest.approx(seconds * 1000, abs=1)
    assert turn.ttfaw_ms - turn.waits["playback"] == pytest.approx(seconds * 1000 + 420, abs=30)
    assert turn.waits["other"] < 1


@virtual_clock
async def test_talking_over_a_holding_phrase_ends_the_reply_and_the_result_is_told_later(calling):
    @tool(say=LONG, after_s=0)
    async def look_up():
        await anyio.sleep(8)
        return "free"

    llm = ScriptedLLM(calls("look_up"), "Yes, I am.", lambda messages: f"It is {messages[-1]['content']}.")
    async with calling(agent(tools=[look_up]), llm) as caller:
        await caller.types("Is it free?", wait=False)
        await caller.interrupts("are you there")
        await caller.stays_silent(8)
    assert said(caller) == ["Is it free?", None, "free", "are you there", "Yes, I am.", "It is free."]


@virtual_clock
async def test_a_background_tool_reports_when_the_caller_is_silent(calling):
    @tool(background=True, timeout_s=60)
    async def cook():
        await anyio.sleep(15)
        return "ready"

    llm = ScriptedLLM(calls("cook"), "On it.", "I see.", lambda messages: f"It is {messages[-1]['content']}.")
    async with calling(agent(tools=[cook]), llm) as caller:
        await caller.types("Cook.")
        await caller.stays_silent(11)
        await caller.says("I am still talking when the tool is done with its work")
    assert caller.heard == ["On it.", "I see.", "It is ready."]


@pytest.mark.parametrize(("answer", "paid"), [("yes please", [5]), ("no", []), ("yes but only three", [])])
@virtual_clock
async def test_a_tool_that_needs_consent_runs_only_on_a_plain_yes(calling, answer, paid):
    payments = []

    @tool(confirm="Shall I pay {euros} euros?")
    async def pay(euros: int):
        payments.append(euros)

    async with calling(agent(tools=[pay]), ScriptedLLM(calls("pay", euros=5), "Very well.", "What?")) as caller:
        await caller.says("pay the bill")
        assert (caller.heard, payments) == (["Shall I pay 5 euros?"], [])
        await caller.says(answer)
        await caller.says("yes")  # too late, or once too often
    assert payments == paid


@virtual_clock
async def test_a_question_that_was_not_heard_cannot_be_consented_to(calling):
    @tool(confirm=f"{LONG} Shall I pay?")
    async def pay(): ...

    async with calling(agent(tools=[pay]), ScriptedLLM(calls("pay"), "What?")) as caller:
        await caller.types("Pay.", wait=False)
        await caller.interrupts("yes")
    caller.assert_not_called("pay")


@virtual_clock
async def test_a_hand_over_changes_the_prompt_and_tools_and_keeps_the_history(calling):
    async def refund(): ...

    manager = Agent(system="You manage.", tools=[refund])

    def complain(session: Session):
        session.hand_over(manager)

    llm = ScriptedLLM(calls("complain"), "I am the manager.")
    async with calling(agent(system="You book.", tools=[complain]), llm) as caller:
        await caller.says("the soup was cold")
    caller.assert_handed_over(manager)
    assert [each["content"] for each in llm.requests[1][:2]] == ["You manage.", "the soup was cold"]
    assert (llm.tools, caller.session.agent, caller.heard) == (["refund"], manager, ["I am the manager."])


@virtual_clock
async def test_hand_overs_that_go_in_a_circle_are_stopped(calling):
    async def pass_on(session: Session):
        session.hand_over(second if session.agent is first else first)

    first, second = agent(tools=[pass_on]), agent(tools=[pass_on])
    llm = ScriptedLLM(*[calls("pass_on") for _ in range(3)], "Here I am.", calls("pass_on"), "Again.")
    async with calling(first, llm) as caller:
        await caller.types("Hello?")
        assert "in a circle" in said(caller)[-2]
        await caller.types("The other, please.")
    assert caller.session.agent is second


@virtual_clock
async def test_hanging_up_waits_for_the_goodbye_even_if_it_is_talked_over(calling):
    def goodbye(session: Session):
        session.hang_up()

    async with calling(agent(tools=[goodbye]), ScriptedLLM(calls("goodbye"), LONG)) as caller:
        await caller.types("Bye.", wait=False)
        await caller.interrupts("wait a moment")
        caller.assert_hung_up()
    assert caller.heard == [LONG]


@virtual_clock
async def test_silence_gets_a_question_and_then_a_goodbye(calling):
    async with calling(agent(greeting="Hello.", idle_s=5), ScriptedLLM("Good.")) as caller:
        await caller.stays_silent(7)
        await caller.says("I am here")
        await caller.stays_silent(20)
        caller.assert_hung_up()
    asked = "Are you still there?"
    assert caller.heard == ["Hello.", asked, "Good.", asked, "I can't hear you, so I'll hang up now. Goodbye."]
    assert [event.count for event in caller.events if isinstance(event, Idle)] == [1, 1, 2]


@virtual_clock
async def test_silence_can_be_left_to_the_application_and_a_call_has_a_limit(calling):
    async with calling(agent(idle_s=4, hang_up_when_idle=False, max_call_s=13), ScriptedLLM()) as caller:
        await caller.stays_silent(20)
        caller.assert_hung_up()
    assert [event.count for event in caller.events if isinstance(event, Idle)] == [1, 2, 3]
    assert caller.heard == ["We have reached the time limit for this call. Goodbye."]


@virtual_clock
async def test_on_session_sees_every_event_and_is_cancelled_when_the_caller_leaves(calling):
    seen = []

    async def on_session(session):
        await anyio.sleep(1)
        try:
            async for event in session.events():
                seen.append(event)
                if isinstance(event, KeyPressed):
                    await session.reply(f"Key {event.key}")
        except anyio.get_cancelled_exc_class():
            seen.append("cancelled")
            raise

    async with calling(agent(greeting="Hello.", on_session=on_session), ScriptedLLM("Sales.", LONG)) as caller:
        await caller.presses("1")
        await caller.says("go on then", wait=False)
        await caller.stays_silent(3)
    assert seen == [*caller.events, "cancelled"]
    assert isinstance(seen[-2], TurnEnded)
    assert UserTranscript("go on then", final=True) in seen
    assert said(caller)[:3] == ["Hello.", "Key 1", "Sales."]


@virtual_clock
async def test_an_edit_of_the_history_changes_the_next_request_even_after_a_speculation(calling):
    llm = ScriptedLLM("One.", "Two.", "Three.")
    async with calling(agent(), llm, speculate=True) as caller:
        await caller.types("My name is Ada.")
        await caller.says("who am I", wait=False)
        await caller.stays_silent(0.5)
        caller.session.history[0]["content"] = "My name is Bo."
        del caller.session.history[1]
        await caller.listens()
    assert [each["content"] for each in llm.requests[-1]] == ["My name is Bo.", "who am I"]
    assert caller.heard[-1] == "Three."


@virtual_clock
async def test_context_is_seen_for_one_turn_and_is_a_wait_of_its_own(calling):
    async def notes(session, prompt):
        await anyio.sleep(0.3)
        return f"Notes on {prompt}"

    llm = ScriptedLLM("One.", "Two.", "Three.")
    async with calling(agent(context=notes), llm, speculate=True) as caller:
        await caller.types("soup")
        await caller.says("fish today")
    assert [each["content"] for each in llm.requests[1]] == ["soup", "One.", "Notes on fish today", "fish today"]
    assert said(caller) == ["soup", "One.", "fish today", "Two."]
    assert caller.turns[0].waits["context"] == pytest.approx(300)
    assert caller.turns[1].ttfaw_ms < 850  # it ran behind the wait for the end of the turn


async def hangs(*_):
    await anyio.sleep_forever()


def exits(*_):
    raise SystemExit("4111")


@pytest.mark.parametrize("broken", [hangs, exits, lambda *_: 4111])
@virtual_clock
async def test_a_broken_context_is_left_out_and_a_broken_mask_lets_nothing_through(calling, broken, caplog):
    async with calling(agent(context=broken), ScriptedLLM("Fine.")) as caller:
        await caller.types("Hi")
    assert (caller.heard, "without context" in caplog.text) == (["Fine."], True)
    llm = ScriptedLLM()
    async with calling(agent(prompt_filter=broken, timeout_s=2), llm, speculate=True) as caller:
        await caller.types("card 4111")
        await caller.says("card 4111")
    assert llm.requests == said(caller) == []
    assert ["prompt_filter failed" in turn.error for turn in caller.turns] == [True, True]
    assert "4111" not in repr(caller.events)


@virtual_clock
async def test_filters_change_the_text_both_ways_and_outlast_a_hand_over(calling):
    async def shout(session, pieces):
        async for piece in pieces:
            yield piece.upper()

    async def move(session: Session):
        session.hand_over(Agent())

    host = agent(prompt_filter=lambda session, text: text.replace("4111", "****"), reply_filter=shout, tools=[move])
    llm = ScriptedLLM(["<think>Hm.</think>Hold on.", calls("move")], "Got it.", "And that.")
    async with calling(host, llm) as caller:
        await caller.says("my card is 4111")
        await caller.types("Or 4111.")
    assert said(caller) == ["my card is ****", "HOLD ON.", "null", "GOT IT.", "Or ****.", "AND THAT."]
    assert "4111" not in repr([caller.events, llm.requests])


@pytest.mark.parametrize("hang", [True, False])
@virtual_clock
async def test_a_reply_filter_that_fails_or_hangs_cuts_the_reply_off(calling, hang):
    async def broken(session, pieces):
        yield await anext(pieces)
        await (anyio.sleep_forever() if hang else exits())

    async with calling(agent(reply_filter=broken, timeout_s=2), ScriptedLLM("Card 4111.")) as caller:
        await caller.types("Hi")
    assert (caller.heard, bool(caller.turns[0].error)) == (["Card"], True)


@pytest.mark.parametrize("fault", [ValueError("no"), SystemExit(2), asyncio.CancelledError()])
@virtual_clock
async def test_a_failed_spoken_turn_gets_an_apology_and_its_prompt_is_left_out(calling, fault):
    def fail(messages):
        raise fault

    llm = ScriptedLLM(fail, fail, "Fine.")
    async with calling(agent(), llm) as caller:
        await caller.says("something odd")
        await caller.types("Something odder.")
        await caller.says("hello there")
    assert caller.heard == ["Sorry, something went wrong. Please say that again.", "Fine."]
    assert [(bool(turn.error), turn.heard, turn.ttfaw_ms) for turn in caller.turns[:2]] == [(True, "", None)] * 2
    assert llm.requests[-1] == [{"role": "user", "content": "hello there"}]


@pytest.mark.parametrize("kind", [ValueError, SystemExit, asyncio.CancelledError])
@virtual_clock
async def test_faults_in_tools_and_hooks_are_logged_with_their_tracebacks_and_the_call_goes_on(calling, kind, caplog):
    def broken(*_):
        raise kind("planted")

    async def broken_later(*_):
        await anyio.sleep(0.1)
        broken()

    def plain_tool():
        broken()

    async def async_tool():
        await broken_later()

    for hook in (broken, broken_later):
        caplog.clear()
        host = agent(tools=[plain_tool, async_tool], on_turn=hook, on_text=hook, on_session=hook)
        async with calling(host, ScriptedLLM([calls("plain_tool"), calls("async_tool")], "One.", "Two.")) as caller:
            await caller.types("Hi")
            await caller.says("and again")
        assert caller.heard == ["One.", "Two."]
        assert all(kind.__name__ in result for result in said(caller)[2:4])
        logged = {each.getMessage().split(" failed")[0] for each in caplog.records if each.exc_info}
        hooks = {f"The hook {name}" for name in ("on_turn", "on_text", "on_session")}
        assert logged == {"The tool plain_tool", "The tool async_tool", *hooks}
        assert {each.session for each in caplog.records} == {caller.session.id}
