"""Voices."""

from typing import cast

from firstword.pipeline import plugins
from firstword.pipeline.contracts import Voice
from firstword.pipeline.errors import FirstwordError
from firstword.tts.function import FunctionVoice

__all__ = ["DEFAULT_VOICE", "FunctionVoice", "choose_voice"]

DEFAULT_VOICE = "piper:en_US-ljspeech-medium"
GROUP = "firstword.voices"


def choose_voice(spec: str) -> Voice:
    """The voice that a `--voice` value names. Nothing is downloaded or loaded until it is entered."""
    kind, _, name = spec.partition(":")
    if kind == "piper":
        from firstword.tts.piper import PiperVoice

        return PiperVoice(name) if name else PiperVoice()
    found = plugins.find(spec, GROUP)
    if found is None:
        choices = ", ".join(["piper:NAME_OR_PATH", "module:attribute", *plugins.installed(GROUP)])
        raise FirstwordError(f"unknown voice {spec!r}; use one of: {choices}")
    if not hasattr(found, "speak"):
        raise FirstwordError(f"{spec} is not a voice; wrap a function in firstword.tts.FunctionVoice")
    return cast(Voice, found)
