"""Where each OpenAI-compatible service is, which key it gets, and how it differs from the others."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from firstword.agent.llm.messages import with_signatures, without_signatures
from firstword.pipeline.contracts import Message
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import Service, address_from, checked_url, key_from, required_key
from firstword.pipeline.net.environment import groq_address, openai_headers

OLLAMA_PORT = 11434
DEFAULT_MODELS = {
    "openai": "gpt-5.4-mini",
    "groq": "openai/gpt-oss-20b",
    "anthropic": "claude-haiku-5-5",
    "gemini": "gemini-3.5-flash-lite",
}
# For each service: a pattern for a model's name, and the levels of reasoning to try on it, the lowest first.
REASONING_LEVELS: dict[str, dict[str, tuple[str, ...]]] = {
    "openai": {r"gpt-[34]|chatgpt": (), r"^o\d|gpt-oss": ("low",), r"gpt-5(-|$)": ("minimal",), "": ("none", "low")},
    "groq": {"gpt-oss": ("low",), "qwen": ("none",)},
    "ollama": {"gpt-oss": ("low",), "": ("none",)},  # gpt-oss ignores "none" there, and does not refuse it
    "gemini": {r"2\.5-flash": ("none", "minimal"), r"-pro|-3\.[7-9]|-[4-9]": ("low",), "": ("minimal", "low")},
    "anthropic": {"sonnet-5-[5-9]": ("between_tools",), "fable|mythos|opus-5-[5-9]": (), "": ("disabled",)},
}


@dataclass(frozen=True, kw_only=True)
class LLMService(Service):
    """With no `model`, the first that the server lists is used."""

    kind: str = "LLM"
    if_rejected: str = "check the model, and llm_parameters if it is set"
    own_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What the service needs beside a bearer token."""
    limit_parameter: str = "max_tokens"
    least_reasoning: tuple[dict[str, Any], ...] = ()
    """Parameters that get the first word soonest. Each is tried if the server objects to the one before."""
    usage_on_request: bool = True
    strict_roles: bool = False
    adapt_calls: Callable[[list[Message]], list[Message]] = without_signatures
    ollama_api: str | None = None
    """Where to have the model loaded, since Ollama unloads idle ones, and to learn its context."""


def least_reasoning(kind: str, model: str) -> tuple[dict[str, Any], ...]:
    levels = next((each for name, each in REASONING_LEVELS[kind].items() if re.search(name, model.lower())), ())
    if kind == "anthropic":  # it ignores reasoning_effort
        return tuple({"thinking": {"type": level}} for level in levels)
    return tuple({"reasoning_effort": level} for level in levels)


def reasoning_parameter(spec: str, model: str | None = None) -> str | None:
    """The line for `[llm_parameters]` that leaves the least reasoning, or None if none is known. It needs no key.

    A named service is sent this by default.
    """
    kind, _, named = spec.strip().partition(":")
    if kind.lower() in ("http", "https"):  # llama.cpp, vLLM and SGLang
        if "gpt-oss" in (model or "").lower():
            return 'chat_template_kwargs.reasoning_effort = "low"'
        return "chat_template_kwargs.enable_thinking = false"
    if kind not in NAMED or not (choices := least_reasoning(kind, model or named or DEFAULT_MODELS.get(kind, ""))):
        return None
    [(name, value)] = choices[0].items()
    return f"{name}.type = {json.dumps(value['type'])}" if isinstance(value, dict) else f"{name} = {json.dumps(value)}"


def openai(model: str) -> LLMService:
    url = address_from("OPENAI_BASE_URL", "https://api.openai.com/v1")
    return replace(_hosted("OpenAI", url, model), headers=openai_headers())


def groq(model: str) -> LLMService:
    return replace(_hosted("Groq", groq_address(), model), usage_on_request=False)  # it always gives it


def anthropic(model: str) -> LLMService:
    # Anthropic's own client reads the same variable, and expects it to lack the version.
    url = urlsplit(address_from("ANTHROPIC_BASE_URL", "https://api.anthropic.com"))
    service = _hosted("Anthropic", url._replace(path=f"{url.path.removesuffix('/v1')}/v1").geturl(), model)
    # The list of models is the native one, which takes the native headers.
    return replace(
        service, own_headers={"x-api-key": service.key, "anthropic-version": "2023-06-01"}, strict_roles=True
    )


def gemini(model: str) -> LLMService:
    url = address_from("GEMINI_BASE_URL", "https://generativelanguage.googleapis.com/v1beta/openai")
    service = _hosted("Gemini", url, model)
    return replace(service, limit_parameter="max_tokens", strict_roles=True, adapt_calls=with_signatures)


def ollama(model: str) -> LLMService:
    if not model:
        raise FirstwordError("Ollama needs a model; name one that `ollama list` shows, as in ollama:llama3.2")
    host = os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    url = urlsplit(checked_url(host if "://" in host else f"http://{host}", "OLLAMA_HOST"))
    if "://" not in host and url.port is None:
        url = url._replace(netloc=f"{url.netloc}:{OLLAMA_PORT}")
    if url.hostname == "0.0.0.0":  # the server reads this variable too, as where to listen
        url = url._replace(netloc=url.netloc.replace("0.0.0.0", "127.0.0.1"))
    root = url.geturl().removesuffix("/v1")
    return LLMService(
        name="Ollama",
        base_url=f"{root}/v1",
        model=model,
        least_reasoning=least_reasoning("ollama", model),
        ollama_api=f"{root}/api",
        if_unreachable="start it with `ollama serve`, or set OLLAMA_HOST",
        if_not_found=f"fetch the model with `ollama pull {model}`",
    )


def at_url(url: str, model: str | None) -> LLMService:
    variable, key = key_from("FIRSTWORD_LLM_API_KEY")
    url = checked_url(url, "the LLM's base URL")
    # Calls go back as they came, since this may be a gateway to Gemini.
    return LLMService(
        name="the LLM server",
        base_url=url,
        model=model or "",
        key_variable=variable,
        key=key,
        adapt_calls=list,
    )


NAMED: dict[str, Callable[[str], LLMService]] = {
    "openai": openai,
    "groq": groq,
    "anthropic": anthropic,
    "gemini": gemini,
    "ollama": ollama,
}


def _hosted(name: str, url: str, model: str) -> LLMService:
    key_variable, model = f"{name.upper()}_API_KEY", model or DEFAULT_MODELS[name.lower()]
    return LLMService(
        name=name,
        base_url=url,
        model=model,
        key_variable=key_variable,
        key=required_key(name, key_variable, "the embedded model with --llm local"),
        url_variable=f"{name.upper()}_BASE_URL",
        limit_parameter="max_completion_tokens",
        least_reasoning=least_reasoning(name.lower(), model),
        if_not_found=f"check that your account has the model {model}, or choose another with --model",
    )
