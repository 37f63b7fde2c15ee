"""Where each OpenAI-compatible service is, which key it gets, and how it differs from the others."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import Service, address_from, checked_url, key_from, required_key
from firstword.pipeline.net.environment import groq_address, openai_headers

OLLAMA_PORT = 11434


@dataclass(frozen=True, kw_only=True)
class LLMService(Service):
    """With no `model`, the first that the server lists is used."""

    kind: str = "LLM"
    limit_parameter: str = "max_tokens"
    reasoning_effort: str | None = None
    preload_url: str | None = None
    """Where to ask for the model to be loaded, on a server that unloads idle ones."""


def openai(model: str) -> LLMService:
    url = address_from("OPENAI_BASE_URL", "https://api.openai.com/v1")
    return replace(_hosted("OpenAI", url, model or "gpt-5.4-mini"), headers=openai_headers())


def groq(model: str) -> LLMService:
    return _hosted("Groq", groq_address(), model or "openai/gpt-oss-20b")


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
        reasoning_effort="none",
        preload_url=f"{root}/api/generate",
        if_unreachable="start it with `ollama serve`, or set OLLAMA_HOST",
        if_not_found=f"fetch the model with `ollama pull {model}`",
    )


def at_url(url: str, model: str | None) -> LLMService:
    variable, key = key_from("FIRSTWORD_LLM_API_KEY")
    url = checked_url(url, "the LLM's base URL")
    return LLMService(name="the LLM server", base_url=url, model=model or "", key_variable=variable, key=key)


NAMED: dict[str, Callable[[str], LLMService]] = {"openai": openai, "groq": groq, "ollama": ollama}


def _hosted(name: str, url: str, model: str) -> LLMService:
    key_variable = f"{name.upper()}_API_KEY"
    return LLMService(
        name=name,
        base_url=url,
        model=model,
        key_variable=key_variable,
        key=required_key(name, key_variable, "the embedded model with --llm local"),
        url_variable=f"{name.upper()}_BASE_URL",
        limit_parameter="max_completion_tokens",
        if_not_found=f"check that your account has the model {model}, or choose another with --model",
    )
