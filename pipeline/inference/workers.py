"""Runs inference off the event loop, in short steps, the most urgent first."""

import heapq
import itertools
import math
import os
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
MOST_THREADS = 4  # the steps are too small to gain from more


def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, MOST_THREADS)


class Cores:
    """They go to the waiter with the earliest deadline, and nobody overtakes it."""

    def __init__(self, count: int) -> None:
        self.count = self._free = count
        self._waiting: list[tuple[float, bool, int, int, anyio.Event]] = []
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

    @property
    def wanted(self) -> bool:
        """Whether any step is waiting, other than those that run only while the cores are idle."""
        return bool(self._waiting) and not self._waiting[0][1]

    @asynccontextmanager
    async def claim(
        self, deadline: float, *, spare: bool = False, shared: bool = False, last: bool = False
    ) -> AsyncIterator[None]:
        """Hold all the cores. A `shared` claim holds one, and uses the others only while they are idle.

        A claim marked `last` comes after all others with its deadline, even later ones.
        """
        count, granted = 1 if shared else self.count, anyio.Event()
        entry = (deadline, last, next(self._order), count, granted)
        heapq.heappush(self._waiting, entry)
        self._grant()
        try:
            if not granted.is_set():
                with nullcontext() if spare else stage("queue"):  # spare work that waits holds up no sound
                    await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._free += count
            else:
                self._waiting.remove(entry)
                heapq.heapify(self._waiting)
            self._grant()

    def _grant(self) -> None:
        while self._waiting and self._waiting[0][3] <= self._free:
            *_, count, granted = heapq.heappop(self._waiting)
            self._free -= count
            granted.set()


_cores: lowlevel.RunVar[Cores] = lowlevel.RunVar("cores")


def cores() -> Cores:
    """Shared by every model on this event loop."""
    try:
        return _cores.get()
    except LookupError:
        _cores.set(Cores(thread_count()))
        return _cores.get()


async def run_step(step: Callable[[], T], deadline: float) -> T:
    """Run `step` on a worker thread. `deadline` is when its listener would run dry.

    A step that has begun is never abandoned, so keep it to some tens of milliseconds. It may call `stage`.
    Other listeners' steps run beside it: small graphs get more done on a core each than on all cores in turn.
    """
    async with cores().claim(deadline, shared=True):
        return await to_thread.run_sync(off_loop(step))


async def run_spare_step(step: Callable[[], T]) -> T:
    """Run `step` when no voice needs the cores. An LLM writes far faster than anyone speaks, so it waits."""
    while True:
        async with cores().claim(math.inf, spare=True):
            for _ in range(HANDOVER_TURNS):
                await lowlevel.checkpoint()
            if not cores().needed:
                return await to_thread.run_sync(step)


async def run_idle_step(step: Callable[[], T]) -> T:
    """Run `step` when nothing else wants the cores, not even an LLM. That may be never, so set a time limit."""
    while True:
        async with cores().claim(math.inf, spare=True, last=True):
            for _ in range(HANDOVER_TURNS):
                await lowlevel.checkpoint()
            if not cores().wanted:
                return await to_thread.run_sync(step)


async def load(work: Callable[[], T]) -> T:
    """Download, convert or load on a worker thread. This can take minutes, so a cancel does not wait for it."""
    return await to_thread.run_sync(work, abandon_on_cancel=True)
