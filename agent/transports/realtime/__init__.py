"""OpenAI's Realtime protocol over a WebSocket, where audio travels in events and the client plays it."""

from firstword.agent.transports.realtime.transport import RealtimeTransport

__all__ = ["RealtimeTransport"]
