"""What every client of a remote service needs: its address and key, safe words for its failures, a timed connect."""

import functools
import logging
import os
import re
from contextlib import ExitStack
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.marks import stage

if TYPE_CHECKING:
    import httpx2

CONNECT_TIMEOUT_S = 3
LONGEST_DETAIL = 200
SHORTEST_REAL_KEY = 12  # a shorter one is a dummy such as "x", which may be part of any word


def key_from(variable: str) -> tuple[str, str]:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise FirstwordError(f"{variable} holds characters that no key has; copy the key again")
    return variable, key


def checked_url(text: str, source: str, pasted: str = "/chat/completions") -> str:
    """A base URL, tidied of the ending that people paste with it."""
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            _keep_out_of_logs(url.query)
            return url._replace(path=url.path.rstrip("/").removesuffix(pasted)).geturl()
    except ValueError:
        pass
    raise FirstwordError(f"{source} is not a valid address; write it like http://localhost:8000/v1")


@functools.cache
def _keep_out_of_logs(query: str) -> None:
    """A query can hold a key, and the HTTP library logs the address of each request."""
    if query:
        logging.getLogger("httpx2").addFilter(lambda record: f"?{query}" not in record.getMessage())


def without_secrets(address: str) -> str:
    """Leaves out the parts of a URL that can hold one."""
    url = urlsplit(address)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def is_loopback(host: str | None) -> bool:
    """A proxy cannot reach a server on this machine."""
    return host in ("localhost", "127.0.0.1", "::1")


def tidy(text: str, key: str) -> str:
    """A server's words, on one short line and without the key."""
    if len(key) >= SHORTEST_REAL_KEY:
        text = text.replace(key, "[key]")
    elif key:
        text = re.sub(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", "[key]", text)
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)  # such as a proxy's password
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= LONGEST_DETAIL else f"{text[:LONGEST_DETAIL]}...)"


async def time_connecting(request: "httpx2.Request") -> None:
    """Show the time spent on TCP and TLS handshakes as the turn's `connect` wait."""
    span = ExitStack()

    async def trace(event: str, _details: object) -> None:
        *_, step, moment = event.split(".")
        if step in ("connect_tcp", "start_tls"):
            if moment == "started":
                span.enter_context(stage("connect"))
            else:
                span.close()

    request.extensions["trace"] = trace
