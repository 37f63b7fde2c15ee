"""Tools are typed functions. This LLM is scripted, so that it runs anywhere; try Agent("ollama:qwen3", tools=...)."""

from collections.abc import AsyncIterator
from typing import Any

import anyio

from firstword.agent import Agent
from firstword.pipeline.contracts import Message, ToolCall


async def temperature(city: str) -> int:
    """The temperature in a city now, in degrees Celsius."""
    await anyio.sleep(0.5)
    return 21


async def scripted(messages: list[Message], tools: list[dict[str, Any]]) -> AsyncIterator[str | ToolCall]:
    if messages[-1]["role"] == "tool":
        yield f"It is {messages[-1]['content']} degrees."
    else:
        yield "Let me check."
        yield ToolCall("call_1", "temperature", '{"city": "Lisbon"}')


async def main() -> None:
    async with Agent(scripted, tools=[temperature]) as agent:
        turn = await agent.reply("How warm is it in Lisbon?")
        print(turn.heard)


if __name__ == "__main__":
    anyio.run(main)
