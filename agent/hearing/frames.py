"""The user's audio. A source is any async iterable of frames; one that holds a resource is also a context manager."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import anyio

from firstword.agent.hearing.transcribers import SAMPLE_RATE
from firstword.pipeline.contracts import Samples
from firstword.pipeline.streams import closing

__all__ = ["SAMPLE_RATE", "Frame", "PushToTalk", "opened"]


@dataclass(frozen=True, slots=True)
class Frame:
    samples: Samples
    """At 16 kHz. Some tens of milliseconds at most keep the answers quick."""
    at: float
    """When the first sample was spoken, on `anyio.current_time()`."""
    pressed: bool | None = None
    """Whether a talk button was down. With None, turns are found by listening."""

    @property
    def end(self) -> float:
        return self.at + len(self.samples) / SAMPLE_RATE


def opened(source: object) -> AbstractAsyncContextManager[object]:
    return source if isinstance(source, AbstractAsyncContextManager) else nullcontext()


class PushToTalk(anyio.AsyncContextManagerMixin):
    """A source that counts only while `pressed` is true. Letting go ends the turn."""

    def __init__(self, source: AsyncIterable[Frame]) -> None:
        self.pressed = False
        self._source = source

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with opened(self._source):
            yield self

    async def __aiter__(self) -> AsyncIterator[Frame]:
        async with closing(aiter(self._source)) as frames:
            async for frame in frames:
                yield replace(frame, pressed=self.pressed)
