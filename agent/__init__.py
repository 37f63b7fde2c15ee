"""The conversation."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.settings import load_settings
    from firstword.pipeline.errors import FirstwordError
    from firstword.pipeline.trace import Turn
else:

    def __getattr__(name: str) -> object:
        """The command lives in this package, and can catch Ctrl-C only once this file has run."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("firstword.agent.agent"), name)


__all__ = ["Agent", "FirstwordError", "Turn", "load_settings"]
