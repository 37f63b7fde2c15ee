"""The names that a client may send. Only those in the setting `voices` choose anything, and none is read as a spec."""

import re
from collections.abc import Iterable, Sequence

from firstword.agent.settings import Settings
from firstword.agent.transports.refusals import Refused
from firstword.tts.choose import DEFAULT_NAMES, named_voices

OPENAI_VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer"),
    "verse",
)
OPENAI_MODELS = re.compile(r"(gpt|tts|whisper|chatgpt)-[a-z0-9.-]{1,60}")
DEFAULT = DEFAULT_NAMES[0]
OURS = ("", *DEFAULT_NAMES)


def check_voice(name: object, settings: Settings) -> str | None:
    """The name if it is one of the owner's `voices`, or None if it stands for the main voice."""
    name = name.get("id", name) if isinstance(name, dict) else name  # how OpenAI's clients name a custom voice
    if isinstance(name, str) and name in named_voices(settings.voices):
        return name
    if name is not None and name not in (*OURS, *OPENAI_VOICES, *_names(settings.voice)):
        # The name is not repeated: it may be a URL with a key in it.
        others = ", ".join(named_voices(settings.voices)) or 'OpenAI\'s names, like "alloy"'
        raise Refused("invalid_value", f"this server has no such voice; leave it out, or use one of {others}", "voice")
    return None


def is_model(name: object, settings: Settings) -> bool:
    configured = _names(settings.llm, settings.voice, settings.transcriber, settings.model or "")
    return name in (*OURS, *configured) or bool(OPENAI_MODELS.fullmatch(str(name)))


def check_model(name: object, settings: Settings) -> None:
    if name is not None and not is_model(name, settings):
        message = 'this server has no such model; leave it out, or use one of OpenAI\'s names, like "gpt-realtime"'
        raise Refused("invalid_value", message, "model")


def check_language(possible: Iterable[str], language: str) -> None:
    """The transcriber listens for one language, and would turn any other into wrong words without a sign."""
    named = {without_region(each) for each in possible} - {""}
    if named and named.isdisjoint((own := without_region(language), "auto")):
        message = f"this server transcribes only {own}; leave the language out, or serve another with --language"
        raise Refused("invalid_value", message, "language")


def without_region(language: str) -> str:
    return re.split("[-_]", language.strip().lower(), maxsplit=1)[0]


def _names(*chains: str | Sequence[str]) -> list[str]:
    """Each spec, with and without its kind."""
    specs = [spec for chain in chains for spec in ([chain] if isinstance(chain, str) else chain)]
    return [*specs, *(spec.partition(":")[2] for spec in specs)]
