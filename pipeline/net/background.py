"""What a backend sets up when it is entered: its client, and the tasks that keep its connections."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from firstword.pipeline.inference import workers
from firstword.pipeline.net.service import Service

if TYPE_CHECKING:
    from firstword.pipeline.net.http import HttpClient


async def http_client(service: Service, headers: Mapping[str, str]) -> "HttpClient":
    """Made off the event loop, since the library and the certificates are slow to load."""

    def make() -> "HttpClient":
        from firstword.pipeline.net.http import HttpClient

        return HttpClient(service, headers)

    return await workers.load(make)


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """A task group that is cancelled on the way out, and lets the caller's exception pass unwrapped."""
    tasks = await anyio.create_task_group().__aenter__()
    try:
        yield tasks
    finally:
        tasks.cancel_scope.cancel()
        await tasks.__aexit__(None, None, None)
