"""One prompt and all that answers it: the model's text, and any rounds of tool calls and their results."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any, NamedTuple

import anyio

from firstword.agent.backends import members
from firstword.agent.llm.capabilities import takes_tools
from firstword.agent.tools import Toolbox, as_message
from firstword.pipeline.contracts import LanguageModel, Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.hold import Hold
from firstword.pipeline.streams import BUSY, checked, closing
from firstword.pipeline.trace import Turn, stage

MOST_ROUNDS = 8


class _Round(NamedTuple):
    text_end: int
    """How much of the reply was written before the calls."""
    calls: list[ToolCall]
    results: list[Message]


def require_tool_support(llm: LanguageModel) -> None:
    if (llms := members(llm)) and not any(map(takes_tools, llms)):
        raise FirstwordError(
            "this LLM cannot call tools; use a server, such as llm='ollama:qwen3', "
            "or give your own LLM function a `tools` parameter"
        )


class Exchange:
    def __init__(self, turn: Turn, hold: Hold | None = None) -> None:
        self._turn, self._hold = turn, hold
        self._rounds: list[_Round] = []

    def messages(self) -> list[Message]:
        """For the history: the words that were heard, and every call that was started, with its result."""
        turn = self._turn
        if turn.error and not turn.heard and not self._rounds:
            return []  # a prompt that the model refused would fail every later turn too
        return self._messages(turn.heard)

    async def with_tools(
        self,
        llm: Callable[..., AsyncIterable[str | ToolCall]],
        history: list[Message],
        toolbox: Toolbox,
        start_soon: Callable[..., Any],
        pulse_s: float,
    ) -> AsyncIterator[str | ToolCall]:
        """Ask again after each round of calls. While tools run, `BUSY` every `pulse_s` shows that nothing is stuck."""
        while True:
            calls = []
            messages = [dict(message) for message in (*history, *self._messages(self._written))]
            async with closing(checked(llm(messages, tools=toolbox.declarations))) as stream:
                async for item in stream:
                    if isinstance(item, ToolCall):
                        calls.append(item)
                    yield item
            if not calls:
                return
            if len(self._rounds) == MOST_ROUNDS:
                raise FirstwordError(f"the LLM was still calling tools after {MOST_ROUNDS} rounds; ask more simply")
            while self._hold and not await _within(pulse_s, self._hold.commit):
                yield BUSY
            started = toolbox.start(calls, start_soon)
            self._rounds.append(_Round(len(self._written), calls, [result for result, _ in started]))
            with stage("tool"):
                for _, done in started:
                    while not await _within(pulse_s, done.wait):
                        yield BUSY
            yield BUSY
            if self._written[-1:].strip():
                yield "\n"

    @property
    def _written(self) -> str:
        return "".join(text for _, text in self._turn.tokens)

    def _messages(self, text: str) -> list[Message]:
        messages: list[Message] = [{"role": "user", "content": self._turn.prompt}]
        start = 0
        for text_end, calls, results in self._rounds:
            end = _same_place(text, self._written, text_end)
            said = text[start:end].strip() or None
            messages += [{"role": "assistant", "content": said, "tool_calls": [*map(as_message, calls)]}, *results]
            start = end
        if rest := text[start:].strip():
            messages.append({"role": "assistant", "content": rest})
        return messages


def _same_place(part: str, whole: str, offset: int) -> int:
    """Where `offset` falls in a text that may lack the end of `whole`, and any sentence that the voice failed on."""
    found = 0
    for word in re.finditer(r"\S+", part):
        if not 0 <= (found := whole.find(word[0], found)) < offset:
            return word.start()
        found += len(word[0])
    return len(part)


async def _within(seconds: float, wait: Callable[[], Any]) -> bool:
    with anyio.move_on_after(seconds):
        await wait()
        return True
    return False
