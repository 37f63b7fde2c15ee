"""The events of OpenAI's Realtime protocol, which the WebSocket and WebRTC transports both speak."""
