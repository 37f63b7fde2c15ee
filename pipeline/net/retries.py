"""When a request is sent again, and how long a failing service is left alone."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import anyio

from firstword.pipeline.net.service import Dropped, Refused

T = TypeVar("T")

MOST_TRIES = 3  # a pool may hold more than one connection that the server has just closed
LONGEST_WAIT_S = 10.0  # that a listener sits through for a retry
LONGEST_RETRY_AFTER_S = 300.0  # after which a service is asked again, whatever it said

_in_chain: ContextVar[bool] = ContextVar("in_chain", default=False)


async def resending_if_stale(send: Callable[[], Awaitable[T]]) -> T:
    """A server may close an idle connection just as a request leaves. That request is sent again, unnoticed."""
    for _ in range(MOST_TRIES - 1):
        try:
            return await send()
        except Dropped as error:
            if not error.was_idle:
                raise
    return await send()


@contextmanager
def without_retries() -> Iterator[None]:
    """A refusal is passed on at once, in this task and those that it starts, since another backend can be asked."""
    token = _in_chain.set(True)
    try:
        yield
    finally:
        _in_chain.reset(token)


def may_retry(refusal: Refused) -> bool:
    return refusal.is_temporary and can_wait(refusal.retry_after_s)


def can_wait(seconds: float) -> bool:
    """Whether a retry after that long comes within the deadline of the turn."""
    left_s = anyio.current_effective_deadline() - anyio.current_time()
    return not _in_chain.get() and seconds < min(LONGEST_WAIT_S, left_s)


class RetryAfter:
    """Keeps requests from a service for as long as its latest `Retry-After` asks."""

    def __init__(self) -> None:
        self._until = -math.inf

    def note(self, refusal: Refused) -> None:
        if refusal.is_temporary and refusal.retry_after_s:
            self._refusal = refusal
            self._until = anyio.current_time() + min(refusal.retry_after_s, LONGEST_RETRY_AFTER_S)

    async def wait(self) -> None:
        """Raises that refusal again if the wait is too long."""
        if (left_s := self._until - anyio.current_time()) > 0:
            if not can_wait(left_s):
                raise Refused(str(self._refusal), self._refusal.status, self._refusal.detail, left_s)
            await anyio.sleep(left_s)


class Backoff:
    """Each wait is twice the last, until `reset`."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s = first_s, longest_s
        self._next_s = first_s

    def reset(self) -> None:
        self._next_s = self._first_s

    async def wait(self) -> None:
        seconds, self._next_s = self._next_s, min(2 * self._next_s, self._longest_s)
        await anyio.sleep(seconds)
