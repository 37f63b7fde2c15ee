"""Against llama.cpp's own server, with SmolLM2-135M."""

import json
from pathlib import Path

import anyio
import pytest

from firstword.agent import Agent, FirstwordError
from firstword.agent.llm import choose_llm, conformance
from firstword.agent.llm.messages import call_entry
from firstword.agent.llm.text_calls import without_text_calls
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.trace import read_trace
from firstword.pipeline.trace.marks import Marks
from tests.agent.llm.helpers import SMALL_MODEL, answer, assistant, user
from tests.agent.llm.test_services import AWKWARD
from tests.fakes import Recorder, ToneVoice
from tests.llama_cpp import llama_server
from tests.system import firstword

pytestmark = [pytest.mark.anyio, pytest.mark.peers]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "The weather.", "parameters": CITY}}]


@pytest.fixture(scope="module")
def url():
    with llama_server(SMALL_MODEL, "--chat-template-file", Path(__file__).with_name("strict_tools.jinja")) as url:
        yield url


def llm_at(url, max_tokens=8, **parameters):
    return choose_llm(url, max_tokens=max_tokens, temperature=0, parameters=parameters)


@pytest.mark.parametrize("check", conformance.CHECKS, ids=lambda check: check.__name__)
async def test_conforms(url, check):
    await check(llm_at(url))


async def test_it_answers_and_states_its_context_and_usage(url):
    async with llm_at(url, 16) as llm:
        await llm.prepare([])
        with (marks := Marks(anyio.current_time)).current():
            assert "Paris" in await answer(llm, user("What is the capital of France?"))
        with anyio.fail_after(10):
            while not marks.usage:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        assert llm.context_tokens == 2048 - 16
    assert marks.usage["input_tokens"] > 20 and 0 < marks.usage["output_tokens"] <= 16


def test_the_profiler_counts_every_turn_as_warm(url, tmp_path):
    (config := tmp_path / "a.toml").write_text(f'llm = "{url}"\nvoice = "espeak"\nmax_tokens = 4')
    (prompts := tmp_path / "a.txt").write_text("Hi!\nName a fruit.\nName a city.\nName a colour.")
    result = firstword(
        "profile", "--turns", 4, "--prompts", prompts, "--config", config, "--trace", tmp_path / "t", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    turns = [record.turn for record in read_trace(tmp_path / "t")]
    assert len(turns) >= 4 and not any(turn.cold or turn.error for turn in turns)


@pytest.mark.parametrize("messages", AWKWARD.values(), ids=AWKWARD)
async def test_a_strict_template_takes_every_conversation(url, messages):
    async with llm_at(url, 3) as llm:
        assert await answer(llm, *messages)


def round_of(call, result):
    called = {"role": "assistant", "content": None, "tool_calls": [call_entry(call)]}
    return [called, {"role": "tool", "tool_call_id": call.id, "content": result}]


async def test_a_tool_is_called_and_its_result_is_taken(url):
    messages = []
    for city in ("Paris", "Rome", "Bern"):  # so small a model calls a tool only by example
        call, weather = ToolCall(city, "weather", json.dumps({"city": city})), f"It is sunny in {city}."
        messages += [user(f"Look up {city}."), *round_of(call, weather), assistant(weather)]
    messages.append(user("Look up Oslo."))
    async with llm_at(url, 60, parallel_tool_calls=False) as llm:
        [call] = [item async for item in llm(messages, tools=TOOLS) if item]
        assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
        messages += round_of(call, "It is snowing in Oslo.")
        assert "snow" in "".join([text async for text in llm(messages, tools=TOOLS)])


async def test_a_call_that_the_server_passes_on_as_text_is_run_and_not_spoken(url):
    written = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'
    async with llm_at(url, 60, grammar=f"root ::= {json.dumps(written)}") as llm:
        [call] = [item async for item in without_text_calls(llm([user("Weather?")]), TOOLS) if item]
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})


async def test_a_rejected_parameter_is_reported_in_the_servers_words(url):
    async with llm_at(url, chat_template_kwargs={"enable_thinking": "no"}) as llm:
        with pytest.raises(FirstwordError, match=r'invalid type for "enable_thinking".*llm_parameters'):
            await answer(llm)


async def test_a_prompt_past_the_context_fails_only_its_own_turn(url):
    async with Agent(llm_at(url), ToneVoice(), sink=Recorder(real_time=False)) as agent:
        failed, following = await agent.reply("word " * 5000), await agent.reply("Hi!")
    assert "has no room for this prompt" in failed.error
    assert following.heard and not following.error and not following.cold
