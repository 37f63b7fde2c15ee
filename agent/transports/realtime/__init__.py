"""OpenAI's Realtime protocol."""

from firstword.agent.transports.realtime.transport import RealtimeTransport

__all__ = ["RealtimeTransport"]
