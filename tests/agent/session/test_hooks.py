"""Hooks, backends that hang, and what a hand-over loads."""

import anyio
import pytest

from firstword.agent import Agent, FirstwordError, Session, runtime
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock
from tests.agent.test_agent import SlowToLoad
from tests.agent.test_tools import call, rounds
from tests.fakes import Recorder, ToneVoice, on_virtual_clock, scripted


@on_virtual_clock
async def test_async_hooks_are_awaited_in_order_and_may_speak():
    seen = []

    async def on_text(text):
        await anyio.sleep(3 if text == "One" else 0)
        seen.append(text)

    async def on_turn(turn):
        seen.append(turn.heard)
        if turn.prompt == "Hi":
            await agent.say("More")

    async with Agent(scripted("One two"), ToneVoice(), sink=Recorder(), on_text=on_text, on_turn=on_turn) as agent:
        await agent.reply("Hi")
        assert seen == ["One", " two", "One two", "More", "More"]


@on_virtual_clock
async def test_a_hook_that_hangs_is_given_up_on(caplog):
    async def hang(_):
        await anyio.sleep_forever()

    with anyio.fail_after(12):
        async with Agent(
            scripted("Yes"), ToneVoice(), sink=Recorder(), on_turn=hang, on_text=hang, timeout_s=5
        ) as agent:
            assert (await agent.reply("Hi")).heard == "Yes"
    assert "the hook on_turn gave nothing for 5 s" in caplog.text


@on_virtual_clock
async def test_warming_or_closing_that_hangs_holds_nothing_up_for_long(caplog):
    class Stuck(SlowToLoad):
        async def warm(self, *_):
            await anyio.sleep_forever()

        __aexit__ = warm

    llm = scripted("Yes.")
    llm.prepare = Stuck().warm
    with anyio.fail_after(20):
        async with Agent(llm, Stuck(), sink=Recorder(), timeout_s=5) as agent:
            assert (await agent.reply("Hi")).heard == "Yes."
    assert caplog.text.count("Going on without warming up") == 2
    with pytest.raises(FirstwordError, match="did not load in 1 s"):
        async with Agent(False, SlowToLoad(), sink=Recorder(), load_timeout_s=1):
            pass


@virtual_clock
async def test_inside_a_tool_the_agent_itself_stands_for_the_callers_session():
    async def look():
        await host.say("One moment.")
        return host.history[-1]["content"]

    host = Agent(tools=[look])
    async with Caller(host, ScriptedLLM(calls("look"), lambda messages: messages[-1]["content"])) as caller:
        await caller.types("Echo this.")
    assert caller.heard == ["One moment.", "Echo this."]


@pytest.mark.parametrize("found", [True, False])
@on_virtual_clock
async def test_the_other_agents_llm_and_voice_take_over_and_are_warm_if_they_could_be_found(found):
    hosts_voice, managers_voice = ToneVoice(), SlowToLoad()
    desks = {"manager": Agent(scripted("I manage."), managers_voice)}

    def choose(session):
        return desks["manager"]

    async def known(session: Session):
        session.hand_over(choose(session))

    async def unknown(session: Session):
        session.hand_over(session.data["desk"])

    llm = rounds(["Hold on.", call("known" if found else "unknown")])
    async with Agent(llm, hosts_voice, sink=Recorder(), tools=[known if found else unknown]) as agent:
        agent.session.data["desk"] = desks["manager"]
        assert managers_voice.entered == found
        first, second = await agent.reply("Hi"), await agent.reply("Again")
    assert (hosts_voice.said, managers_voice.said) == ("Hold on.", "I manage. I manage.")
    assert (first.heard, first.cold, second.cold, second.ttfaw_ms) == ("Hold on. I manage.", not found, False, 260)


@virtual_clock
async def test_an_agent_made_for_one_caller_is_warm_and_is_not_kept():
    async def personal(session: Session):
        session.hand_over(Agent(system="You serve Ada."))

    async with Caller(Agent(tools=[personal]), llm := ScriptedLLM(calls("personal"), "Hello.")) as caller:
        await caller.types("I am Ada.")
    assert (llm.requests[1][0]["content"], caller.turns[0].cold) == ("You serve Ada.", False)
    assert len(caller.session.state.runtime._setups) == 1


def test_agents_share_backends_and_flags_reach_them_all_but_for_the_prompt():
    same, other = Agent(system="Two."), Agent("ollama:b", speed=2)
    first = Agent("ollama:a", model="c", system="One.", hand_overs=[same, other])
    one, two, three = runtime.Runtime(first.description).all_setups()
    assert (two.llm, two.voice, three.settings.model) == (one.llm, one.voice, None)
    assert (three.llm, three.voice) != (one.llm, one.voice)
    setups = runtime.Runtime(first.overridden(llm="paced", system="Flag.").description).all_setups()
    assert [setup.settings.llm for setup in setups] == ["paced"] * 3
    assert [setup.settings.system for setup in setups] == ["Flag.", "Two.", other.settings.system]


@virtual_clock
async def test_only_a_line_that_can_be_is_transferred_and_only_after_the_reply():
    async def put_through(session: Session):
        session.transfer("+15550123")

    async with Caller(Agent(tools=[put_through]), ScriptedLLM(calls("put_through"), "One moment.")) as caller:
        await caller.types("A person, please.")
    assert (caller.line.transferred_to, caller.heard, caller.hung_up) == ("+15550123", ["One moment."], True)
    async with Agent(False, ToneVoice(), sink=Recorder()) as agent:
        with pytest.raises(FirstwordError, match="only a telephone line"):
            agent.session.transfer("1")


@virtual_clock
async def test_a_model_at_work_is_waited_for_behind_a_filter_that_holds_its_text():
    async def reasons(messages):
        for piece in ["<think>", *["hm "] * 4, "</think>", *["Yes "] * 4]:
            await anyio.sleep(1)
            yield piece

    async def whole(session, pieces):
        yield "".join([piece async for piece in pieces])

    async with Caller(Agent(reply_filter=whole, timeout_s=2), reasons) as caller:
        await caller.types("Hi")
    assert [(turn.heard, turn.error) for turn in caller.turns] == [("Yes Yes Yes Yes", None)]


@virtual_clock
async def test_a_keypad_menu_may_go_back_and_forth_between_agents():
    first, second = Agent(), Agent()
    async with Caller(first, ScriptedLLM()) as caller:
        for desk in (second, first, second):
            await caller.presses("1")
            caller.session.hand_over(desk)
        assert caller.session.agent is second
