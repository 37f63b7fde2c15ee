"""A yes runs a tool only if it answers that tool's own question."""

from datetime import date
from enum import Enum

import pytest

from firstword.agent import Agent, Session, tool
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock


@tool(confirm="Shall I pay the whole bill now?")
async def pay() -> str:
    return "Paid."


@virtual_clock
async def test_a_yes_to_are_you_still_there_is_no_consent():
    async with Caller(Agent(tools=[pay], idle_s=2), ScriptedLLM(calls("pay"), "Good.")) as caller:
        await caller.types("Pay.")
        await caller.stays_silent(3)
        await caller.says("yes")
    assert (caller.heard[1:], caller.calls) == (["Are you still there?", "Good."], [])


@pytest.mark.parametrize("after_s", [1, 5], ids=["during the question", "after it"])
@virtual_clock
async def test_consent_does_not_pass_to_another_agents_tool(after_s):
    async with Caller(Agent(tools=[pay]), ScriptedLLM(calls("pay"), "Good.")) as caller:
        await caller.types("Pay.", wait=False)
        await caller.stays_silent(after_s)
        caller.session.hand_over(Agent(tools=[pay]))
        await caller.listens()
        await caller.types("Yes.")
    assert (caller.heard[-1], caller.calls) == ("Good.", [])


@virtual_clock
async def test_a_hand_over_beside_a_call_that_needs_consent_leaves_the_new_agent_to_speak():
    async def leave(session: Session):
        session.hand_over(Agent())

    async with Caller(Agent(tools=[pay, leave]), ScriptedLLM([calls("pay"), calls("leave")], "Manager.")) as caller:
        await caller.types("Pay, and get the manager.")
    assert (caller.heard, caller.calls) == (["Manager."], [("leave", {})])


class Size(Enum):
    LARGE = "large"


@pytest.mark.parametrize(
    ("day", "question"), [("2027-01-08", "A large with ham, egg on Friday?"), (None, "Shall I go ahead?")]
)
@virtual_clock
async def test_a_question_has_its_arguments_in_words_or_is_the_stock_one(day, question, caplog):
    @tool(confirm="A {size} with {toppings} on {day:%A}?")
    async def order(size: Size, toppings: list[str], day: date | None):
        pass

    llm = ScriptedLLM(calls("order", size="large", toppings=["ham", "egg"], day=day), "Done.")
    async with Caller(Agent(tools=[order]), llm) as caller:
        await caller.types("A pizza.")
        caller.assert_not_called("order")
        await caller.types("Yes.")
    assert (caller.heard, len(caller.calls)) == ([question, "Done."], 1)
    assert ("The question of the tool order failed" in caplog.text) == (day is None)
