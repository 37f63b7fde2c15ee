"""Keeps backends open for as long as the agent is."""

from contextlib import AbstractAsyncContextManager

import anyio
from anyio.abc import TaskGroup, TaskStatus

from firstword.pipeline.errors import ungrouped


class Backends:
    """Each lives in a task of its own, so that it may have a task group, and so that they load side by side."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._opened: list[object] = []
        self._closing = anyio.Event()

    async def open(self, *backends: object) -> None:
        """Enter those that are context managers and are not open yet."""
        with ungrouped():
            async with anyio.create_task_group() as opening:
                for backend in backends:
                    if isinstance(backend, AbstractAsyncContextManager) and backend not in self._opened:
                        opening.start_soon(self._tasks.start, self._hold, backend)

    def close(self) -> None:
        self._closing.set()

    async def _hold(self, backend: AbstractAsyncContextManager[object], *, task_status: TaskStatus[None]) -> None:
        async with backend:
            self._opened.append(backend)
            task_status.started()
            await self._closing.wait()
