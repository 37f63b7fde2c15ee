"""Runs inference off the event loop, one short step at a time, the most urgent first."""

import heapq
import itertools
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import TypeVar

import anyio
from anyio import lowlevel, to_thread

from firstword.pipeline.trace.marks import off_loop, stage

T = TypeVar("T")

# Turns of the event loop in which a voice comes back for the cores, with a new token or for its next window.
HANDOVER_TURNS = 8
WAIT_FOR_EACH_S, LONGEST_WAIT_S = 0.05, 0.2


class Cores:
    """A lock that goes to the waiter with the earliest deadline. Each step uses every core."""

    def __init__(self) -> None:
        self._taken = False
        self._waiting: list[tuple[float, int, anyio.Event]] = []
        self._order = itertools.count()
        self._listeners = 0

    @property
    def crowding_s(self) -> float:
        """How long other replies may keep a step waiting. A reply has to start with that much more to say."""
        return min(max(0, self._listeners - 1) * WAIT_FOR_EACH_S, LONGEST_WAIT_S)

    @contextmanager
    def listener(self) -> Iterator[None]:
        """Count one more reply as using the cores."""
        self._listeners += 1
        try:
            yield
        finally:
            self._listeners -= 1

    @property
    def needed(self) -> bool:
        """Whether a step with a deadline is waiting."""
        return bool(self._waiting) and self._waiting[0][0] < math.inf

    @asynccontextmanager
    async def claim(self, deadline: float, *, spare: bool = False) -> AsyncIterator[None]:
        if self._taken:
            with nullcontext() if spare else stage("queue"):  # spare work that waits holds up no sound
                await self._wait(deadline)
        self._taken = True
        try:
            yield
        finally:
            self._pass_on()

    async def _wait(self, deadline: float) -> None:
        granted = anyio.Event()
        entry = (deadline, next(self._order), granted)
        heapq.heappush(self._waiting, entry)
        try:
            await granted.wait()
        except BaseException:
            if granted.is_set():
                self._pass_on()
            else:
                self._waiting.remove(entry)
                heapq.heapify(self._waiting)
            raise

    def _pass_on(self) -> None:
        if self._waiting:
            heapq.heappop(self._waiting)[2].set()
        else:
            self._taken = False


_cores: lowlevel.RunVar[Cores] = lowlevel.RunVar("cores")


def cores() -> Cores:
    """The lock shared by every model on this event loop."""
    try:
        return _cores.get()
    except LookupError:
        _cores.set(Cores())
        return _cores.get()


async def run_step(step: Callable[[], T], deadline: float) -> T:
    """Run `step` on a worker thread. `deadline` is when its listener would run dry.

    A step that has begun is never abandoned, so keep it to some tens of milliseconds. It may call `stage`.
    """
    async with cores().claim(deadline):
        return await to_thread.run_sync(off_loop(step))


async def run_spare_step(step: Callable[[], T]) -> T:
    """Run `step` when no voice needs the cores. An LLM writes far faster than anyone speaks, so it waits."""
    while True:
        async with cores().claim(math.inf, spare=True):
            for _ in range(HANDOVER_TURNS):
                await lowlevel.checkpoint()
            if not cores().needed:
                return await to_thread.run_sync(step)


async def load(work: Callable[[], T]) -> T:
    """Download, convert or load on a worker thread. This can take minutes, so a cancel does not wait for it."""
    return await to_thread.run_sync(work, abandon_on_cancel=True)
