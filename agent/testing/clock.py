"""An asyncio loop whose clock jumps ahead whenever every task is waiting."""

import asyncio
import functools
import selectors
import time
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec

import anyio

P = ParamSpec("P")


def virtual_clock(test: Callable[P, Awaitable[object]]) -> Callable[P, None]:
    """Makes an `async def` test a plain one, in which waiting takes no real time.

    While a thread is at work, such as a tool that is a `def`, time passes as usual. It does not for a socket.
    """

    async def main(*arguments: P.args, **keywords: P.kwargs) -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, _Loop)
        loop.selector.limiter = anyio.to_thread.current_default_thread_limiter()
        await test(*arguments, **keywords)

    @functools.wraps(test)
    def run(*arguments: P.args, **keywords: P.kwargs) -> None:
        anyio.run(functools.partial(main, *arguments, **keywords), backend_options={"loop_factory": _Loop})

    return run


class _Selector(selectors.DefaultSelector):
    now = 0.0
    limiter: anyio.CapacityLimiter | None = None
    threads = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None or self.threads or (self.limiter and self.limiter.borrowed_tokens):
            began = time.perf_counter()
            ready = super().select(timeout)
            self.now += time.perf_counter() - began
        elif not (ready := super().select(0)):
            self.now += timeout + 1e-9  # rounding must not leave a timer just ahead for ever
        return ready


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.selector = _Selector()
        super().__init__(self.selector)

    def time(self) -> float:
        return self.selector.now

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        def done(_: object) -> None:
            self.selector.threads -= 1

        future = super().run_in_executor(executor, func, *args)
        self.selector.threads += 1
        future.add_done_callback(done)
        return future
