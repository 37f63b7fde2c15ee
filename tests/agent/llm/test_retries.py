"""Rate limits, overloaded servers and prompts that are too long, alone and in chains."""

import time
from email.utils import formatdate

import anyio
import pytest

from firstword.agent import Agent, FirstwordError
from firstword.agent.llm import choose_llm
from firstword.pipeline.net import Refused
from tests.agent.llm.helpers import answer
from tests.fakes import Recorder, ToneVoice
from tests.llm_server import Refusal, words

pytestmark = pytest.mark.anyio

OVERLOADED = {"error": {"type": "overloaded_error", "message": "Overloaded"}}
TOO_LONG = Refusal(400, "request (5031 tokens) exceeds the available context size (2048 tokens)")


def agent_on(*llms, **settings):
    return Agent(list(llms), ToneVoice(), sink=Recorder(real_time=False), **settings)


def asked(server):
    return "".join(chat.body["model"] for chat in server.chats)


@pytest.mark.parametrize("fault", [*(Refusal(status, "No") for status in (429, 500, 503)), [OVERLOADED]])
async def test_one_refusal_is_tried_again_and_a_second_is_the_turns_error(server, fault):
    server.replies = [fault, "Hello.", fault]
    async with agent_on("openai:a") as agent:
        rescued, failed = await agent.reply("Hi"), await agent.reply("Hi")
    assert (rescued.reply, rescued.error, asked(server)) == ("Hello.", None, "aaaa") and failed.error


async def test_a_reply_that_has_begun_is_not_repeated(server):
    server.replies = [[*words("So far"), OVERLOADED]]
    async with agent_on("openai:a") as agent:
        turn = await agent.reply("Hi")
    assert (turn.reply, asked(server)) == ("So far", "a") and "Overloaded" in turn.error


@pytest.mark.parametrize("llms", [["openai:a"], ["openai:a", "openai:b"]])
async def test_a_retry_comes_no_sooner_than_the_server_asks(server, llms):
    server.replies = [*[Refusal(429, "Slow down", "0.2")] * len(llms), "Hello."]
    async with agent_on(*llms) as agent:
        turn = await agent.reply("Hi")
    assert turn.reply == "Hello." and turn.ttfaw_ms >= 200 and len(server.chats) == len(llms) + 1


@pytest.mark.parametrize("llms", [["openai:a"], ["openai:a", "openai:b"]])
async def test_a_wait_past_the_deadline_fails_the_turn_and_keeps_later_ones_from_the_server(server, llms):
    server.replies = [Refusal(429, "Slow down", "9")]
    async with agent_on(*llms, timeout_s=5) as agent:
        errors = [(await agent.reply("Hi")).error for _ in range(2)]
    assert all("(Slow down); wait 9 s" in error for error in errors) and len(server.chats) == len(llms)


@pytest.mark.parametrize(("header", "seconds"), [("date", 60), ("soon", 0), ("-1", 0), ("nan", 0), ("1e999", 0)])
async def test_the_forms_of_retry_after(server, header, seconds):
    server.replies = [Refusal(503, "No", formatdate(time.time() + 60, usegmt=True) if header == "date" else header)]
    async with choose_llm("openai") as llm:
        with pytest.raises(Refused) as caught:
            await answer(llm)
    assert caught.value.retry_after_s == pytest.approx(seconds, rel=0.3)


@pytest.mark.parametrize(("refusals", "order"), [(1, "ab"), (2, "aba"), (3, "abab"), (4, "abab")])
async def test_a_chain_asks_the_next_before_any_retry(server, refusals, order):
    server.replies = [*[Refusal(503, "No")] * refusals, "Hello."]
    async with agent_on("openai:a", "openai:b") as agent:
        turn = await agent.reply("Hi")
    assert (asked(server), turn.reply) == (order, "Hello." if refusals < 4 else "")


async def test_a_prompt_that_is_too_long_says_so_and_rests_no_llm(server):
    server.replies = [TOO_LONG, TOO_LONG, "Hello."]
    async with choose_llm("openai:a") as llm:
        with pytest.raises(FirstwordError, match=r"no room for this prompt .*2048 tokens.*; shorten the prompt"):
            await answer(llm)
    async with agent_on("openai:a", "openai:b") as agent:
        with anyio.fail_after(30):
            assert [(await agent.reply("Hi")).reply for _ in range(2)] == ["Hello."] * 2
    assert asked(server) == "aaba"
