"""When a request is sent again, and how long a failing service is left alone."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from firstword.pipeline.net.service import Dropped

T = TypeVar("T")

MOST_TRIES = 3  # a pool may hold more than one connection that the server has just closed


async def resending_if_stale(send: Callable[[], Awaitable[T]]) -> T:
    """A server may close an idle connection just as a request leaves. That request is sent again, unnoticed."""
    for _ in range(MOST_TRIES - 1):
        try:
            return await send()
        except Dropped as error:
            if not error.was_idle:
                raise
    return await send()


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
