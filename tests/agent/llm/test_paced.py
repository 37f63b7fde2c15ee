import anyio
import pytest

from firstword.agent.llm import PacedLLM
from tests.agent.llm.helpers import SYSTEM, answer, assistant, items, user


async def times(llm, consumer_delay=0.0):
    started, arrivals = anyio.current_time(), []
    async for _ in llm([user("Hi")]):
        arrivals.append((anyio.current_time() - started) * 1000)
        await anyio.sleep(consumer_delay)
    return arrivals


@pytest.mark.parametrize("consumer_delay", [0, 0.015])
def test_the_pace_does_not_drift_with_the_consumer(virtual_clock, consumer_delay):
    arrivals = anyio.run(times, PacedLLM(), consumer_delay, **virtual_clock)
    assert len(arrivals) > 70
    assert arrivals == pytest.approx([200 + 20 * n for n in range(len(arrivals))])


def test_the_pace_can_be_set(virtual_clock):
    arrivals = anyio.run(times, PacedLLM(first_token_ms=500, token_ms=5), **virtual_clock)
    assert arrivals[:3] == pytest.approx([500, 505, 510])


def test_replies_are_varied_and_about_eighty_tokens_long(virtual_clock):
    async def collect():
        llm = PacedLLM()
        return {tuple(await items(llm, user(f"Question {n}"))) for n in range(100)}

    replies = anyio.run(collect, **virtual_clock)
    assert len({reply[:2] for reply in replies}) >= 20
    assert all(70 <= len(reply) <= 90 and reply[-1] == "." for reply in replies)


def test_the_latest_prompt_alone_chooses_the_reply(virtual_clock):
    async def collect():
        parts = user([{"type": "text", "text": "Hi"}])
        return await answer(PacedLLM(), user("Hi")), await answer(PacedLLM(), SYSTEM, user("A"), assistant("B"), parts)

    alone, with_history = anyio.run(collect, **virtual_clock)
    assert alone == with_history
