"""Reads a plug-in's async generator, tidies up after it, and lets tasks wait for one another."""

from collections.abc import AsyncIterable, Awaitable, Callable
from types import TracebackType
from typing import Generic, TypeVar

import anyio

from firstword.pipeline.errors import FirstwordError, ungrouped

T = TypeVar("T")

CLEAN_UP_S = 1.0


class _Busy(str):
    pass


BUSY: str = _Busy()
"""Empty text that shows work to be going on, such as a tool's. Any other empty item does not put off a time-out."""


def shows_life(item: object) -> bool:
    return item is BUSY or bool(item.strip() if isinstance(item, str) else item)


class Signal:
    """Wakes the tasks that wait for something to be different."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self, seconds: float | None = None) -> None:
        self._event = event = self._event or anyio.Event()
        with anyio.move_on_after(seconds):
            await event.wait()


async def until_one_returns(*works: Callable[[], Awaitable[object]]) -> None:
    async def run(work: Callable[[], Awaitable[object]]) -> None:
        await work()
        tasks.cancel_scope.cancel()

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            for work in works:
                tasks.start_soon(run, work)


class closing(Generic[T]):
    """Lets a stream that was left half way release what it holds, even under a cancel, within a time limit."""

    def __init__(self, stream: T) -> None:
        self._stream = stream

    async def __aenter__(self) -> T:
        return self._stream

    async def __aexit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if close := getattr(self._stream, "aclose", None):
            with anyio.move_on_after(CLEAN_UP_S, shield=True):
                await close()


def checked(stream: AsyncIterable[T]) -> AsyncIterable[T]:
    if not isinstance(stream, AsyncIterable):
        if close := getattr(stream, "close", None):
            close()
        raise FirstwordError(f"the LLM returned {type(stream).__name__}; make it an `async def` that yields text")
    return stream
