"""Time-outs, cancels and failures that meet each other, on a virtual clock."""

import itertools

import anyio
import pytest

from firstword.agent import Agent
from firstword.pipeline.contracts import ToolCall
from tests.fakes import Recorder, ToneVoice, on_virtual_clock, scripted


class SlowToLoad(ToneVoice):
    async def __aenter__(self):
        with anyio.CancelScope(shield=True):  # as a thread would be
            await anyio.sleep(1)

    async def __aexit__(self, *_):
        pass


@pytest.mark.parametrize("nothing", ["", None, "\n"])
@on_virtual_clock
async def test_an_llm_that_yields_nothing_for_ever_times_out(nothing):
    async def llm(messages):
        for _ in itertools.count():
            yield nothing
            await anyio.sleep(1)

    async with Agent(llm, ToneVoice(), sink=Recorder(), timeout_s=5) as agent:
        with anyio.fail_after(6):
            assert "sent nothing for 5 s" in (await agent.reply("Hi")).error


@on_virtual_clock
async def test_reasoning_and_a_running_tool_are_life():
    async def slow() -> str:
        await anyio.sleep(32)
        return "done"

    async def llm(messages, tools):
        for item in ("<think>", "a", "b", "</think>", "Hello.") if len(messages) > 2 else [ToolCall("1", "slow", "")]:
            await anyio.sleep(4)
            yield item

    async with Agent(llm, ToneVoice(), tools=[slow], sink=Recorder(), timeout_s=5, tool_timeout_s=60) as agent:
        turn = await agent.reply("Hi")
    assert (turn.heard, turn.error) == ("Hello.", None)


@on_virtual_clock
async def test_a_cancel_just_as_a_backend_has_loaded_does_not_deadlock():
    with anyio.move_on_after(0.5) as scope:
        async with Agent(False, SlowToLoad(), sink=Recorder()):
            pass
    assert scope.cancelled_caught


@on_virtual_clock
async def test_a_turn_cancelled_while_it_loads_counts_as_interrupted():
    turns = []
    async with Agent(False, SlowToLoad(), sink=Recorder(), warm=False, on_turn=turns.append) as agent:
        with anyio.move_on_after(0.5):
            await agent.say("Hello.")
        await agent.say("Hello.")
    assert [(turn.interrupted, turn.heard) for turn in turns] == [(True, ""), (False, "Hello.")]


@on_virtual_clock
async def test_a_sink_that_also_fails_to_clear_only_fails_the_turn():
    class Unplugged(Recorder):
        async def drain(self):
            raise OSError("unplugged")

        clear = drain

    async with Agent(scripted("Hello."), ToneVoice(), sink=Unplugged()) as agent:
        turn = await agent.reply("Hi")
    assert (turn.reply, turn.error) == ("Hello.", "OSError: unplugged")


@on_virtual_clock
async def test_a_tool_cancelled_with_the_agent_leaves_a_final_result():
    async def endless() -> None:
        await anyio.sleep_forever()

    async def llm(messages, tools):
        yield ToolCall("1", "endless", "")

    with anyio.move_on_after(1):
        async with Agent(llm, ToneVoice(), tools=[endless], sink=Recorder()) as agent:
            await agent.reply("Hi")
    assert "was stopped" in agent.history[-1]["content"]


@on_virtual_clock
async def test_a_lost_sentence_does_not_shift_the_text_around_a_tool_call():
    async def look() -> str:
        return "found"

    async def llm(messages, tools):
        for item in ["It is sunny."] if len(messages) > 2 else ["Oops. Let me look.", ToolCall("1", "look", "")]:
            yield item

    async with Agent(llm, ToneVoice(fails_on="Oops"), tools=[look], sink=Recorder(), system="") as agent:
        await agent.reply("Hi")
    assert [message["content"] for message in agent.history] == ["Hi", "Let me look.", "found", "It is sunny."]
