"""Calls a user's function, whether it is `def` or `async def`."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio import to_thread

from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.logs import log_fault

T = TypeVar("T")


async def call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A `def` runs on a thread, so that it holds up no other caller. One that is cancelled is left to finish alone."""
    bound = partial(function, *arguments, **keywords)
    if inspect.iscoroutinefunction(function):
        return await bound()

    def on_thread() -> tuple[Any, BaseException | None]:
        try:
            return bound(), None
        except BaseException as error:  # a future would take a CancelledError for its own
            return None, error

    result, error = await to_thread.run_sync(on_thread, abandon_on_cancel=True)
    if error:
        raise error
    return await result if inspect.isawaitable(result) else result


async def limited(what: str, seconds: float, work: Callable[[], Awaitable[T]], setting: str = "timeout_s") -> T:
    """Whatever goes wrong in `work`, or if it hangs, is a `FirstwordError` that names `what`, such as "the hook"."""
    with anyio.move_on_after(seconds):
        try:
            with contained():
                return await work()
        except FirstwordError:
            raise
        except Exception as error:
            log_fault(what[0].upper() + what[1:], error)
            raise FirstwordError(f"{what} failed: {describe(error)}") from error
    raise TooSlow(f"{what} gave nothing for {seconds:g} s; check it, or raise {setting}")


class TooSlow(FirstwordError):
    pass
