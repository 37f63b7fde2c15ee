"""HTTP to one service, on a connection that is kept open between requests."""

import functools
import logging
import math
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

import anyio
import httpx2

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.net.environment import is_loopback
from firstword.pipeline.net.service import CONNECT_TIMEOUT_S, Refused, Service
from firstword.pipeline.trace.marks import stage

WATCH_S = 0.2  # how often to look at an idle socket, which sends nothing
REFRESH_S = 45.0  # routers and load balancers forget a silent connection, often after a minute
SIDE_REQUEST_S = 6.0  # for one that no listener waits for
LONGEST_REFUSAL = 16_384  # bytes


def tls_context(service: Service) -> ssl.SSLContext:
    """Make it off the event loop, since reading the certificates is slow."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise service.failure(f"cannot be used ({describe(error)})", "check the certificate variables") from None


class HttpClient:
    """Every failure is raised as a `FirstwordError`. Without `tls`, make it off the event loop."""

    def __init__(self, service: Service, headers: Mapping[str, str], tls: ssl.SSLContext | None = None) -> None:
        self._service = service
        self._socket: Any = None  # httpcore's stream under the latest response
        self._requests = 0  # under way
        self._used_at = self._answered_at = -math.inf
        self._left_open = False
        try:
            url, sent = httpx2.URL(service.base_url), httpx2.Headers(headers)
            sent.update(service.headers)
            self._base = url.copy_with(userinfo=b"")
            self._client = httpx2.AsyncClient(
                auth=(url.username, url.password) if url.userinfo else None,
                headers={"user-agent": "firstword", "accept-encoding": "identity", **sent},
                verify=tls or tls_context(service),
                trust_env=not is_loopback(url.host),
                limits=httpx2.Limits(keepalive_expiry=None),  # the default drops a connection after 5 idle seconds
                timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S),
                follow_redirects=set(sent) <= {"authorization"},  # no other header is kept from another host
            )
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
            fix = "check the address, and the proxy and certificate variables"
            raise service.failure(f"cannot be used ({type(error).__name__})", fix) from None
        _keep_out_of_logs(url.query.decode())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    @property
    def is_open(self) -> bool:
        """Whether the latest request left a connection that the server has not closed. Ask between requests."""
        return self._socket is not None and not self._socket.get_extra_info("is_readable")

    @property
    def is_busy(self) -> bool:
        return self._requests > 0

    @property
    def needs_warming(self) -> bool:
        """A server that is down, or that closes every connection at once, is only tried at each refresh."""
        is_lost = self._left_open and not self.is_open
        return not self.is_busy and (is_lost or anyio.current_time() > self._used_at + REFRESH_S)

    async def until_cold(self) -> None:
        await anyio.sleep(WATCH_S)
        while not self.needs_warming:  # noqa: ASYNC110  (httpcore has no event for a closed idle socket)
            await anyio.sleep(WATCH_S)

    async def touch(self, path: str) -> None:
        """Open the connection, or show that it is still wanted. Any answer will do, and so will a slow one."""
        with anyio.move_on_after(SIDE_REQUEST_S):
            try:
                await self.fetch("GET", path)
            except Refused:
                return

    async def fetch(self, method: str, path: str, **request: Any) -> Any:
        """The JSON that comes back, or None if it is something else."""
        async with self.stream(method, path, **request) as response:
            await response.aread()
        try:
            return response.json()
        except (ValueError, RecursionError):
            return None

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, *, on_sent: Callable[[], object] | None = None, **request: Any
    ) -> AsyncIterator[httpx2.Response]:
        """A good response whose body is still to be read. `path` follows the base URL, or is a whole address."""
        was_idle = self._socket is not None
        # Some servers close the connection after each reply. Connecting is then part of every turn, not a cold start.
        wait = "network" if anyio.current_time() < self._answered_at + REFRESH_S + SIDE_REQUEST_S else "connect"
        with self._in_use(), ExitStack() as connecting:
            extensions = {"trace": _tracer(connecting, wait, on_sent)}
            with self._in_words(was_idle):
                built = self._client.build_request(method, self._url(path), extensions=extensions, **request)
                response = await self._client.send(built, stream=True)
            self._socket, self._answered_at = response.extensions.get("network_stream"), anyio.current_time()
            try:
                with self._in_words(was_idle=False):
                    if not response.is_success:
                        raise await self._refusal(response)
                    yield response
            finally:
                with anyio.CancelScope(shield=True):
                    await response.aclose()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1
            self._used_at, self._left_open = anyio.current_time(), self.is_open

    @contextmanager
    def _in_words(self, was_idle: bool) -> Iterator[None]:
        try:
            yield
        except (httpx2.RequestError, OSError) as error:
            self._socket = None
            fault: FirstwordError = self._service.unreachable(f"does not answer ({describe(error)})")
            if isinstance(error, httpx2.RemoteProtocolError | httpx2.ReadError | httpx2.WriteError):
                fault = self._service.dropped()
                fault.was_idle = was_idle
            raise fault from None

    async def _refusal(self, response: httpx2.Response) -> Refused:
        body = b""
        async for piece in response.aiter_bytes():
            if len(body := body + piece) > LONGEST_REFUSAL:
                break
        words = "" if "html" in response.headers.get("content-type", "") else body.decode(errors="replace")
        return self._service.refusal(response.status_code, words or response.reason_phrase, _retry_after_s(response))

    def _url(self, path: str) -> httpx2.URL:
        if "://" in path:
            return httpx2.URL(path).copy_with(userinfo=b"")
        path, _, query = path.partition("?")
        whole_query = b"&".join(filter(None, [self._base.query, query.encode()]))
        return self._base.copy_with(path=self._base.path.rstrip("/") + path, query=whole_query or None)


def _retry_after_s(response: httpx2.Response) -> float:
    """The header is seconds or a date. OpenAI and Azure add one in milliseconds."""
    headers, seconds = response.headers, 0.0
    with suppress(ValueError, OverflowError):
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif date := parsedate_tz(headers.get("retry-after", "")):
            seconds = mktime_tz(date) - time.time()
        else:
            seconds = float(headers.get("retry-after", 0))
    return seconds if 0 < seconds < math.inf else 0.0


def _tracer(span: ExitStack, wait: str, on_sent: Callable[[], object] | None) -> Callable[..., Any]:
    """Shows the time spent on TCP and TLS handshakes as one of the turn's waits."""

    async def trace(event: str, _details: object) -> None:
        *_, step, moment = event.split(".")
        if step in ("connect_tcp", "start_tls"):
            if moment == "started":
                span.enter_context(stage(wait))
            else:
                span.close()
        elif on_sent and (step, moment) == ("send_request_body", "complete"):
            on_sent()

    return trace


@functools.cache
def _keep_out_of_logs(query: str) -> None:
    """A query can hold a key, and the HTTP library logs the address of each request."""
    if query:
        logging.getLogger("httpx2").addFilter(lambda record: f"?{query}" not in record.getMessage())
