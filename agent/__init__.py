"""The conversation."""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "Agent": "agent.agent",
    "FirstwordError": "pipeline.errors",
    "Session": "agent.session",
    "Transport": "agent.session",
    "Turn": "pipeline.trace",
    "load_settings": "agent.settings",
    "tool": "agent.tools",
}

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.session import Session, Transport
    from firstword.agent.settings import load_settings
    from firstword.agent.tools import tool
    from firstword.pipeline.errors import FirstwordError
    from firstword.pipeline.trace import Turn
else:

    def __getattr__(name: str) -> object:
        """The command lives in this package, and can catch Ctrl-C only once this file has run."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"firstword.{_HOMES[name]}"), name)


__all__ = ["Agent", "FirstwordError", "Session", "Transport", "Turn", "load_settings", "tool"]
