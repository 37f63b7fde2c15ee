"""Reads what a server says of its models. No I/O."""

from typing import Any

# As vLLM, Groq, OpenRouter and Ollama, Anthropic, and Mistral name it. llama.cpp's is `n_ctx`, under `meta`.
CONTEXT_KEYS = ("n_ctx", "max_model_len", "context_window", "context_length", "max_input_tokens", "max_context_length")


def contexts_in(listing: Any) -> dict[str, int | None]:
    """Each model's context in tokens, by name, from `/models` or from Ollama's `/api/ps`."""
    try:
        return {str(model.get("id") or model["name"]): _context(model) for model in _models(listing)}
    except (KeyError, TypeError, AttributeError):
        return {}


def context_of(model: str, contexts: dict[str, int | None]) -> int | None:
    """A server that has one model answers to any name."""
    only = next(iter(contexts.values())) if len(contexts) == 1 else None
    return contexts.get(model, only)


def _models(listing: Any) -> Any:
    return listing["data"] if "data" in listing else listing["models"]


def _context(model: dict[str, Any]) -> int | None:
    facts = model | (model["meta"] if isinstance(model.get("meta"), dict) else {})
    return next((size for key in CONTEXT_KEYS if type(size := facts.get(key)) is int and size > 0), None)
