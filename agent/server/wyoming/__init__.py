"""Speech and transcription for Home Assistant. These are services: the conversation is the client's."""

from firstword.agent.server.wyoming.service import answer

__all__ = ["answer"]
