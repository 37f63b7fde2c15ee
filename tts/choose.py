"""Turns the text after `--voice` into a voice, and reads the list of those that clients may choose."""

import re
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
DEFAULT_NAMES = ("default", "firstword")  # what clients call the main voice
NAME = r"\w[\w .+-]{0,63}"


def choose_voice(spec: str, *, speed: float = 1.0) -> Voice:
    """The voice that `spec` names. Nothing is downloaded or loaded, and no request is made, until it is entered."""
    spec = spec.strip()
    kind, _, name = spec.partition(":")
    if kind in LOCAL:
        module, class_name = LOCAL[kind]
        make = getattr(import_module(f"firstword.tts.{module}"), class_name)
        return cast(Voice, make(name, speed=speed) if name else make(speed=speed))
    if kind.partition("?")[0] in CLOUD or kind.lower() in ("http", "https", "wyoming"):
        from firstword.tts.cloud import choose_cloud_voice

        return choose_cloud_voice(spec, speed=speed)
    if kind.partition("?")[0].lower() in ("playht", "play.ht"):
        raise FirstwordError(f"PlayHT closed its API on 2025-12-31; the supported cloud voices are {', '.join(CLOUD)}")
    return _plugin(spec)


def named_voices(voices: object) -> dict[str, str | list[str]]:
    """The setting `voices` as a table from names to specs. It may also be a list of `NAME=SPEC` or `SPEC`.

    No error shows a spec, which may hold a key.
    """
    voices = [voices] if isinstance(voices, str) else voices
    if isinstance(voices, list | tuple) and all(isinstance(each, str) for each in voices):
        pairs = [_named(entry.strip()) for each in voices for entry in each.split(",") if entry.strip()]
    elif isinstance(voices, dict):
        pairs = list(voices.items())
    else:
        raise FirstwordError("bad voices; it should be a list of NAME=SPEC, or a table from names to specs")
    named: dict[str, str | list[str]] = {}
    for name, spec in pairs:
        if not (isinstance(name, str) and re.fullmatch(NAME, name)):
            raise FirstwordError("bad name in voices; use up to 64 letters, digits, spaces, dots and dashes")
        if name in (*named, *DEFAULT_NAMES):
            raise FirstwordError(f"the name {name!r} in voices is taken; give that voice another, as NAME=SPEC")
        chain = list(spec) if isinstance(spec, list | tuple) else [spec]
        if not chain or not all(isinstance(each, str) and each.strip() for each in chain):
            raise FirstwordError(f"bad voice {name!r} in voices; give it a spec such as {DEFAULT_VOICE}")
        named[name] = chain if len(chain) > 1 else chain[0]
    return named


def _named(entry: str) -> tuple[str, str]:
    if given := re.fullmatch(rf"({NAME}?)\s*=\s*(.*)", entry.strip(), re.DOTALL):
        return given[1], given[2]
    if plain := re.fullmatch(r"(?:[\w.]+:)?(\w[\w+-]*)", entry):
        return plain[1], entry
    raise FirstwordError("a voice in voices has a path, an address or options, so it needs a name; write NAME=SPEC")


def _plugin(spec: str) -> Voice:
    found = plugins.load(
        spec, ENTRY_POINTS, "voice", [*LOCAL, *CLOUD, "wyoming://HOST:PORT", "a name from `firstword voices`"]
    )
    if not hasattr(found, "speak"):
        raise FirstwordError(f"{spec} is not a voice; wrap a function in firstword.tts.FunctionVoice")
    return cast(Voice, found)
