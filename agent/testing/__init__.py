"""Tests an agent with a scripted caller, on a virtual clock, with no model and no device."""

from firstword.agent.testing.backends import ScriptedLLM, calls
from firstword.agent.testing.caller import Caller
from firstword.agent.testing.clock import virtual_clock
from firstword.agent.testing.lines import Line, Loudspeaker

__all__ = ["Caller", "Line", "Loudspeaker", "ScriptedLLM", "calls", "virtual_clock"]
