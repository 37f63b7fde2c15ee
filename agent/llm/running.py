"""Reads an LLM in a task of its own: a deadline around one item would cross the scopes inside its generator."""

from collections.abc import AsyncIterable, Callable
from typing import Self

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.errors import FirstwordError, contained
from firstword.pipeline.streams import CLEAN_UP_S, checked, closing


class DeadlineMissed(Exception):
    pass


class RunningRequest:
    """Leaving it cancels the request."""

    def __init__(self, ask: Callable[[], AsyncIterable[object]], start_soon: Callable[..., object]) -> None:
        self._scope, self._done = anyio.CancelScope(), anyio.Event()
        self._error: Exception | None = FirstwordError("it was stopped")
        send, self._items = anyio.create_memory_object_stream[str | ToolCall](1)
        start_soon(self._read, ask, send)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._scope.cancel()
        with self._items, anyio.move_on_after(CLEAN_UP_S, shield=True):
            await self._done.wait()

    async def next(self, deadline: float) -> str | ToolCall | None:
        """None at the end. After `DeadlineMissed` the request goes on, and may be asked again."""
        with anyio.CancelScope(deadline=deadline):
            try:
                return await self._items.receive()
            except anyio.EndOfStream:
                if self._error:
                    raise self._error from self._error.__cause__
                return None
        raise DeadlineMissed

    async def _read(
        self, ask: Callable[[], AsyncIterable[object]], send: MemoryObjectSendStream[str | ToolCall]
    ) -> None:
        try:
            with send, self._scope:
                try:
                    with contained():
                        async with closing(checked(ask())) as stream:
                            async for item in stream:
                                if not isinstance(item, str | ToolCall | None):
                                    raise FirstwordError(f"it yielded {type(item).__name__}, not text; yield strings")
                                await send.send("" if item is None else item)
                    self._error = None
                except Exception as error:  # it must not bring down the task group, which other requests share
                    self._error = error
        finally:
            self._done.set()
