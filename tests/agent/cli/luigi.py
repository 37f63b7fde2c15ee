"""One agent file, for every command. It remembers a name in `session.data`, and hangs up on "bye"."""

import json

from firstword.agent import Agent, Session
from firstword.pipeline.contracts import ToolCall


def remember(session: Session, said: str) -> str:
    """Keep a guest's words."""
    session.data.setdefault("said", []).append(said)
    if "bye" in said.lower():
        session.hang_up()
    if "crash" in said:
        raise SystemExit("planted")
    return " ".join(session.data["said"])


async def llm(messages, tools):
    last = messages[-1]
    if last["role"] == "tool":
        yield f"{sum(each['role'] == 'user' for each in messages)}: {last['content']}"
    else:
        yield ToolCall("1", "remember", json.dumps({"said": last["content"]}))


host = Agent(llm, "openai", system="The secret prompt.", greeting="Good evening.", tools=[remember])
