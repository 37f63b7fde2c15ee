"""The booking line's tests. They need no model and no device: pytest examples/test_booking.py"""

from pathlib import Path

import pytest

from examples.booking import database, host, manager
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock

BOOK = calls("book", day="2027-01-08", time="19:00", name="Ada", guests=2)


@pytest.fixture(autouse=True)
def _empty_database(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("BOOKINGS", str(tmp_path / "bookings.db"))


def bookings() -> list[tuple[str, str, str, int]]:
    with database() as db:
        return db.execute("SELECT * FROM bookings").fetchall()


@virtual_clock
async def test_a_table_is_booked_only_once_the_caller_has_said_yes() -> None:
    llm = ScriptedLLM(BOOK, "It is yours.", calls("goodbye"), "Goodbye.")
    async with Caller(host, llm) as caller:
        await caller.says("Friday at seven for Ada")
        caller.assert_heard("a table for 2 on Friday")
        assert bookings() == []
        await caller.says("yes please")
        await caller.types("That is all.")
        caller.assert_hung_up()
    assert bookings() == [("2027-01-08", "19:00", "Ada", 2)]


@virtual_clock
async def test_a_caller_may_talk_over_the_agent_to_ask_for_the_manager() -> None:
    llm = ScriptedLLM("We have a great many dishes that I could tell you about.", calls("complaints"), "I am sorry.")
    async with Caller(host, llm) as caller:
        await caller.types("What is vegan?", wait=False)
        await caller.interrupts("the manager please", after_s=1)
    caller.assert_not_heard("tell you about")
    caller.assert_handed_over(manager)
    assert "The risotto" in llm.requests[0][-2]["content"]


@virtual_clock
async def test_the_kitchen_answers_later_and_silence_ends_the_call() -> None:
    llm = ScriptedLLM(calls("ask_the_kitchen", question="No nuts?"), "I will ask.", "The chef agrees.")
    async with Caller(host, llm, idle_s=1) as caller:
        await caller.types("Can you leave out the nuts?")
        await caller.stays_silent(18)
        caller.assert_hung_up()
    assert caller.heard[1:4] == ["I will ask.", "The chef agrees.", "Are you still there?"]


@virtual_clock
async def test_a_caller_who_returns_is_remembered_but_not_their_card() -> None:
    llm = ScriptedLLM("Thank you.", "Welcome back.")
    for words in ("I am Ada, and my card is 4111 1111 1111 1111.", "It is me again."):
        async with Caller(host, llm, number="+15550100") as caller:
            await caller.types(words)
    assert {"role": "user", "content": "I am Ada, and my card is a card number."} in llm.requests[1]
