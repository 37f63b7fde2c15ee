"""Voices."""

from firstword.tts.choose import DEFAULT_VOICE, choose_voice
from firstword.tts.function import FunctionVoice

__all__ = ["DEFAULT_VOICE", "FunctionVoice", "choose_voice"]
