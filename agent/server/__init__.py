"""The agent behind sockets. Starlette loads only when `create_app` is asked for."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firstword.agent.server.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    if name == "create_app":
        from firstword.agent.server.app import create_app

        return create_app
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
