"""One agent with a greeting and a tool, which every kind of client calls. Its replies show what reached its LLM."""

import json

from firstword.agent import Agent
from firstword.pipeline.contracts import ToolCall

PROMPT, GREETING, ANSWER = "You mind the shop.", "Good evening.", "We open at nine."


def opening_hours() -> str:
    """When the shop opens."""
    return "nine"


async def llm(messages, tools=()):
    names = [tool["function"]["name"] for tool in tools]
    if messages[0]["content"] != PROMPT or names != ["opening_hours"]:
        yield f"The client has changed me: {json.dumps([messages[0], names])}"
    elif messages[-1]["role"] == "tool":
        yield f"We open at {messages[-1]['content']}."
    elif "open" in messages[-1]["content"]:
        yield ToolCall("call_1", "opening_hours", "{}")
    else:
        yield f"You said: {messages[-1]['content']}"


agent = Agent(llm, system=PROMPT, greeting=GREETING, tools=[opening_hours])
