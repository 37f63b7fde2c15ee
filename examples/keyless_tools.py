"""An agent that calls tools with no key and no server. Ask it the time, or to roll some dice.

    firstword talk --agent examples.keyless_tools:agent

The first run downloads the model, which is 3.4 GB.
"""

import random
import time

import anyio

from firstword.agent import Agent


def current_time() -> str:
    """The time of day now."""
    return time.strftime("%I:%M %p").lstrip("0")


def roll_dice(count: int = 1) -> list[int]:
    """Roll six-sided dice."""
    return [random.randint(1, 6) for _ in range(min(count, 20))]


agent = Agent("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", tools=[current_time, roll_dice])


async def main() -> None:
    async with agent:
        turn = await agent.reply("What time is it?")
        print(turn.heard)


if __name__ == "__main__":
    anyio.run(main)
