"""Short-lived secrets, each good for one session, so that a web page never holds the server's token."""

import hashlib
import secrets
from dataclasses import dataclass

import anyio

from firstword.agent.transports.realtime_protocol.requests import Options
from firstword.agent.transports.refusals import Refused

PREFIX = "ek_"  # OpenAI's browser SDK takes no other key
MOST_BYTES = 64 * 2**20  # of all that are unused
LEAST_BYTES = 4096  # that one counts as


@dataclass(frozen=True)
class Secret:
    digest: bytes
    expires: float
    options: Options
    size: int


class ClientSecrets:
    """They live in this process's memory, and only as digests."""

    def __init__(self) -> None:
        self._unused: dict[bytes, Secret] = {}
        self._size = 0

    def mint(self, seconds: float, options: Options, size: int) -> str:
        now, size = anyio.current_time(), max(size, LEAST_BYTES)
        for secret in [each for each in self._unused.values() if each.expires <= now]:
            self.spend(secret)
        if self._size + size > MOST_BYTES:
            message = "too many client secrets are unused; make one only when a visitor connects"
            raise Refused("rate_limit_exceeded", message, status=429)
        value = PREFIX + secrets.token_hex(16)
        self._unused[_digest(value)] = Secret(_digest(value), now + seconds, options, size)
        self._size += size
        return value

    def find(self, value: str) -> Secret:
        secret = self._unused.get(_digest(value))
        if secret is None or secret.expires <= anyio.current_time():
            raise _not_valid()
        return secret

    def spend(self, secret: Secret) -> None:
        """Of two requests that were let in with the same one, only the first gets past this."""
        if self._unused.pop(secret.digest, None) is None:
            raise _not_valid()
        self._size -= secret.size


def _digest(value: str) -> bytes:
    return hashlib.sha256(value.encode(errors="replace")).digest()


def _not_valid() -> Refused:
    return Refused("invalid_api_key", "the client secret is used, expired or unknown; get a new one", status=401)
