"""Where a call goes, and the one key that may go with it."""

import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias
from urllib.parse import parse_qsl, urlsplit

import anyio
from websockets.asyncio.client import ClientConnection

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.net import Service, is_loopback, key_from
from firstword.pipeline.net.http import tls_context
from firstword.pipeline.net.service import SHORTEST_REAL_KEY, tidy
from firstword.pipeline.net.websocket import websocket_to
from firstword.pipeline.trace.records import without_credentials

logger = get_logger(__name__)

Protocol: TypeAlias = Literal["realtime", "twilio"]
SCHEMES = ("ws", "wss", "http", "https")


@dataclass
class Address:
    url: str = field(repr=False)
    """A socket, or the voice webhook of a Twilio application."""
    protocol: Protocol | None = None
    """None until the server has shown which it speaks."""
    key: str = field(default="", repr=False)
    parameters: dict[str, str] = field(default_factory=dict, repr=False)
    """A Twilio stream's custom parameters."""
    greets: bool | None = None
    """Whether the agent speaks first, once that is known."""
    _tls: ssl.SSLContext | None = field(default=None, init=False)

    @property
    def label(self) -> str:
        return without_credentials(self.url)

    @property
    def service(self) -> Service:
        return Service(
            name="the agent",
            kind="agent",
            base_url=self.url,
            key=self.key,
            key_variable="a variable that --key-variable names",
            if_not_found="check the address; a redirect is not followed, since the key would go with it",
            if_rejected="check the address and --protocol",
        )

    def safe(self, text: str) -> str:
        """A server's words, without anything secret that they may repeat."""
        url = urlsplit(self.url)
        values = [*dict(parse_qsl(url.query)).values(), *self.parameters.values()]
        return tidy(
            text, [self.key, url.password or "", *(value for value in values if len(value) >= SHORTEST_REAL_KEY)]
        )

    @asynccontextmanager
    async def connected(self, headers: dict[str, str], url: str = "") -> AsyncIterator[ClientConnection]:
        """`url` is the socket that a webhook named."""
        service = replace(self.service, base_url=url or self.url)
        if service.base_url.startswith("wss") and not self._tls:
            self._tls = await anyio.to_thread.run_sync(tls_context, service)
        async with websocket_to(service, "", {}, headers, self._tls) as socket:
            yield socket


def addresses(
    urls: Sequence[str], protocol: Protocol | None, key_variables: Sequence[str], parameters: Sequence[str]
) -> list[Address]:
    """No key is sent unless it is named for that very address."""
    if key_variables and len(key_variables) != len(urls):
        raise FirstwordError('give one --key-variable for each --call, in the same order; "" stands for no key')
    if parameters and len(urls) > 1:
        raise FirstwordError("--stream-parameter may hold a token, which is for one address; give only one --call")
    if not all("=" in parameter.lstrip("=") for parameter in parameters):
        raise FirstwordError("bad --stream-parameter; write it as NAME=VALUE")
    custom = dict(parameter.split("=", 1) for parameter in parameters)
    return [
        _address(url.strip(), protocol, variable, custom)
        for url, variable in zip(urls, key_variables or [""] * len(urls), strict=True)
    ]


def _address(text: str, protocol: Protocol | None, variable: str, parameters: dict[str, str]) -> Address:
    try:
        url = urlsplit(text)._replace(fragment="")
        if url.scheme not in SCHEMES or not url.hostname or url.port == 0 or not text.isprintable():
            raise ValueError
    except ValueError:
        shown = without_credentials(text).partition("?")[0]
        raise FirstwordError(f"--call {shown!r} is no address; write it like ws://127.0.0.1:8000/v1/realtime") from None
    if protocol is None and url.path.rstrip("/").endswith("/realtime"):
        protocol = "realtime"
    elif protocol is None and (parameters or url.scheme.startswith("http")):
        protocol = "twilio"
    if protocol == "realtime":
        url = url._replace(scheme=url.scheme.replace("http", "ws"))
    key = key_from(variable)[1] if variable else ""
    if variable and not key:  # it is not shown, since it may be the key itself
        raise FirstwordError("the variable that --key-variable names is not set; give its name, not the key")
    if key and not protocol:  # a Twilio auth token only ever signs, so it must not be tried as a Realtime key
        raise FirstwordError("a key is sent as the protocol says; add --protocol realtime or --protocol twilio")
    if key and url.scheme in ("ws", "http") and not is_loopback(url.hostname):
        logger.warning("The key goes to %s unencrypted; use wss:// or https:// if it has them", url.hostname)
    return Address(url.geturl(), protocol, key, parameters)
