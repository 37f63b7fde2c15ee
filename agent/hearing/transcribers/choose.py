"""Turns a transcriber's name into a transcriber."""

import inspect
import re
from typing import cast

from firstword.agent.hearing.transcribers import services
from firstword.agent.hearing.transcribers.contract import Transcriber
from firstword.agent.hearing.transcribers.deepgram import DeepgramTranscriber
from firstword.agent.hearing.transcribers.uploading import AzureTranscriber, OpenAITranscriber
from firstword.agent.hearing.transcribers.whisper import DEFAULT_REPO, Whisper
from firstword.agent.hearing.transcribers.wyoming import WyomingTranscriber
from firstword.pipeline import plugins
from firstword.pipeline.errors import FirstwordError

_ENTRY_POINTS = "firstword.transcribers"
_BUILT_IN = [
    "whisper[:HUB_REPO_OR_FOLDER]",
    "openai[:MODEL]",
    "groq[:MODEL]",
    "deepgram[:MODEL]",
    "azure",
    "wyoming://HOST:PORT",
]


def choose_transcriber(spec: str, *, language: str = "en") -> Transcriber:
    """The backend that `spec` names. Nothing is loaded and no request is made until it is entered.

    `language` is a code such as "en" or "de-AT". Plug-ins are not told it.
    """
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*", language):
        raise FirstwordError(f"{language!r} is not a language code; write it like en or de-AT")
    language = language.replace("_", "-")

    spec = spec.strip()
    kind, _, named = spec.partition(":")
    if kind == "whisper":
        return Whisper(named or DEFAULT_REPO, language=language)
    if kind == "openai":
        return OpenAITranscriber(services.openai(named), language)
    if kind == "groq":
        return OpenAITranscriber(services.groq(named), language)
    if kind.lower() in ("http", "https"):
        return OpenAITranscriber(services.at_url(spec), language)
    if kind.lower() == "wyoming":
        return WyomingTranscriber(spec, language)
    if kind == "deepgram":
        return DeepgramTranscriber(services.deepgram(named), language)
    if spec == "azure":
        return AzureTranscriber(services.azure(), language)
    return _plugin(spec)


def _plugin(spec: str) -> Transcriber:
    found = plugins.load(spec, _ENTRY_POINTS, "transcriber", _BUILT_IN)
    if not (callable(found) and any(map(inspect.iscoroutinefunction, (found, type(found).__call__)))):
        raise FirstwordError(
            f"{spec} is not a transcriber; write it as `async def transcribe(samples)` that returns text"
        )
    return cast(Transcriber, found)
