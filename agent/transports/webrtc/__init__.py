"""OpenAI's Realtime protocol over WebRTC. Only `peer.py` needs aiortc."""

from firstword.agent.transports.webrtc.transport import WebRtcTransport

__all__ = ["WebRtcTransport"]
