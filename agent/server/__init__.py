"""The agent behind sockets. Starlette loads only when one of these is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firstword.agent.server.app import create_app
    from firstword.agent.server.calls import answer_call

__all__ = ["answer_call", "create_app"]

_MODULES = {"answer_call": "calls", "create_app": "app"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
