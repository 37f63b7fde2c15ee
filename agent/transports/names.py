"""The model and voice names that a client may send. They choose nothing: each stands for the configured backend."""

import re
from collections.abc import Sequence

from firstword.agent.settings import Settings
from firstword.agent.transports.refusals import Refused

OPENAI_VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer"),
    "verse",
)
OPENAI_MODELS = re.compile(r"(gpt|tts|whisper|chatgpt)-[a-z0-9.-]{1,60}")
OURS = ("", "default", "firstword")


def check_voice(name: object, settings: Settings) -> None:
    if name is not None and name not in (*OURS, *OPENAI_VOICES, *_names(settings.voice)):
        # The name is not repeated: it may be a URL with a key in it.
        message = 'this server has no such voice; leave it out, or use one of OpenAI\'s names, like "alloy"'
        raise Refused("invalid_value", message, "voice")


def check_model(name: object, settings: Settings) -> None:
    configured = _names(settings.llm, settings.voice, settings.transcriber, settings.model or "")
    if name is not None and name not in (*OURS, *configured) and not OPENAI_MODELS.fullmatch(str(name)):
        message = 'this server has no such model; leave it out, or use one of OpenAI\'s names, like "gpt-realtime"'
        raise Refused("invalid_value", message, "model")


def _names(*chains: str | Sequence[str]) -> list[str]:
    """Each spec, with and without its kind."""
    specs = [spec for chain in chains for spec in ([chain] if isinstance(chain, str) else chain)]
    return [*specs, *(spec.partition(":")[2] for spec in specs)]
