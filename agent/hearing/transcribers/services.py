"""Where each transcription service is, and which key it gets."""

from dataclasses import replace

from firstword.pipeline.net import Service, address_from, checked_url, key_from, required_key
from firstword.pipeline.net.environment import AZURE_REGION_VARIABLE, groq_address, openai_headers

UNNAMED_MODEL = "whisper-1"  # compatible servers take this for whichever model they have loaded
KEYLESS = "the embedded transcriber, whisper"


def openai(model: str) -> Service:
    url = address_from("OPENAI_BASE_URL", "https://api.openai.com/v1")
    return replace(_hosted("OpenAI", url, model or "gpt-transcribe"), headers=openai_headers())


def groq(model: str) -> Service:
    return _hosted("Groq", groq_address(), model or "whisper-large-v3-turbo")


def deepgram(model: str) -> Service:
    service = _hosted("Deepgram", address_from("DEEPGRAM_BASE_URL", "https://api.deepgram.com"), model or "nova-3")
    return replace(service, if_rejected=service.if_not_found)  # it answers 400 to a model that it lacks


def azure() -> Service:
    key_variable, url_variable = "AZURE_SPEECH_KEY", "AZURE_STT_BASE_URL"
    fix = f"check the network and {AZURE_REGION_VARIABLE}, and {url_variable} if it is set"
    return Service(
        name="Azure",
        kind="transcriber",
        key_variable=key_variable,
        key=required_key("Azure", key_variable, KEYLESS),
        base_url=address_from(url_variable, "https://{region}.stt.speech.microsoft.com"),
        if_unreachable=fix,
        if_not_found=fix,
    )


def at_url(spec: str) -> Service:
    """`spec` is a base URL, with `#MODEL` after it if the server needs one named."""
    url, _, model = spec.partition("#")
    key_variable, key = key_from("FIRSTWORD_TRANSCRIBER_API_KEY")
    return Service(
        name="the transcription server",
        kind="transcriber",
        base_url=checked_url(url, "the transcriber's base URL", "/audio/transcriptions"),
        model=model or UNNAMED_MODEL,
        key_variable=key_variable,
        key=key,
        if_not_found="check the base URL, which usually ends in /v1, and name the model after it as #MODEL",
    )


def _hosted(name: str, url: str, model: str) -> Service:
    key_variable = f"{name.upper()}_API_KEY"
    return Service(
        name=name,
        kind="transcriber",
        base_url=url,
        model=model,
        key_variable=key_variable,
        key=required_key(name, key_variable, KEYLESS),
        url_variable=f"{name.upper()}_BASE_URL",
        if_not_found=f"check that your account has the model {model}, or name another as {name.lower()}:MODEL",
    )
