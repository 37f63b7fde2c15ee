"""What a language model says of itself."""

import inspect
from collections.abc import Sequence
from typing import Any

from firstword.pipeline.contracts import LanguageModel, Message, Prepares

ASSUMED_CONTEXT_TOKENS = 8_000  # for a model that states none


def takes_tools(llm: LanguageModel) -> bool:
    """It has a `tools` parameter, and does not deny it with `calls_tools = False`. None there means not known yet."""
    return getattr(llm, "calls_tools", None) is not False and "tools" in inspect.signature(llm).parameters


async def prepare(llm: Prepares, messages: list[Message], tools: Sequence[dict[str, Any]]) -> None:
    """Have it read ahead, and its tools too if it asks for them."""
    wanted = tools and "tools" in inspect.signature(llm.prepare).parameters and callable(llm) and takes_tools(llm)
    await llm.prepare([dict(each) for each in messages], **({"tools": tools} if wanted else {}))


def stated_context(llm: LanguageModel) -> int | None:
    tokens = getattr(llm, "context_tokens", None)
    return tokens if isinstance(tokens, int) and tokens > 0 else None
