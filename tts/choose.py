"""Turns the text after `--voice` into a voice."""

from importlib import import_module
from typing import cast

from firstword.pipeline import plugins
from firstword.pipeline.contracts import Voice
from firstword.pipeline.errors import FirstwordError

DEFAULT_VOICE = "piper:en_US-ljspeech-medium"
ENTRY_POINTS = "firstword.voices"
LOCAL = {  # each is imported only when it is chosen
    "piper": ("piper", "PiperVoice"),
    "kokoro": ("kokoro", "KokoroVoice"),
    "onnx": ("two_stage", "TwoStageVoice"),
    "espeak": ("espeak_voice", "EspeakVoice"),
}
CLOUD = ("openai", "deepgram", "elevenlabs", "cartesia", "hakim", "azure")


def choose_voice(spec: str, *, speed: float = 1.0) -> Voice:
    """The voice that `spec` names. Nothing is downloaded or loaded, and no request is made, until it is entered."""
    spec = spec.strip()
    kind, _, name = spec.partition(":")
    if kind in LOCAL:
        module, class_name = LOCAL[kind]
        make = getattr(import_module(f"firstword.tts.{module}"), class_name)
        return cast(Voice, make(name, speed=speed) if name else make(speed=speed))
    if kind.partition("?")[0] in CLOUD or kind.lower() in ("http", "https"):
        from firstword.tts.cloud import choose_cloud_voice

        return choose_cloud_voice(spec, speed=speed)
    if kind.partition("?")[0].lower() in ("playht", "play.ht"):
        raise FirstwordError(f"PlayHT closed its API on 2025-12-31; the supported cloud voices are {', '.join(CLOUD)}")
    return _plugin(spec)


def _plugin(spec: str) -> Voice:
    found = plugins.load(spec, ENTRY_POINTS, "voice", [*LOCAL, *CLOUD, "a name from `firstword voices`"])
    if not hasattr(found, "speak"):
        raise FirstwordError(f"{spec} is not a voice; wrap a function in firstword.tts.FunctionVoice")
    return cast(Voice, found)
