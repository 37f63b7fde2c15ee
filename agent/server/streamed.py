"""An HTTP response that is sent while it is being made."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import anyio
from starlette.requests import Request
from starlette.types import Send

from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.streams import CLEAN_UP_S

EVENTS = "text/event-stream"
UNBUFFERED = {"cache-control": "no-store", "x-accel-buffering": "no"}  # or nginx holds the stream back


class Streamed:
    """It begins with its first bytes, so that a failure before then still gets its status."""

    def __init__(self, send: Send, content_type: str = EVENTS, headers: Mapping[str, str] = {}) -> None:
        self.begun = False
        self._send, self._has_events = send, content_type == EVENTS
        self._headers = {"content-type": content_type, **headers, **UNBUFFERED}

    async def write(self, data: bytes, *, more: bool = True) -> None:
        if not self.begun:
            self.begun = True
            raw = [(name.encode(), value.encode()) for name, value in self._headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": raw})
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def event(self, kind: str, **fields: Any) -> None:
        """Nothing, unless the response is one of server-sent events."""
        if self._has_events:
            await self.write(f"data: {json.dumps({'type': kind, **fields})}\n\n".encode())

    async def end(self) -> None:
        await self.write(b"", more=False)

    async def break_off(self, failure: Refused) -> None:
        """Leaving the response unfinished breaks the connection, so that nobody takes a part for the whole."""
        with anyio.move_on_after(CLEAN_UP_S):
            await self.event("error", error=failure.shown)


async def until_disconnect(request: Request, work: Callable[[], Awaitable[None]]) -> bool:
    """Whether `work` finished. It is cancelled if the client leaves."""
    finished = False

    async def run() -> None:
        nonlocal finished
        await work()
        finished = True
        tasks.cancel_scope.cancel()

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)  # a task of its own: the web server may cancel this one in the middle of a step
            while (await request.receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()
    return finished
