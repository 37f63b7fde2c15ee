"""A call has a task for each direction, and is over when either is."""

from collections.abc import Awaitable, Callable

import anyio

from firstword.pipeline.errors import ungrouped


async def until_one_returns(*works: Callable[[], Awaitable[object]]) -> None:
    async def run(work: Callable[[], Awaitable[object]]) -> None:
        await work()
        tasks.cancel_scope.cancel()

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            for work in works:
                tasks.start_soon(run, work)
