"""The one exception that users are meant to read."""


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
