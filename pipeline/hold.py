"""The user's hold on the reply to a spoken turn, which starts as a guess that they have finished."""

from collections.abc import Callable
from functools import partial

import anyio

from firstword.pipeline.contracts import Sink
from firstword.pipeline.trace.marks import Marks


class Hold:
    """A held reply is written and synthesised, but makes no sound and runs no tool.

    Until it is `committed` it can be dropped, and then it is as if it had never been asked for.
    """

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self.dropped = False
        self.heard: Callable[[], str] = str
        """Gives the words that have been played so far."""
        self._sink: Sink | None = None
        self._open = anyio.Event()
        self._confirmed = anyio.Event()
        self._acted = False
        self._blocked = False
        self._deferred: list[Callable[[], None]] = []

    @property
    def committed(self) -> bool:
        """Whether the reply has been audible, or has run a tool."""
        return self._acted or bool(self._sink and self._sink.position().onset)

    def attach(self, sink: Sink, heard: Callable[[], str]) -> None:
        """The reply has begun on `sink`."""
        self._sink, self.heard = sink, heard
        if not self._open.is_set():
            sink.pause()

    def detach(self) -> None:
        """The reply is over, and the sink may go to another."""
        self._acted, self._sink = self.committed, None
        self.dropped = self.dropped or not self._confirmed.is_set()

    def release(self) -> None:
        """Confirm the guess, or go on after a pause."""
        if not self._confirmed.is_set() and (self._blocked or (self._sink and self._sink.position().queued)):
            self.marks.held_until(self.marks.clock())
        self._confirmed.set()
        self._open.set()
        if self._sink:
            self._sink.resume()
        while self._deferred:
            self._deferred.pop(0)()

    def pause(self) -> None:
        if self._open.is_set():
            self._open = anyio.Event()
        if self._sink:
            self._sink.pause()

    def drop(self) -> None:
        """Silence the reply for good. The caller cancels it."""
        self.pause()
        self.dropped = True

    def deferring(self, show: Callable[[str], None]) -> Callable[[str], None]:
        """`show`, with the calls that are made on a guess put off until it is confirmed."""
        return lambda text: show(text) if self._confirmed.is_set() else self._deferred.append(partial(show, text))

    async def confirmed(self) -> None:
        """Wait until the guess stands, without being what it holds up. One that is dropped waits for its cancel."""
        await self._confirmed.wait()
        if self.dropped:
            await anyio.sleep_forever()

    async def released(self) -> None:
        while not self._open.is_set():
            self._blocked = True
            await self._open.wait()

    async def commit(self) -> None:
        """Wait for leave to do something that cannot be undone."""
        await self.released()
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._acted = True
