"""A whole LLM backend in three lines. The commands take it too, from this folder: --llm own_llm:my_llm"""

from collections.abc import AsyncIterator

import anyio

from firstword.agent import Agent


async def my_llm(messages: list[dict[str, str]]) -> AsyncIterator[str]:
    yield "You said: "
    yield messages[-1]["content"]


async def main() -> None:
    async with Agent(llm=my_llm) as agent:
        turn = await agent.reply("Hello there.")
        print(turn.ttfaw_ms, turn.waits, turn.heard)


if __name__ == "__main__":
    anyio.run(main)
