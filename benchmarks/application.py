"""What an application's hooks, a recording and a hand-over add to TTFAW, with the paced LLM and the default voice.

    python benchmarks/application.py [--turns 60]

Each prompt goes to every agent in turn, and each is stopped soon after its first word. A figure is the median of the
differences from the plain agent on the same prompt. endurance.py, given `-- --record FOLDER`, watches memory.
"""

import argparse
import contextlib
import itertools
import statistics
import tempfile
from collections.abc import AsyncIterator

import anyio

from firstword.agent import Agent, Session
from firstword.agent.profile.prompts import BUILT_IN, read_prompts
from firstword.pipeline.audio import SimulatedSink

LISTEN_S = 0.6
REST_S = 0.2


async def context(session: Session, prompt: str) -> str:
    return "We open at nine."


async def prompt_filter(session: Session, text: str) -> str:
    return text


async def reply_filter(session: Session, pieces: AsyncIterator[str]) -> AsyncIterator[str]:
    async for piece in pieces:
        yield piece


async def ttfaw_ms(agent: Agent, prompt: str) -> float:
    await anyio.sleep(REST_S)
    agent.forget()
    response = agent.session.reply(prompt)
    await anyio.sleep(LISTEN_S)
    response.interrupt()
    turn = await response
    assert turn.ttfaw_ms, turn.error
    return turn.ttfaw_ms


async def main(turns: int, folder: str) -> None:
    desks = [Agent(name=name, system=f"You are {name}.") for name in ("sales", "billing")]
    hooks = {"context": context, "prompt_filter": prompt_filter, "reply_filter": reply_filter, "record": folder}
    kinds = {"plain": {}, "context, both filters and a recording": hooks, "after a hand-over": {"hand_overs": desks}}
    times: dict[str, list[float]] = {kind: [] for kind in kinds}
    async with contextlib.AsyncExitStack() as stack:
        agents = {
            kind: await stack.enter_async_context(Agent("paced", sink=SimulatedSink(), **given))
            for kind, given in kinds.items()
        }
        for _, prompt, desk in zip(range(turns), itertools.cycle(read_prompts(BUILT_IN)), itertools.cycle(desks)):
            agents["after a hand-over"].session.hand_over(desk)
            for kind, agent in agents.items():
                times[kind].append(await ttfaw_ms(agent, prompt))
    plain = times.pop("plain")
    print(f"plain: {statistics.median(plain):.1f} ms at p50")
    for kind, others in times.items():
        print(f"{kind}: {statistics.median(a - b for a, b in zip(others, plain, strict=True)):+.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=60)
    with tempfile.TemporaryDirectory() as records:
        anyio.run(main, parser.parse_args().turns, records)
