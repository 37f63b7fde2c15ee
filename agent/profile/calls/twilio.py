"""Twilio's side of a Media Stream, and of the voice webhook that starts one."""

import base64
import hmac
import itertools
import secrets
from collections import deque
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from xml.etree import ElementTree

import anyio
import httpx2
from websockets.asyncio.client import ClientConnection

from firstword.agent.profile.calls.address import Address
from firstword.agent.profile.calls.line import Line
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.net import is_loopback

ACCOUNT = "AC" + "0" * 32
NUMBERS = {"From": "+15555550100", "To": "+15555550101"}  # numbers that are kept for fiction
LONGEST_TWIML = 64_000


class Stream(NamedTuple):
    url: str
    headers: dict[str, str]
    parameters: dict[str, str]
    call: str


async def stream_for(address: Address) -> Stream:
    """The socket that `address` is, or that its webhook names. The key signs requests to that host alone."""
    call = f"CA{secrets.token_hex(16)}"
    if address.url.startswith("ws"):
        return Stream(address.url, _signed(address.key, address.url, {}), address.parameters, call)
    form = {"AccountSid": ACCOUNT, "CallSid": call, "CallStatus": "ringing", "Direction": "inbound", **NUMBERS}
    twiml = await _post(address, form, _signed(address.key, address.url, form))
    try:
        stream = ElementTree.fromstring(twiml).find("Connect/Stream")
        url = "" if stream is None else stream.get("url", "")
        own, named = urlsplit(address.url), urlsplit(url)
        if stream is None or named.scheme not in ("ws", "wss"):
            raise ValueError
        same = (named.hostname, named.port) == (own.hostname, own.port)
    except (ElementTree.ParseError, ValueError):
        raise FirstwordError("its answer is not TwiML with <Connect><Stream>; to call a socket, write ws://") from None
    parameters = {each.get("name", ""): each.get("value", "") for each in stream.iter("Parameter")}
    if same and own.scheme == "http":  # TwiML may only name wss://, though no TLS is spoken at this port
        return Stream(named._replace(scheme="ws").geturl(), _signed(address.key, url, {}), parameters, call)
    return Stream(url, _signed(address.key if same else "", url, {}), parameters, call)


async def _post(address: Address, form: dict[str, str], headers: dict[str, str]) -> bytes:
    url = address.url

    def post() -> bytes:  # making a client takes long enough to delay the other calls' audio
        trust_env = not is_loopback(urlsplit(url).hostname)
        with httpx2.stream("POST", url, data=form, headers=headers, trust_env=trust_env, timeout=15) as response:
            body = next(response.iter_bytes(LONGEST_TWIML), b"")
        if response.status_code != 200:
            raise address.service.refusal(response.status_code, body.decode(errors="replace"))
        return body

    try:
        return await anyio.to_thread.run_sync(post, abandon_on_cancel=True)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise address.service.unreachable(f"does not answer ({describe(error)})") from None


def _signed(key: str, url: str, form: dict[str, str]) -> dict[str, str]:
    parts = urlsplit(url)
    text = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    text += "".join(name + value for name, value in sorted(form.items()))
    signature = base64.b64encode(hmac.digest(key.encode(), text.encode(), "sha1")).decode()
    return {"X-Twilio-Signature": signature} if key else {}


class TwilioLine(Line):
    def __init__(self, socket: ClientConnection, stream: Stream) -> None:
        super().__init__(socket)
        self._stream, self._id = stream, f"MZ{secrets.token_hex(16)}"
        self._sequence, self._chunks = itertools.count(1), itertools.count(1)
        self._sent = 0
        self._marks: deque[tuple[float, str]] = deque()  # each with the time at which it will have been reached

    async def start(self) -> None:
        await self.send(event="connected", protocol="Call", version="1.0.0")
        await self._send(
            "start",
            accountSid=ACCOUNT,
            callSid=self._stream.call,
            streamSid=self._id,
            tracks=["inbound"],
            customParameters=self._stream.parameters,
            mediaFormat={"encoding": "audio/x-mulaw", "sampleRate": self.sends.rate, "channels": 1},
        )

    async def send_audio(self, samples: Samples) -> None:
        chunk, timestamp = str(next(self._chunks)), str(self._sent * 1000 // self.sends.rate)
        self._sent += len(samples)
        await self._send("media", track="inbound", chunk=chunk, timestamp=timestamp, payload=self.encoded(samples))
        await self._return_marks(anyio.current_time())

    async def hang_up(self) -> None:
        await self._send("stop", accountSid=ACCOUNT, callSid=self._stream.call)

    async def handle(self, event: dict[str, Any], now: float) -> None:
        match event.get("event"):
            case "media":
                self.play(event["media"]["payload"], now)
            case "mark":
                self._marks.append((now + self.speaker.queued(now), event["mark"]["name"]))
                await self._return_marks(now)
            case "clear":
                self.clear(now)
                await self._return_marks(float("inf"))

    async def _return_marks(self, now: float) -> None:
        while self._marks and self._marks[0][0] <= now:
            await self._send("mark", name=self._marks.popleft()[1])

    async def _send(self, event: str, /, **body: object) -> None:
        await self.send(event=event, sequenceNumber=str(next(self._sequence)), streamSid=self._id, **{event: body})
