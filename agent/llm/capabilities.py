"""What a language model says of itself."""

import inspect

from firstword.pipeline.contracts import LanguageModel


def takes_tools(llm: LanguageModel) -> bool:
    """It has a `tools` parameter, and does not deny it with `calls_tools = False`. None there means not known yet."""
    return getattr(llm, "calls_tools", None) is not False and "tools" in inspect.signature(llm).parameters
