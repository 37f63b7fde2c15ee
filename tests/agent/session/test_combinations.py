"""Features that meet in one call."""

import sqlite3
from contextlib import closing
from types import ModuleType

import anyio
import numpy as np
import pytest

from firstword.agent import Agent, FirstwordError, Session, tool
from firstword.agent.session import History, Idle, KeyPressed
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock
from tests.fakes import Recorder, ToneVoice


@virtual_clock
async def test_silence_is_noticed_again_for_one_who_speaks_after_forget():
    async def on_session(session):
        async for event in session.events():
            if isinstance(event, Idle):
                kiosk.forget()

    kiosk = Agent(idle_s=2, hang_up_when_idle=False, on_session=on_session)
    async with Caller(kiosk, ScriptedLLM("One.", "Two.")) as caller:
        for _ in range(2):
            await caller.says("hello")
            await caller.stays_silent(5)
    assert [event for event in caller.events if isinstance(event, Idle)] == [Idle(1), Idle(1)]


@virtual_clock
async def test_the_limit_on_a_call_also_ends_a_hang_up_that_waits_for_endless_speech():
    async def on_hold():
        while True:
            yield "Please hold. "
            await anyio.sleep(1)

    async with Caller(Agent(max_call_s=3, timeout_s=2), ScriptedLLM()) as caller:
        caller.session.say(on_hold())
        caller.session.hang_up()
        await caller.stays_silent(6)
        caller.assert_hung_up()


@virtual_clock
async def test_one_who_speaks_over_the_notice_is_not_greeted_after_their_answer():
    async def on_session(session):
        session.say("This call is recorded for training.", interruptible=False)

    async with Caller(Agent(greeting="Hello.", on_session=on_session), ScriptedLLM("At six."), wait=False) as caller:
        await caller.interrupts("when do you open", after_s=0.3)
    assert caller.heard == ["This call is recorded for training.", "At six."]


@virtual_clock
async def test_a_history_that_is_loaded_during_the_greeting_comes_before_it():
    async def on_session(session):
        await anyio.sleep(0.1)
        session.history.load_json(History(earlier).to_json())

    earlier = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Goodbye."}]
    async with Caller(Agent(greeting="Welcome back.", on_session=on_session), ScriptedLLM()) as caller:
        assert caller.session.history == [*earlier, {"role": "assistant", "content": "Welcome back."}]


@virtual_clock
async def test_calls_that_are_made_together_share_their_holding_phrase():
    @tool(say="Let me look.")
    async def look(day: str):
        await anyio.sleep(4)

    llm = ScriptedLLM([calls("look", day=day) for day in ("Friday", "Saturday", "Sunday")], "All free.")
    async with Caller(Agent(tools=[look]), llm) as caller:
        await caller.types("The weekend?")
    assert caller.heard == ["Let me look.", "All free."]


@virtual_clock
async def test_a_tool_that_waits_for_a_key_does_not_get_an_old_one():
    async def on_session(session):
        session.data["guest"] = "Ada"

    async def read_key(session: Session):
        async for event in session.events():
            if isinstance(event, KeyPressed):
                return event.key
        return None

    llm = ScriptedLLM(calls("read_key"), "Thank you.")
    async with Caller(Agent(tools=[read_key], on_session=on_session), llm) as caller:
        await caller.presses("9")
        await caller.types("My code.", wait=False)
        await caller.stays_silent(1)
        await caller.presses("1")
    assert llm.requests[-1][-1]["content"] == "1"


@virtual_clock
async def test_a_prompt_of_which_the_filter_leaves_nothing_is_not_answered():
    llm = ScriptedLLM()
    async with Caller(Agent(prompt_filter=lambda session, text: ""), llm) as caller:
        await caller.types("Rude words.")
        await caller.says("rude words")
    assert (llm.requests, caller.session.history, caller.turns[0].error) == ([], [], None)


@pytest.mark.parametrize(("first_token_s", "culprit"), [(1, "reply_filter gave"), (9, "the LLM sent")])
@virtual_clock
async def test_a_reply_filter_that_hangs_is_told_from_an_llm_that_does(first_token_s, culprit, caplog):
    async def hang(session, pieces):
        async for piece in pieces:
            await anyio.sleep_forever()
            yield piece

    async with Caller(Agent(reply_filter=hang, timeout_s=2), ScriptedLLM("No.", first_token_s=first_token_s)) as caller:
        await caller.types("Hi.")
    assert caller.turns[0].error.startswith(f"{culprit} nothing for 2 s")
    assert ("reply_filter" in caplog.text) == ("reply_filter" in culprit)


@virtual_clock
async def test_the_caller_is_handed_back_from_an_agent_that_cannot_load():
    class Broken(ScriptedLLM):
        async def __aenter__(self):
            raise OSError("no model")

        async def __aexit__(self, *_):
            pass

    async with Agent(ScriptedLLM("Still me."), ToneVoice(), sink=Recorder()) as agent:
        agent.session.hand_over(Agent(Broken()))
        assert "no model" in (await agent.reply("Hi.")).error
        assert ((await agent.reply("Hello?")).heard, agent.session.agent) == ("Still me.", agent)


@virtual_clock
async def test_an_llm_function_with_a_tools_parameter_serves_an_agent_without_tools():
    async def leave(session: Session):
        session.hand_over(Agent())

    async def llm(messages, tools):
        yield calls("leave") if tools else "Manager."

    async with Caller(Agent(tools=[leave]), llm) as caller:
        await caller.types("The manager.")
    assert caller.heard == ["Manager."]


desks = ModuleType("desks")
desks.manager, chef = Agent(), Agent()


def test_agents_in_another_module_or_in_an_inner_function_are_loaded_with_the_first():
    def leave(session: Session, to_kitchen: bool):
        def choose():
            return chef if to_kitchen else desks.manager

        session.hand_over(choose())

    assert set(Agent(tools=[leave]).description.colleagues()) == {chef, desks.manager}


@pytest.mark.parametrize("damaged", ["Hi", {"content": "Hi"}, {"role": "tool", "content": "5"}])
def test_a_damaged_message_is_refused_where_it_is_added(damaged):
    history = History(before := [{"role": "user", "content": "Hi"}])
    for edit in (
        lambda: history.append(damaged),
        lambda: history.insert(0, damaged),
        lambda: history.extend([damaged]),
        lambda: history.__iadd__([damaged]),
        lambda: history.__setitem__(0, damaged),
        lambda: history.__setitem__(slice(None), [damaged]),
    ):
        with pytest.raises(FirstwordError, match="added to the history is damaged"):
            edit()
    assert history == before


def test_saving_keeps_a_link_and_a_private_file_and_names_a_bad_path(tmp_path):
    (private := tmp_path / ("a" * 250)).touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    History().save(link)
    assert (link.is_symlink(), private.stat().st_mode & 0o777) == (True, 0o600)
    assert private.read_text() == History().to_json()
    with pytest.raises(FirstwordError, match="cannot write"):
        History().save(private / "below a file")


@virtual_clock
async def test_a_method_takes_options_and_a_databases_rows_reach_the_model():
    class Tables:
        async def free(self, day: str):
            await anyio.sleep(2)
            with closing(sqlite3.connect(":memory:")) as db:
                db.row_factory = sqlite3.Row
                return [db.execute("SELECT ? AS day", [day]).fetchone(), {"a": 1}.keys(), np.arange(2), np.int64(3)]

    llm = ScriptedLLM(calls("free", day="Friday"), "Yes.")
    async with Caller(Agent(tools=[tool(say="One moment.")(Tables().free)]), llm) as caller:
        await caller.types("Friday?")
    assert caller.heard == ["One moment.", "Yes."]
    assert llm.requests[-1][-1]["content"] == '[{"day":"Friday"},["a"],[0,1],3]'


def test_slips_in_describing_an_agent_are_named():
    async def stream():
        yield "Hi"

    for slip, message in (
        (lambda: tool("Let me look."), "name each option"),
        (lambda: Agent(tools=[stream]), "return its result"),
        (lambda: Agent(tools=stream), "tools is function"),
        (lambda: Agent(hand_overs=chef), "hand_overs is Agent"),
        (lambda: Agent(hand_overs=["chef"]), "not an Agent"),
    ):
        with pytest.raises(FirstwordError, match=message):
            slip()
