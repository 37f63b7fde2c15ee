"""The one exception that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class FirstwordError(Exception):
    """A fault that the user can fix. Its message is one line: the cause, then the fix."""


def describe(error: BaseException) -> str:
    """One line for any exception, looking inside the groups that task groups raise."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = " ".join(str(error).split())
    if isinstance(error, FirstwordError):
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
