"""What a session needs of a transport, as checks that run under any test runner, on a real or a virtual clock.

Each of `CHECKS` takes a function that connects a `firstword.agent.testing.Line`, and raises AssertionError.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias

import anyio

from firstword.agent.agent import Agent
from firstword.agent.session import Session
from firstword.agent.testing import Caller, Line, ScriptedLLM, calls
from firstword.agent.testing.backends import WORD_S

__all__ = ["CHECKS"]

Connect: TypeAlias = Callable[[], AbstractAsyncContextManager[Line]]

_LONG = " ".join(["This goes on and on."] * 6)


async def plays_the_greeting_whole(connect: Connect) -> None:
    async with Caller(Agent(False, greeting="Good evening to you."), ScriptedLLM(), line=connect) as caller:
        await anyio.sleep(0.3)
        assert caller.heard == ["Good evening to you."], "call session.begin() once the caller can hear"
        _assert_played(caller, 4, within=0.3)


async def carries_a_spoken_turn_and_times_it(connect: Connect) -> None:
    llm = ScriptedLLM("It is noon.")
    async with Caller(Agent(False, system=""), llm, line=connect, end_of_turn_ms=400) as caller:
        await caller.says("what time is it", wait=False)
        ended = anyio.current_time()
        with anyio.move_on_after(5):
            while not caller.line.speaker.sounded_s:  # noqa: ASYNC110
                await anyio.sleep(0.005)
        waited_ms = (anyio.current_time() - ended) * 1000
        await caller.listens()
        assert llm.requests == [[{"role": "user", "content": "what time is it"}]], f"the LLM got {llm.requests}"
        _assert_played(caller, 3, within=0.3)
        reported_ms = caller.turns[0].ttfaw_ms or 0
        assert abs(reported_ms - waited_ms) < 300, f"it reports {reported_ms:.0f} ms for a wait of {waited_ms:.0f}"


async def falls_silent_when_talked_over_and_knows_what_was_heard(connect: Connect) -> None:
    async with Caller(Agent(False, greeting=_LONG), ScriptedLLM(""), line=connect, wait=False) as caller:
        await caller.interrupts("stop", after_s=2)
        await anyio.sleep(1)
        sounded_s = caller.line.speaker.sounded_s
        assert sounded_s < 2.7, f"it was talked over after 2 s, and played {sounded_s} s"
        _assert_played(caller, len(caller.heard[0].split()), within=1)


async def plays_nothing_of_an_interrupted_reply_in_the_next(connect: Connect) -> None:
    async with Caller(Agent(False), ScriptedLLM(_LONG, "Fine."), line=connect) as caller:
        await caller.types("Go on and on.", wait=False)
        await anyio.sleep(1.5)
        caller.session.interrupt()
        await caller.types("Enough.")
        assert caller.heard[-1] == "Fine.", f"the caller heard {caller.heard}"
        _assert_played(caller, len(" ".join(caller.heard).split()), within=1)


async def ends_the_call_only_after_the_goodbye(connect: Connect) -> None:
    async def goodbye(session: Session) -> None:
        session.hang_up()

    llm = ScriptedLLM(calls("goodbye"), "Goodbye and good night.")
    async with Caller(Agent(False, tools=[goodbye]), llm, line=connect) as caller:
        await caller.types("Bye.")
        assert caller.hung_up, "its `run` must end when it is cancelled"
        _assert_played(caller, 4, within=0.5)


async def returns_when_the_caller_leaves_and_leaves_no_task(connect: Connect) -> None:
    before = {task.id for task in anyio.get_running_tasks()}
    async with Caller(Agent(False, greeting=_LONG), ScriptedLLM(), line=connect, wait=False) as caller:
        await anyio.sleep(1)
        with anyio.move_on_after(3):
            await caller.hangs_up()
        assert caller.hung_up, "its `run` must return when the caller has left"
        assert caller.turns[0].interrupted, "the greeting was cut off, and does not say so"
    await anyio.sleep(0.1)
    left = [task.name for task in anyio.get_running_tasks() if task.id not in before]
    assert not left, f"it left tasks running: {left}"


CHECKS: tuple[Callable[[Connect], Awaitable[None]], ...] = (
    plays_the_greeting_whole,
    carries_a_spoken_turn_and_times_it,
    falls_silent_when_talked_over_and_knows_what_was_heard,
    plays_nothing_of_an_interrupted_reply_in_the_next,
    ends_the_call_only_after_the_goodbye,
    returns_when_the_caller_leaves_and_leaves_no_task,
)


def _assert_played(caller: Caller, words: int, *, within: float) -> None:
    played = caller.line.speaker.sounded_s / WORD_S
    assert abs(played - words) <= within, f"the session counts {words} words as heard, and the caller had {played:.1f}"
