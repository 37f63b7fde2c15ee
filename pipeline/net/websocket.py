"""Opens and closes a WebSocket to one service."""

import logging
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import anyio
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus

from firstword.pipeline.errors import describe
from firstword.pipeline.net.environment import is_loopback
from firstword.pipeline.net.service import CONNECT_TIMEOUT_S, Service

CLOSE_TIMEOUT_S = 0.2
LARGEST_MESSAGE = 16 * 2**20
UNLOGGED = logging.Logger("unlogged", logging.CRITICAL + 1)  # the library's debug log holds the headers


@asynccontextmanager
async def websocket_to(
    service: Service,
    path: str,
    query: Mapping[str, object],
    headers: Mapping[str, str],
    tls: ssl.SSLContext | None = None,
    ping_s: float | None = None,
) -> AsyncIterator[ClientConnection]:
    """`path` follows the base URL, unless that already ends in it. `query` is added to the base URL's own."""
    base = urlsplit(service.base_url)
    url = base._replace(
        scheme=base.scheme.replace("http", "ws"),
        path=base.path.removesuffix(path).removesuffix("/v1" if path.startswith("/v1/") else "") + path,
        query=urlencode({**dict(parse_qsl(base.query, keep_blank_values=True)), **query}),
    )
    try:
        socket = await _ConnectWithoutRedirects(
            url.geturl(),
            additional_headers=headers,
            proxy=None if is_loopback(base.hostname) else True,
            open_timeout=CONNECT_TIMEOUT_S,
            # A server that hangs up may leave the connection open, and its reason is only raised once that has closed.
            close_timeout=CLOSE_TIMEOUT_S,
            ping_interval=ping_s,
            compression=None,
            max_size=LARGEST_MESSAGE,
            logger=UNLOGGED,
            ssl=(tls or True) if url.scheme == "wss" else None,
        )
    except InvalidStatus as error:
        raise service.refusal(error.response.status_code, bytes(error.response.body).decode(errors="replace")) from None
    except Exception as error:  # from the network, TLS, a proxy or the handshake
        raise service.unreachable(f"does not answer ({describe(error)})") from None
    try:
        yield socket
    finally:
        with anyio.move_on_after(CLOSE_TIMEOUT_S, shield=True):
            await socket.close()
        socket.transport.abort()


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect would carry the key to another host."""
        return exc
