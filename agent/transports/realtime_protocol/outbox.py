"""Events on their way to one client."""

import json
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from firstword.agent.transports import limits
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.streams import Signal


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


class Outbox:
    """Sending never waits, so that events keep their order. Whatever makes many of them waits for `room`."""

    def __init__(self) -> None:
        self._texts: deque[str] = deque()
        self._unsent = self._count = 0
        self._prefix = new_id("event")
        self._filled, self._emptied = Signal(), Signal()

    def send(self, kind: str, /, **fields: Any) -> None:
        self._count += 1
        text = json.dumps({"type": kind, "event_id": f"{self._prefix}{self._count}", **fields})
        self._texts.append(text)
        self._unsent += len(text)
        self._filled.notify()

    def error(self, refused: Refused, event_id: str | None = None) -> None:
        self.send("error", error=refused.shown | {"event_id": event_id})

    async def room(self, most_unsent: int) -> None:
        while self._unsent > most_unsent:
            await self._emptied.wait()

    async def deliver(self, send: Callable[[str], Awaitable[None]]) -> None:
        """Returns only if the client has stopped taking events."""
        while True:
            while not self._texts:
                await self._filled.wait()
            with anyio.move_on_after(limits.UNREAD_S) as patience:
                await send(self._texts[0])
            if patience.cancelled_caught:
                return
            self._unsent -= len(self._texts.popleft())
            self._emptied.notify()
            await anyio.lowlevel.checkpoint()  # a send seldom waits, and only the loop can notice a lost connection
