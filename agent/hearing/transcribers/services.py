"""Where each transcription service is, and which key it gets."""

import os
import re
from dataclasses import replace

from firstword.agent.llm import services as llm_services
from firstword.agent.llm.services import Service
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.network import checked_url, key_from

UNNAMED_MODEL = "whisper-1"  # compatible servers take this for whichever model they have loaded


def openai(model: str) -> Service:
    return _hosted("OpenAI", model or "gpt-transcribe", "https://api.openai.com/v1")


def groq(model: str) -> Service:
    service = _hosted("Groq", model or "whisper-large-v3-turbo", "https://api.groq.com")
    # The LLM reads the same variable, and knows which path to add to it.
    return replace(service, base_url=llm_services.groq("").base_url)


def deepgram(model: str) -> Service:
    return _hosted("Deepgram", model or "nova-3", "https://api.deepgram.com")


def azure() -> Service:
    key_variable, url_variable = "AZURE_SPEECH_KEY", "AZURE_STT_BASE_URL"
    key = _required_key("Azure", key_variable)
    if not (url := _address(url_variable)):
        region = os.environ.get("AZURE_SPEECH_REGION", "").strip()
        if not re.fullmatch(r"[A-Za-z0-9]+", region):
            raise FirstwordError("Azure needs the region of its key; set AZURE_SPEECH_REGION to one such as westeurope")
        url = f"https://{region}.stt.speech.microsoft.com"
    fix = f"check the network and AZURE_SPEECH_REGION, and {url_variable} if it is set"
    return Service("Azure", url, None, key_variable, key, if_unreachable=fix, if_not_found=fix)


def at_url(spec: str) -> Service:
    """`spec` is a base URL, with `#MODEL` after it if the server needs one named."""
    url, _, model = spec.partition("#")
    url = checked_url(url.rstrip("/").removesuffix("/audio/transcriptions"), "the transcriber's base URL")
    return Service(
        "the transcription server",
        url,
        model or UNNAMED_MODEL,
        *key_from("FIRSTWORD_TRANSCRIBER_API_KEY"),
        if_not_found="check the base URL, which usually ends in /v1, and name the model after it as #MODEL",
    )


def _hosted(name: str, model: str, default_url: str) -> Service:
    key_variable, url_variable = f"{name.upper()}_API_KEY", f"{name.upper()}_BASE_URL"
    return Service(
        name,
        _address(url_variable) or default_url,
        model,
        key_variable,
        _required_key(name, key_variable),
        if_unreachable=f"check the network, and {url_variable} if it is set",
        if_not_found=f"check that your account has the model {model}, or name another as {name.lower()}:MODEL",
    )


def _required_key(name: str, variable: str) -> str:
    if not (key := key_from(variable)[1]):
        raise FirstwordError(f"{name} needs a key; set {variable}, or use the embedded transcriber, whisper")
    return key


def _address(variable: str) -> str:
    url = os.environ.get(variable, "").strip()
    return url and checked_url(re.sub(r"^ws", "http", url), variable)
