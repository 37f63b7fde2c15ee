"""Which prompt a reply answers, when the application asks for the reply itself."""

import json
from dataclasses import replace

import pytest

from firstword.agent import Agent, tool
from firstword.agent.session import Options
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock


@tool(confirm="Shall I pay?")
async def pay(): ...


@pytest.mark.parametrize("prompts", [("Yes", None), ("Pay.", "Yes")])
@virtual_clock
async def test_a_yes_from_before_the_question_is_no_consent(prompts):
    async with Caller(Agent(tools=[pay]), ScriptedLLM(calls("pay"), "Well?")) as caller:
        first = caller.session.reply(prompts[0])
        if prompts[1] is None:
            await first
        await caller.session.reply(prompts[1])
    assert caller.heard == ["Shall I pay?", "Well?"]
    caller.assert_not_called("pay")


@virtual_clock
async def test_a_yes_that_is_added_to_the_history_is_consent():
    async with Caller(Agent(tools=[pay]), ScriptedLLM(calls("pay"), "Paid.")) as caller:
        await caller.types("Pay.")
        caller.session.history.append({"role": "user", "content": "Yes"})
        await caller.session.reply()
    caller.assert_called("pay")


@virtual_clock
async def test_a_prompt_follows_the_messages_that_replace_the_history():
    llm, earlier = ScriptedLLM("Fine."), {"role": "assistant", "content": "Hello."}
    async with Caller(Agent(system=""), llm) as caller:
        await caller.session.reply("How are you?", options=Options(messages=(earlier,)))
    assert llm.requests == [[earlier, {"role": "user", "content": "How are you?"}]]


@pytest.mark.parametrize("answers", [True, False])
@virtual_clock
async def test_spoken_words_are_recorded_once_however_often_they_are_answered(answers, tmp_path):
    async with Caller(Agent(), ScriptedLLM("One.", "Two.", "Three."), record=tmp_path) as caller:
        caller.session.options = replace(caller.session.options, answers=answers)
        await caller.says("hello there")
        await caller.session.reply()
        await caller.session.reply()
    lines = map(json.loads, next(tmp_path.glob("*.jsonl")).read_text().splitlines())
    assert [line["text"] for line in lines if line.get("type") == "caller"] == ["hello there"]
