"""Turns the text after `--llm` into a language model."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from firstword.agent.llm.local import LocalLLM
from firstword.agent.llm.paced import PacedLLM
from firstword.pipeline import plugins
from firstword.pipeline.contracts import LanguageModel
from firstword.pipeline.errors import FirstwordError

_DEFAULT_REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_LLM = f"local:{_DEFAULT_REPO}"

_ENTRY_POINTS = "firstword.llms"
_BUILT_IN = [
    "local[:HUB_REPO_OR_FOLDER]",
    "openai[:MODEL]",
    "groq[:MODEL]",
    "anthropic[:MODEL]",
    "gemini[:MODEL]",
    "ollama:MODEL",
    "paced",
]


def choose_llm(
    spec: str,
    *,
    model: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> LanguageModel:
    """The backend that `spec` names. Nothing is loaded and no request is made until it is entered.

    `model` replaces the one in `spec`. `paced` and plug-ins take none of the options.
    `parameters` go into the body of each chat request to a server, and `headers` with every request.
    """
    if max_tokens is not None and max_tokens < 1:
        raise FirstwordError(f"max_tokens is {max_tokens}; give 1 or more")
    if temperature is not None and not 0 <= temperature < math.inf:
        raise FirstwordError(f"temperature is {temperature}; give 0 or more")

    spec = spec.strip()
    kind, _, named = spec.partition(":")
    if spec == "paced":
        return PacedLLM()
    if kind == "local":
        return LocalLLM(model or named or _DEFAULT_REPO, max_tokens=max_tokens, temperature=temperature)
    if kind in ("anthropic", "gemini") and named.isidentifier():  # no model is named so: it is a user's gemini.py
        return _plugin(spec)

    from firstword.agent.llm import services
    from firstword.agent.llm.parameters import checked_headers, checked_parameters
    from firstword.agent.llm.remote import RemoteLLM

    if kind in services.NAMED:
        service = services.NAMED[kind](model or named)
    elif kind.lower() in ("http", "https"):
        service = services.at_url(spec, model)
    else:
        return _plugin(spec)
    service = replace(service, headers={**service.headers, **checked_headers(headers or {})})
    parameters = checked_parameters(parameters or {})
    return RemoteLLM(service, max_tokens=max_tokens, temperature=temperature, parameters=parameters)


def _plugin(spec: str) -> LanguageModel:
    found = plugins.load(spec, _ENTRY_POINTS, "LLM", _BUILT_IN)
    if not callable(found) or inspect.iscoroutinefunction(found) or inspect.isgeneratorfunction(found):
        raise FirstwordError(f"{spec} is not a language model; write it as `async def llm(messages)` that yields text")
    return cast(LanguageModel, found)
