"""Tools, on a virtual clock."""

import json
import threading
from datetime import date
from typing import Annotated, Literal

import anyio
import pytest
from pydantic import BaseModel, Field

from firstword.agent import Agent, FirstwordError
from firstword.pipeline.contracts import ToolCall
from tests.fakes import Recorder, ToneVoice, on_virtual_clock


def rounds(*replies, first_s=0):
    """An LLM that gives the next list of items each time that it is asked."""

    async def llm(messages, tools):
        llm.requests.append(messages)
        llm.tools = tools
        await anyio.sleep(first_s)
        for item in replies[min(len(llm.requests), len(replies)) - 1]:
            yield item

    llm.requests = []
    return llm


def call(name, id_="1", **arguments):
    return ToolCall(id_, name, json.dumps(arguments))


def agent_with(llm, *tools, voice=None, **settings):
    return Agent(llm, voice or ToneVoice(), sink=Recorder(), tools=tools, system="", **settings)


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


async def interrupted(agent, after_s):
    with anyio.move_on_after(after_s):
        await agent.reply("Hi")


async def wait(seconds: float) -> str:
    await anyio.sleep(seconds)
    return f"waited {seconds:g}"


async def broken():
    raise ValueError("no such city")


@on_virtual_clock
async def test_text_before_a_call_is_spoken_while_it_runs_and_kept_apart():
    llm, voice = rounds(["Let me look", call("wait", seconds=3)], ["It is sunny."]), ToneVoice()
    async with agent_with(llm, wait, voice=voice) as agent:
        turn = await agent.reply("Hi")
    assert turn.ttfaw_ms == 0
    assert turn.heard == "Let me look\nIt is sunny."
    assert voice.times[-1] - voice.times[0] >= 3
    function = {"name": "wait", "arguments": '{"seconds": 3}'}
    assert agent.history == [
        {"role": "user", "content": "Hi"},
        {
            "role": "assistant",
            "content": "Let me look",
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "waited 3"},
        {"role": "assistant", "content": "It is sunny."},
    ]
    assert llm.requests[1] == agent.history[:3]


@on_virtual_clock
async def test_calls_run_side_by_side_and_show_as_a_wait_even_past_the_llms_time_limit():
    llm = rounds([call("wait", "a", seconds=3), call("wait", "b", seconds=2)], ["Done."], first_s=0.2)
    async with agent_with(llm, wait, timeout_s=1) as agent:
        turn = await agent.reply("Hi")
    assert (turn.waits["tool"], turn.waits["llm_first_token"], turn.ttfaw_ms, turn.error) == (3000, 400, 3400, None)
    assert results(agent.history) == ["waited 3", "waited 2"]


@pytest.mark.parametrize(
    ("bad", "result"),
    [
        (ToolCall("1", "wait", '{"seconds": '), "Error: bad arguments (Invalid JSON"),
        (call("wait", seconds="soon"), "Error: bad arguments (seconds: Input should be a valid number"),
        (call("wait"), "Error: bad arguments (seconds: Field required"),
        (call("broken"), "Error: ValueError: no such city"),
        (call("fly"), "Error: there is no tool named fly"),
        (call("wait", seconds=60), "Error: no result within 10 s"),
    ],
)
@on_virtual_clock
async def test_a_call_that_goes_wrong_gives_the_model_an_error_and_the_reply_goes_on(bad, result):
    llm = rounds([bad], ["Sorry."])
    async with agent_with(llm, wait, broken) as agent:
        turn = await agent.reply("Hi")
    assert results(llm.requests[1])[0].startswith(result)
    assert isinstance(json.loads(llm.requests[1][1]["tool_calls"][0]["function"]["arguments"]), dict)
    assert (turn.heard, turn.error) == ("Sorry.", None)


@on_virtual_clock
async def test_an_interrupted_call_has_a_result_at_once_and_is_not_run_twice():
    payments = []

    async def pay(euros: int):
        payments.append(euros)
        await anyio.sleep(5)
        return {"paid": euros}

    llm = rounds([call("pay", "a", euros=5)], [call("pay", "b", euros=5)], ["Paid."])
    async with agent_with(llm, pay) as agent:
        await interrupted(agent, 1)
        await agent.reply("Did you pay?")
    assert "still running" in results(llm.requests[1])[0]
    assert results(agent.history) == ['{"paid":5}'] * 2
    assert payments == [5]


@on_virtual_clock
async def test_a_result_is_kept_though_none_of_the_answer_was_heard():
    async with agent_with(rounds([call("wait", seconds=1)], ["All done now."]), wait) as agent:
        await interrupted(agent, 1.05)
    assert [message["content"] for message in agent.history] == ["Hi", None, "waited 1"]


@on_virtual_clock
async def test_closing_the_agent_does_not_wait_for_a_tool():
    started = anyio.current_time()
    async with agent_with(rounds([call("wait", seconds=9)]), wait) as agent:
        await interrupted(agent, 1)
    assert anyio.current_time() - started == 1
    assert "stopped" in results(agent.history)[0]


@on_virtual_clock
async def test_a_model_that_only_ever_calls_tools_is_stopped():
    async with agent_with(rounds([call("wait", seconds=0)]), wait) as agent:
        turn = await agent.reply("Hi")
    assert "after 8 rounds" in turn.error
    assert len(results(agent.history)) == 8


@pytest.mark.anyio
async def test_a_plain_function_is_declared_from_its_types_and_runs_off_the_loop():
    class Guest(BaseModel):
        name: str

    def book(day: date, guest: Guest, json: Annotated[Literal["in", "out"], Field(description="Where")] = "in"):
        """Book a table."""
        return [day.weekday(), guest.name, json, threading.current_thread() is threading.main_thread()]

    llm = rounds([call("book", day="2027-01-04", guest={"name": "Ada"})], [])
    async with agent_with(llm, book) as agent:
        await agent.reply("Hi")
    declared = llm.tools[0]["function"]
    assert (declared["name"], declared["description"]) == ("book", "Book a table.")
    assert declared["parameters"]["required"] == ["day", "guest"]
    assert declared["parameters"]["properties"]["json"]["description"] == "Where"
    assert results(agent.history) == ['[0,"Ada","in",false]']


def gathers(*things): ...


def locks(lock: threading.Thread): ...


@pytest.mark.parametrize(
    ("llm", "tools", "message"),
    [
        ("paced", [wait], "cannot call tools"),
        ("local", [wait], "cannot call tools"),
        (rounds([]), [wait, wait], "two tools are named wait"),
        (rounds([]), [lambda: 1], "cannot be a tool"),
        (rounds([]), [gathers], "cannot describe the tool gathers"),
        (rounds([]), [locks], "cannot describe the tool locks"),
    ],
)
def test_tools_that_cannot_work_are_refused_at_once(llm, tools, message):
    with pytest.raises(FirstwordError, match=message):
        agent_with(llm, *tools)
