"""What an LLM writes, less its reasoning and any tool call that it wrote as text."""

import inspect
from collections.abc import AsyncGenerator, Callable
from typing import Any, cast

import anyio

from firstword.agent.llm.text_calls import without_text_calls
from firstword.agent.runtime import Setup
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.streams import BUSY, checked, closing, shows_life
from firstword.pipeline.text import ReasoningFilter
from firstword.pipeline.trace.marks import add_span

Stream = AsyncGenerator[str | ToolCall, None]


def llm_stream(setup: Setup, messages: list[Message], tools: list[dict[str, Any]]) -> Stream:
    llm = cast(Callable[..., Any], setup.llm)
    written = _without_reasoning(llm(messages, **({"tools": tools} if tools or _needs_tools(llm) else {})))
    return cast(Stream, without_text_calls(written, tools))


def _needs_tools(llm: Callable[..., Any]) -> bool:
    """A `tools` parameter without a default must be filled, also for an agent that has none."""
    try:
        return inspect.signature(llm).parameters["tools"].default is inspect.Parameter.empty
    except (KeyError, ValueError, TypeError):
        return False


async def one_text(text: str) -> Stream:
    yield text


async def _without_reasoning(source: Any) -> Stream:
    reasoning, since, withheld = ReasoningFilter(), None, ""
    async with closing(checked(source)) as stream:
        async for item in stream:
            if not isinstance(item, str | ToolCall | None):
                raise FirstwordError(f"the LLM yielded {type(item).__name__}, not text; yield strings")
            if not isinstance(item, str):
                yield item or ""
                continue
            if not (text := reasoning.feed(item)) and item:
                since, withheld = anyio.current_time() if since is None else since, (withheld + item)[-200:]
            elif text and since is not None:
                if withheld.strip() not in text:  # or else it only looked like the start of a tag
                    add_span("reasoning", since)
                since, withheld = None, ""
            yield text or (BUSY if shows_life(item) else "")
    yield reasoning.close()
