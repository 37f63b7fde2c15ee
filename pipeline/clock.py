"""The event loop's clock, made fine enough to time waits of a few milliseconds, and readable from other threads."""

import asyncio
import time
from collections.abc import Callable

import anyio

FINE_S = 0.001


def refine_loop_clock() -> None:
    """Before Python 3.13, asyncio's clock ticks every 15.6 ms on Windows. Move the running loop to `perf_counter`."""
    if time.get_clock_info("monotonic").resolution <= FINE_S:
        return
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:  # trio, whose clock is fine
        return
    if isinstance(loop, asyncio.BaseEventLoop) and "time" not in vars(loop):
        # Without the finer resolution, the loop would fire timers up to one old tick early.
        vars(loop).update(time=_continuing(loop.time()), _clock_resolution=FINE_S)


def thread_clock() -> Callable[[], float]:
    """Gives what `anyio.current_time()` would, on any thread."""
    refine_loop_clock()
    return _continuing(anyio.current_time())


def _continuing(now: float) -> Callable[[], float]:
    offset = now - time.perf_counter()
    return lambda: time.perf_counter() + offset
