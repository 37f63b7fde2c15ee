"""What chains of voices and of LLMs share: which backend to ask next, and how one that failed gets back in."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Generic, Self, TypeVar

import anyio
from anyio.abc import TaskStatus

from firstword.pipeline.errors import FirstwordError, contained, describe, ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.net.retries import Backoff
from firstword.pipeline.trace.marks import Marks, write_off

logger = get_logger(__name__)

T = TypeVar("T")

FIRST_REST_S, LONGEST_REST_S = 5.0, 300.0  # each rest is twice the last, until a whole reply has gone well


class Link(Generic[T]):
    """One backend of a chain. It is made when the chain opens, so that a missing key stops only this one."""

    def __init__(self, name: str, make: Callable[[], T]) -> None:
        self.name, self.make = name, make
        self.backend: T
        self.is_open = False
        self.problem: str | None = None
        """Why it is resting."""
        self.rests = Backoff(FIRST_REST_S, LONGEST_REST_S)

    @property
    def ready(self) -> bool:
        return self.is_open and self.problem is None


class Chain(anyio.AsyncContextManagerMixin, Generic[T]):
    """Holds no state of any reply, so that many may use it at once.

    A backend gets `deadline_s` to answer. All of them together stay within `timeout_s`, after which the turn fails.
    """

    kind: str

    def __init__(self, links: Sequence[Link[T]], *, deadline_s: float, timeout_s: float) -> None:
        self.links = list(links)
        self._share_s = timeout_s / (len(links) + 1)
        self._deadline_s = min(deadline_s, self._share_s)

    @property
    def first(self) -> T:
        """The backend that the next reply begins with."""
        return next(self._in_turn())[0].backend

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        self._shields: list[anyio.CancelScope] = []
        with ungrouped():
            async with anyio.create_task_group() as self._tasks:
                try:
                    await self._open()
                    if not any(link.is_open for link in self.links):
                        causes = " | ".join(f"{link.name}: {link.problem}" for link in self.links)
                        raise FirstwordError(f"no {self.kind} of the chain can be opened: {causes}")
                    for link in self.links:
                        if link.problem:
                            self._warn(link, "cannot be opened")
                    yield self
                finally:
                    for scope in (*self._shields, self._tasks.cancel_scope):
                        scope.cancel()

    async def _open(self) -> None:
        async with anyio.create_task_group() as opening:
            for link in self.links:
                opening.start_soon(self._tasks.start, self._hold, link)

    async def _hold(self, link: Link[T], *, task_status: TaskStatus[None]) -> None:
        """Keep a backend open in a task of its own. If it cannot be opened, try again after each rest."""
        while True:
            try:
                with contained():
                    link.backend = backend = link.make()
                    async with backend if isinstance(backend, AbstractAsyncContextManager) else nullcontext():
                        await anyio.lowlevel.checkpoint_if_cancelled()  # or nothing would end the shield below
                        self._admit(backend)
                        link.is_open, link.problem = True, None
                        with anyio.CancelScope(shield=True) as scope:  # a cancelled reply uses it while it unwinds
                            self._shields.append(scope)
                            task_status.started()
                            task_status = anyio.TASK_STATUS_IGNORED
                            await anyio.sleep_forever()
            except Exception as error:  # a plug-in may raise anything
                link.problem = describe(error)
            finally:
                link.is_open = False
            task_status.started()
            task_status = anyio.TASK_STATUS_IGNORED
            await link.rests.wait()

    def _admit(self, backend: T) -> None:
        """Raise if a backend that has opened cannot be used."""

    async def _try_out(self, backend: T) -> None:
        """Make the smallest request that shows a backend to be working. It holds nothing that a user said."""
        raise NotImplementedError

    def _trial_s(self, backend: T) -> float:
        return self._deadline_s

    def _in_turn(self) -> Iterator[tuple[Link[T], bool]]:
        """Each backend to ask, the resting ones last, and whether it has a deadline. The last resort has none."""
        left = [link for link in self.links if link.is_open]
        if not left:
            raise FirstwordError(f"no {self.kind} of the chain is open; use it inside `async with`")
        while left:
            left.remove(link := min(left, key=lambda link: not link.ready))
            yield link, any(other.ready for other in left)

    def _worked(self, link: Link[T]) -> None:
        link.problem = None
        link.rests.reset()

    def _failed(self, link: Link[T], problem: str, since: float | None = None) -> None:
        """Rest a backend. The time from `since` is the current turn's `fallback` wait, whatever ran inside it."""
        if since is not None:
            write_off("fallback", since)
        if link.ready:
            link.problem = problem
            self._warn(link, "failed")
            self._tasks.start_soon(self._recover, link)

    def _warn(self, link: Link[T], what: str) -> None:
        successor = next((other.name for other in self.links if other.ready), "none")
        text = f"The {self.kind} {link.name} {what} ({link.problem}). Now in use: {successor}"
        logger.warning("%s", "".join(filter(str.isprintable, text)))

    async def _recover(self, link: Link[T]) -> None:
        with Marks(anyio.current_time).current():  # this outlives the turn that it was started from
            await link.rests.wait()
            while link.problem and await self._problem_with(link):
                await link.rests.wait()
        link.problem = None

    async def _problem_with(self, link: Link[T]) -> str | None:
        with anyio.move_on_after(limit_s := self._trial_s(link.backend)):
            try:
                with contained():
                    await self._try_out(link.backend)
            except Exception as error:
                return describe(error)
            return None
        return self._silence(limit_s)

    def _silence(self, seconds: float) -> str:
        return f"nothing came for {seconds * 1000:.0f} ms; check it, or raise {self.kind.lower()}_deadline_ms"
