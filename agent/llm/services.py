"""Where each OpenAI-compatible service is, which key it gets, and how it differs from the others."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.network import checked_url, key_from, without_secrets

OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Service:
    name: str
    base_url: str
    model: str | None
    """None to take the first that the server lists."""
    key_variable: str | None = None
    key: str = field(default="", repr=False)
    limit_parameter: str = "max_tokens"
    reasoning_effort: str | None = None
    preload_url: str | None = None
    """Where to ask for the model to be loaded, on a server that unloads idle ones."""
    if_unreachable: str = "check the address, and that the server is running"
    if_not_found: str = "check the model's name, and the base URL, which usually ends in /v1"

    @property
    def label(self) -> str:
        return f"{self.name} at {without_secrets(self.base_url)}"


def openai(model: str) -> Service:
    return _hosted("OpenAI", "https://api.openai.com/v1", model or "gpt-5.4-mini")


def groq(model: str) -> Service:
    # Groq's own client reads the same variable, and expects it to have no path.
    return _hosted("Groq", "https://api.groq.com", model or "openai/gpt-oss-20b", default_path="/openai/v1")


def ollama(model: str) -> Service:
    if not model:
        raise FirstwordError("Ollama needs a model; name one that `ollama list` shows, as in ollama:llama3.2")
    host = os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    url = urlsplit(checked_url(host if "://" in host else f"http://{host}", "OLLAMA_HOST"))
    if "://" not in host and url.port is None:
        url = url._replace(netloc=f"{url.netloc}:{OLLAMA_PORT}")
    if url.hostname == "0.0.0.0":  # the server reads this variable too, as where to listen
        url = url._replace(netloc=url.netloc.replace("0.0.0.0", "127.0.0.1"))
    root = url.geturl().removesuffix("/v1")
    return Service(
        "Ollama",
        f"{root}/v1",
        model,
        reasoning_effort="none",
        preload_url=f"{root}/api/generate",
        if_unreachable="start it with `ollama serve`, or set OLLAMA_HOST",
        if_not_found=f"fetch the model with `ollama pull {model}`",
    )


def at_url(url: str, model: str | None) -> Service:
    return Service(
        "the LLM server", checked_url(url, "the LLM's base URL"), model or None, *key_from("FIRSTWORD_LLM_API_KEY")
    )


NAMED: dict[str, Callable[[str], Service]] = {"openai": openai, "groq": groq, "ollama": ollama}


def _hosted(name: str, default_url: str, model: str, default_path: str = "") -> Service:
    key_variable, key = key_from(f"{name.upper()}_API_KEY")
    if not key:
        raise FirstwordError(f"{name} needs a key; set {key_variable}, or use the embedded model with --llm local")
    url_variable = f"{name.upper()}_BASE_URL"
    url = urlsplit(checked_url(os.environ.get(url_variable, "").strip() or default_url, url_variable))
    return Service(
        name,
        url._replace(path=url.path or default_path).geturl(),
        model,
        key_variable,
        key,
        limit_parameter="max_completion_tokens",
        if_unreachable=f"check the network, and {url_variable} if it is set",
        if_not_found=f"check that your account has the model {model}, or choose another with --model",
    )
