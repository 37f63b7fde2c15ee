"""Language models: an embedded one, any OpenAI-compatible server, a paced one for measuring, or a user's own.

This package imports quickly. Each backend imports its libraries when it is entered.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from firstword.agent.llm.choose import DEFAULT_LLM as DEFAULT_LLM  # for the settings; not public
from firstword.agent.llm.choose import choose_llm
from firstword.agent.llm.paced import PacedLLM

if TYPE_CHECKING:
    from firstword.agent.llm.adapters import from_langchain, from_pydantic_ai
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.adapters"), name)


__all__ = ["PacedLLM", "choose_llm", "from_langchain", "from_pydantic_ai"]
