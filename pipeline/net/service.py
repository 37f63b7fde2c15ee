"""A remote service as the user has set it up, and its failures in words that hold no secret."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from firstword.pipeline.errors import FirstwordError

CONNECT_TIMEOUT_S = 3
LONGEST_DETAIL = 200
SHORTEST_REAL_KEY = 12  # a shorter one is a dummy such as "x", which may be part of any word


class Refused(FirstwordError):
    """The server answered with an error. `detail` is its own words, for matching and never for showing."""

    def __init__(self, message: str, status: int | None, detail: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.status, self.detail, self.retry_after_s = status, detail, retry_after_s

    @property
    def is_temporary(self) -> bool:
        return self.status is not None and (self.status == 429 or self.status >= 500)


class Dropped(FirstwordError):
    """The connection ended with no word of why."""

    was_idle = False
    """Whether it had been waiting for this request, and gave nothing back."""


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str
    kind: str
    """What it is to the user: "LLM", "voice" or "transcriber"."""
    base_url: str = field(repr=False)
    model: str = ""
    key_variable: str = ""
    key: str = field(default="", repr=False)
    url_variable: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The user's own, for every request. Their values are treated as keys."""
    if_unreachable: str = ""
    if_not_found: str = "check the model's name, and the base URL, which usually ends in /v1"
    if_rejected: str = "check the model and its settings"

    @property
    def bearer(self) -> dict[str, str]:
        """The headers of an OpenAI-compatible server. Some want a token even though they check none."""
        return {"Authorization": f"Bearer {self.key or 'none'}"} if self.key or not self.headers else {}

    def failure(self, what: str, fix: str) -> FirstwordError:
        """`what` may quote the server, which may quote any secret in the request."""
        url = urlsplit(self.base_url)
        in_query = [value for _, value in parse_qsl(url.query) if len(value) >= SHORTEST_REAL_KEY]
        in_headers = [part for value in self.headers.values() for part in (value, value.rpartition(" ")[2])]
        what = tidy(what, [self.key, unquote(url.password or ""), *in_query, *in_headers])
        return FirstwordError(f"{self.name} at {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path} {what}; {fix}")

    def unreachable(self, what: str) -> FirstwordError:
        if self.url_variable:
            return self.failure(what, self.if_unreachable or f"check the network, and {self.url_variable} if it is set")
        return self.failure(what, self.if_unreachable or "check the address, and that the server is running")

    def dropped(self, reason: str = "") -> Dropped:
        what = f"dropped the connection ({reason})" if reason else "dropped the connection"
        return Dropped(str(self.failure(what, "try again, and check the network")))

    def refusal(self, status: int | None, body: object, retry_after_s: float = 0.0) -> Refused:
        """For an HTTP status, or for an error inside a stream, which may have none."""
        detail = error_text(body)
        what = f"answered {status}" if status else "reported an error"
        what += f" ({detail})" if detail else ""
        fix = self.if_rejected
        if status in (401, 403) and self.key_variable:
            if status == 401:  # these replies quote part of the key
                what = "refused the key" if self.key or self.headers else "needs a key"
            fix = f"set {self.key_variable} to a key that may use this {self.kind}"
        elif status in (402, 429):
            wait = f"{retry_after_s:.0f} s" if retry_after_s >= 1 else "a moment"
            fix = f"wait {wait}, or check your account's rate limit and credit"
        elif status and status >= 500:
            fix = f"try again, or choose another {self.kind}"
        elif status and (status < 400 or status in (404, 405)):
            fix = self.if_not_found
        return Refused(str(self.failure(what, fix)), status, detail, retry_after_s)


def error_text(error: object) -> str:
    """The message in an error body, whichever of the usual shapes it has."""
    if isinstance(error, str):
        with suppress(ValueError, RecursionError):
            error = json.loads(error)
    if isinstance(error, list) and len(error) == 1:  # Google's
        [error] = error
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message") or error.get("detail")):
        error = inner
    return str(error or "")


def tidy(text: str, secrets: Iterable[str]) -> str:
    """A server's words, on one short line and without the secrets."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        if len(secret) >= SHORTEST_REAL_KEY:
            text = text.replace(secret, "[key]")
        else:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "[key]", text)
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)  # such as a proxy's password
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= LONGEST_DETAIL else f"{text[:LONGEST_DETAIL]}...)"
