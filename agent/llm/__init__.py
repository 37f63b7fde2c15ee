"""Language models: an embedded one, any OpenAI-compatible server, a paced one for measuring, or a user's own.

This package imports quickly. Each backend imports its libraries when it is entered.
"""

from firstword.agent.llm.adapters import from_langchain, from_pydantic_ai
from firstword.agent.llm.choose import DEFAULT_LLM as DEFAULT_LLM  # for the settings; not public
from firstword.agent.llm.choose import choose_llm
from firstword.agent.llm.paced import PacedLLM

__all__ = ["PacedLLM", "choose_llm", "from_langchain", "from_pydantic_ai"]
