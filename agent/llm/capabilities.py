"""What a language model says of itself."""

import inspect

from firstword.pipeline.contracts import LanguageModel

ASSUMED_CONTEXT_TOKENS = 8_000  # for a model that states none


def takes_tools(llm: LanguageModel) -> bool:
    """It has a `tools` parameter, and does not deny it with `calls_tools = False`. None there means not known yet."""
    return getattr(llm, "calls_tools", None) is not False and "tools" in inspect.signature(llm).parameters


def stated_context(llm: LanguageModel) -> int | None:
    tokens = getattr(llm, "context_tokens", None)
    return tokens if isinstance(tokens, int) and tokens > 0 else None
