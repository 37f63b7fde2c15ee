"""The conversation."""

from firstword.agent.agent import Agent
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Turn

__all__ = ["Agent", "FirstwordError", "Turn"]
