"""The one exception that users are meant to read, and how faults in their own code are caught."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class FirstwordError(Exception):
    """A fault that the user can fix. Its message is one line: the cause, then the fix."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())  # a path or a name in it may hold a line break


class StrayExit(Exception):
    """Stands in for a `SystemExit`, or a cancellation that nobody asked for, out of a user's code."""


@contextmanager
def contained() -> Iterator[None]:
    """Around a call into a user's code, so that `except Exception` catches every way in which it can fail."""
    try:
        yield
    except (Exception, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if not isinstance(error, SystemExit) and anyio.current_effective_deadline() == -math.inf:
            raise
        raise StrayExit(describe(error)) from error


def describe(error: BaseException) -> str:
    """One line for any exception, looking inside the groups that task groups raise."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = " ".join(str(error).split())
    if isinstance(error, FirstwordError | StrayExit):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


@contextmanager
def ungrouped() -> Iterator[None]:
    """Raise a task group's exception as itself, so that a plain `except` catches it."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            if len(error.exceptions) > 1 and error.split(FirstwordError)[1]:
                raise
            error = error.exceptions[0]
        raise error from error.__cause__
