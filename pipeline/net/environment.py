"""Reads and checks the addresses and keys that users give."""

import os
import re
from urllib.parse import urlsplit

from firstword.pipeline.errors import FirstwordError

AZURE_REGION_VARIABLE = "AZURE_SPEECH_REGION"


def key_from(variable: str) -> tuple[str, str]:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise FirstwordError(f"{variable} holds characters that no key has; copy the key again")
    return variable, key


def required_key(name: str, variable: str, keyless: str) -> str:
    """`keyless` names what the user could use instead."""
    if not (key := key_from(variable)[1]):
        raise FirstwordError(f"{name} needs a key; set {variable}, or use {keyless}")
    return key


def checked_url(text: str, source: str, pasted: str = "/chat/completions") -> str:
    """A base URL, tidied of the ending that people paste with it."""
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url._replace(path=url.path.rstrip("/").removesuffix(pasted)).geturl()
    except ValueError:
        pass
    raise FirstwordError(f"{source} is not a valid address; write it like http://localhost:8000/v1")


def address_from(variable: str, default: str) -> str:
    """The base URL in `variable`, or else `default`. An Azure default holds `{region}`."""
    if text := os.environ.get(variable, "").strip():
        return checked_url(re.sub(r"^ws", "http", text), variable)
    region = os.environ.get(AZURE_REGION_VARIABLE, "").strip()
    if "{region}" in default and not re.fullmatch(r"[A-Za-z0-9]+", region):
        raise FirstwordError(
            f"Azure needs the region of its key; set {AZURE_REGION_VARIABLE} to one such as westeurope"
        )
    return default.format(region=region)


def groq_address() -> str:
    """Groq's own client reads the same variable, and expects it to have no path."""
    url = urlsplit(address_from("GROQ_BASE_URL", "https://api.groq.com"))
    return url._replace(path=url.path or "/openai/v1").geturl()


def openai_headers() -> dict[str, str]:
    """What OpenAI's own client reads from the environment, besides the key. They are for OpenAI alone."""
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    headers = {"OpenAI-Organization": key_from("OPENAI_ORG_ID")[1], "OpenAI-Project": key_from("OPENAI_PROJECT_ID")[1]}
    headers |= {name.strip(): value.strip() for name, _, value in lines}
    return {name: value for name, value in headers.items() if value}


def is_loopback(host: str | None) -> bool:
    """A proxy cannot reach a server on this machine."""
    return host in ("localhost", "127.0.0.1", "::1")
