"""Voices."""

from firstword.tts.choose import DEFAULT_VOICE as DEFAULT_VOICE  # for the settings; not public
from firstword.tts.choose import choose_voice
from firstword.tts.function import FunctionVoice

__all__ = ["FunctionVoice", "choose_voice"]
