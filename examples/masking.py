"""Keeps card numbers from the LLM, the history and the traces, and keeps the agent from reading one out."""

import re
from collections.abc import AsyncIterator

import anyio

from firstword.agent import Agent, Session
from firstword.pipeline.contracts import Message

CARD = re.compile(r"\d(?:[ ,.-]{0,2}\d){11,}")
MAY_GROW = re.compile(r"\d[\d ,.-]*\Z")


def masked(text: str) -> str:
    return CARD.sub(lambda card: f"the card ending in {re.sub('[^0-9]', '', card[0])[-4:]}", text)


def mask_prompt(session: Session, text: str) -> str:
    return masked(text)


async def mask_reply(session: Session, pieces: AsyncIterator[str]) -> AsyncIterator[str]:
    """A number may come in many pieces, so digits are held back until something else follows. Words are not."""
    held = ""
    async for piece in pieces:
        held += piece
        cut = growing.start() if (growing := MAY_GROW.search(held)) else len(held)
        yield masked(held[:cut])
        held = held[cut:]
    yield masked(held)


async def careless_llm(messages: list[Message]) -> AsyncIterator[str]:
    for piece in (f"You said: {messages[-1]['content']} I have ", "5500 00", "00 0000 00", "04 on file."):
        yield piece


agent = Agent(careless_llm, prompt_filter=mask_prompt, reply_filter=mask_reply)


async def main() -> None:
    async with agent:
        print((await agent.reply("Use 4111 1111 1111 1234.")).heard)


if __name__ == "__main__":
    anyio.run(main)
