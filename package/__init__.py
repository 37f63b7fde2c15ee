"""A voice-agent orchestrator that measures and cuts the time to the first audible word."""

__version__ = "0.2.0"
