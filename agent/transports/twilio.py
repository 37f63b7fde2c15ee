"""Twilio: its media stream, its signatures, and the two things that are asked of its REST API."""

import base64
import hmac
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

import anyio
from starlette.websockets import WebSocket

from firstword.agent.transports.phone import Audio, Key, Mark, Message, PhoneTransport, Stop
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import Service, address_from, key_from

__all__ = ["place_call"]

TOKEN_VARIABLE, ACCOUNT_VARIABLE, URL_VARIABLE = "TWILIO_AUTH_TOKEN", "TWILIO_ACCOUNT_SID", "TWILIO_BASE_URL"
VOICE_PATH, STREAM_PATH = "/twilio/voice", "/twilio/stream"
REQUEST_S = 15.0
TRANSFER_S = 3.0  # for Twilio to end the stream itself; closing it sooner could drop the call


class TwilioTransport(PhoneTransport):
    """`start` is the `start` field of the stream's first message."""

    def __init__(self, socket: WebSocket, start: Message, *, caller: str | None = None) -> None:
        super().__init__(socket, caller=caller, call_id=start["callSid"])
        self._account, self._stream = start["accountSid"], {"streamSid": start["streamSid"]}

    def read(self, message: Message, /) -> Audio | Mark | Key | Stop | None:
        match message["event"]:
            case "media" if (media := message["media"]).get("track", "inbound") == "inbound":
                return Audio(media["payload"], int(media["chunk"]) if "chunk" in media else None)
            case "mark":
                return Mark(message["mark"]["name"])
            case "dtmf":
                return Key(message["dtmf"]["digit"])
            case "stop":
                return Stop()
        return None

    def audio_message(self, payload: str, /) -> Message:
        return {"event": "media", **self._stream, "media": {"payload": payload}}

    def mark_message(self, name: str, /) -> Message:
        return {"event": "mark", **self._stream, "mark": {"name": name}}

    def clear_message(self) -> Message:
        return {"event": "clear", **self._stream}

    async def transfer(self, to: str, /) -> None:
        dial = SubElement(response := Element("Response"), "Dial")
        (SubElement(dial, "Sip") if to.lower().startswith("sip:") else dial).text = printable(to)
        await _post(self._account, f"Calls/{_checked_sid(self.call_id, 'the call')}", {"Twiml": _xml(response)})
        await anyio.sleep(TRANSFER_S)


async def place_call(to: str, *, from_: str, public_url: str | None = None) -> str:
    """Ring `to` from your Twilio number. The server at `public_url` takes the call, whose id this returns."""
    if not (public_url := public_url or os.environ.get("FIRSTWORD_PUBLIC_URL")):
        raise FirstwordError("the call needs a server to take it; give public_url, or set FIRSTWORD_PUBLIC_URL")
    form = {"To": to, "From": from_, "Url": checked_public_url(public_url) + VOICE_PATH}
    call = await _post(_required(ACCOUNT_VARIABLE), "Calls", form)
    if not isinstance(call, dict) or not isinstance(sid := call.get("sid"), str):
        raise FirstwordError(f"Twilio's answer named no call; check {URL_VARIABLE} if it is set")
    return sid


def checked_public_url(text: str) -> str:
    """Tidied of what people paste with it."""
    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        is_plain = text.isascii() and text.isprintable() and not re.search(r"[\s?#@]", text)
        if url.scheme in ("https", "wss") and url.hostname and url.port != 0 and is_plain:
            return f"https://{url.netloc}{url.path.rstrip('/').removesuffix(VOICE_PATH)}"
    except ValueError:
        pass
    raise FirstwordError("public_url is not an address that Twilio can stream to; write it like https://example.com")


def is_signed(signature: str, auth_token: str, url: str, form: Iterable[tuple[str, str]] = ()) -> bool:
    """Twilio may sign the address with or without its port, and a stream's with a slash after it."""
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    fields = "".join(name + value for name, value in sorted(set(form)))
    return any(
        hmac.compare_digest(_signature(auth_token, signed + fields), signature.encode(errors="replace"))
        for netloc in (host, f"{host}:{parts.port or 443}")
        for slash in (("", "/") if parts.scheme == "wss" else ("",))
        for signed in [parts._replace(netloc=netloc, path=parts.path + slash).geturl()]
    )


def stream_twiml(url: str, parameters: Mapping[str, str]) -> str:
    """With no verb after it, the call ends when the stream does."""
    stream = SubElement(SubElement(response := Element("Response"), "Connect"), "Stream", url=url)
    for name, value in parameters.items():
        SubElement(stream, "Parameter", name=name, value=value)
    return _xml(response)


def printable(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(filter(str.isprintable, text))


def _xml(response: Element) -> str:
    return tostring(response, encoding="unicode")


def _signature(auth_token: str, text: str) -> bytes:
    return base64.b64encode(hmac.digest(auth_token.encode(), text.encode(errors="replace"), "sha1"))


def _required(variable: str) -> str:
    if not (value := key_from(variable)[1]):
        raise FirstwordError(f"{variable} is not set; copy it from Twilio's console")
    return value


def _checked_sid(sid: object, whose: str) -> str:
    if not (isinstance(sid, str) and re.fullmatch(r"[A-Za-z0-9]+", sid)):
        raise FirstwordError(f"the SID of {whose} is not made of letters and digits; copy it from Twilio's console")
    return sid


async def _post(account: str, resource: str, form: dict[str, str]) -> object:
    """Never tried twice, since that could ring someone twice."""
    from firstword.pipeline.net.http import HttpClient

    path = f"/2010-04-01/Accounts/{_checked_sid(account, 'the account')}/{resource}.json"
    token = _required(TOKEN_VARIABLE)
    check = f"check the numbers, {ACCOUNT_VARIABLE} and what the account may call"
    service = Service(
        name="Twilio",
        kind="account",
        base_url=address_from(URL_VARIABLE, "https://api.twilio.com"),
        key_variable=TOKEN_VARIABLE,
        key=token,
        url_variable=URL_VARIABLE,
        if_not_found=check,
        if_rejected=check,
    )
    headers = {"Authorization": f"Basic {base64.b64encode(f'{account}:{token}'.encode()).decode()}"}
    with anyio.move_on_after(REQUEST_S):
        async with await anyio.to_thread.run_sync(partial(HttpClient, service, headers)) as client:
            return await client.fetch("POST", path, data=form)
    raise service.unreachable(f"did not answer in {REQUEST_S:g} s")
