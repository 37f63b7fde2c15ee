"""The kit for testing agents, as its users meet it."""

from datetime import date

import pytest

from firstword.agent import Agent
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock
from firstword.pipeline.contracts import ToolCall


@virtual_clock
async def test_the_end_of_the_test_is_not_taken_for_the_agents_hanging_up():
    async with Caller(Agent(), ScriptedLLM()) as caller:
        pass
    with pytest.raises(AssertionError, match="had not ended"):
        caller.assert_hung_up()


@virtual_clock
async def test_it_starts_no_colleagues_server_and_loads_no_named_voice():
    manager = Agent(mcp_servers=["no-such-program"])
    host = Agent(hand_overs=[manager]).overridden(voices={"ada": "no-such-voice"})
    async with Caller(host, ScriptedLLM("Yes.")) as caller:
        caller.session.hand_over(manager)
        await caller.types("Hi.")
    assert caller.heard == ["Yes."]


@virtual_clock
async def test_calls_take_the_tools_own_types_and_may_follow_a_broken_one():
    async def look(day: date):
        pass

    llm = ScriptedLLM(ToolCall("1", "look", "{oops"), calls("look", day=date(2027, 1, 8)), "Free.")
    async with Caller(Agent(tools=[look]), llm) as caller:
        await caller.types("Friday?")
    caller.assert_called("look", day=date(2027, 1, 8))
    caller.assert_called("look", day="2027-01-08")
