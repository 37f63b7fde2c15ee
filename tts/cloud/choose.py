"""Reads `KIND[:[VOICE][?model=M&language=L]]`, or a base URL with `?voice=V&model=M&language=L`.

A Wyoming server is `wyoming://HOST:PORT[/VOICE][?voice=V&speaker=S&language=L]`.
"""

import re
from urllib.parse import unquote

from firstword.pipeline.contracts import Voice
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import address_from, checked_url, key_from, required_key
from firstword.tts.cloud.vendors import COMPATIBLE, LANGUAGE_CODE, VENDORS, WYOMING, Vendor, VoiceService
from firstword.tts.cloud.voice import AdjustableVoice, CloudVoice

OPTIONS = ("voice", "model", "language")
WYOMING_OPTIONS, WYOMING_PORT = ("voice", "speaker", "language"), 10200


def choose_cloud_voice(spec: str, *, speed: float = 1.0) -> Voice:
    """No request is made until the voice is entered."""
    head, _, query = spec.partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    if head.partition(":")[0].lower() == "wyoming":
        return CloudVoice(_wyoming(head, {name: unquote(value) for name, _, value in pairs}), speed)
    options = {name: unquote(value) for name, _, value in pairs if name in OPTIONS}
    others = ["".join(pair) for pair in pairs if pair[0] not in OPTIONS]
    kind, _, voice = head.partition(":")
    vendor = VENDORS.get(kind, COMPATIBLE)
    key = key_from(vendor.key_variable)[1]
    if vendor is COMPATIBLE:
        if "#" in spec:
            raise FirstwordError("the voice's base URL has a #; add options like this: ?voice=NAME&model=NAME")
        voice, url = "", checked_url(f"{head}?{'&'.join(others)}", "the voice's base URL", "/audio/speech")
    elif others or ("model" in options and not vendor.default_model):
        known = "model and language" if vendor.default_model else "language"
        raise FirstwordError(f"{vendor.name} takes only {known} after the ?; write it like {kind}:VOICE?language=de")
    else:
        required_key(vendor.name, vendor.key_variable, "a local voice")
        url = address_from(vendor.url_variable, vendor.url)
    voice = options.get("voice") or voice or vendor.default_voice
    model = options.get("model") or vendor.default_model
    if not (voice + model).isprintable():
        raise FirstwordError("the name of the voice or its model holds characters that no name has; type it again")
    named = options.get("language", "")
    service = VoiceService(
        name=vendor.name,
        vendor=vendor,
        base_url=url,
        url_variable=vendor.url_variable,
        key=key,
        key_variable=vendor.key_variable,
        voice=voice,
        model=model,
        language=_language(vendor, voice, named),
        language_named=bool(named),
    )
    return (AdjustableVoice if vendor.speeds else CloudVoice)(service, speed)


def _wyoming(head: str, options: dict[str, str]) -> VoiceService:
    from firstword.pipeline.net.wyoming import checked_address

    if options.keys() - WYOMING_OPTIONS:
        raise FirstwordError("a Wyoming voice takes only voice, speaker and language after the ?; leave the rest out")
    address, _, voice = head.partition("://")[2].partition("/")
    voice, named = options.get("voice") or unquote(voice.strip("/")), options.get("language", "")
    return VoiceService(
        name=WYOMING.name,
        vendor=WYOMING,
        base_url=checked_address(f"wyoming://{address}", "the voice's address", WYOMING_PORT),
        voice=voice,
        speaker=options.get("speaker", ""),
        language=_language(WYOMING, voice, named),
        language_named=bool(named),
        if_not_found="check that the port is that of a Wyoming text-to-speech server",
        if_rejected="check the name of the voice, and that server's log",
    )


def _language(vendor: Vendor, voice: str, named: str) -> str:
    if not named:
        found = re.search(vendor.language_in_name, voice)
        return (found and found[0]) or vendor.language
    if not re.fullmatch(LANGUAGE_CODE, named):
        raise FirstwordError(f"{named!r} is not a language code; write it like de or pt-BR")
    language, *rest = re.split("[-_]", named)
    return "-".join([language.lower(), *rest])
