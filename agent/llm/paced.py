"""A language model with a fixed pace, so that a measurement shows only the waits around it."""

import re
import zlib
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from firstword.agent.llm.messages import text_of
from firstword.pipeline.contracts import Message

_TOKEN = re.compile(r"\s*\w+(?:'\w+)*|\s*[^\w\s]")  # a word or a mark, with the space before it


class PacedLLM:
    """Answers any prompt with one of a set of replies of about 80 tokens. The same prompt gets the same reply.

    The first token comes `first_token_ms` after the call, and then one every `token_ms`.
    """

    def __init__(self, *, first_token_ms: float = 200, token_ms: float = 20) -> None:
        self.first_token_ms = first_token_ms
        self.token_ms = token_ms
        replies = Path(__file__).with_name("paced_replies.txt").read_text(encoding="utf-8").splitlines()
        self._replies: list[list[str]] = [_TOKEN.findall(reply) for reply in replies]

    async def __call__(self, messages: list[Message], /) -> AsyncIterator[str]:
        started = anyio.current_time()
        prompt = next((text_of(m.get("content")) for m in reversed(messages) if m.get("role") == "user"), "")
        # Python's own hash of a string changes from one process to the next.
        tokens = self._replies[zlib.crc32(prompt.encode(errors="replace")) % len(self._replies)]
        for count, token in enumerate(tokens):
            await anyio.sleep_until(started + (self.first_token_ms + count * self.token_ms) / 1000)
            yield token
