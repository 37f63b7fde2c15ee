"""Loggers under `firstword.*`. Every record has a `session` attribute: the id of the session at work, or ""."""

import logging
from contextvars import ContextVar

from firstword.pipeline.errors import FirstwordError

session_id: ContextVar[str] = ContextVar("session_id", default="")


def get_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.addFilter(_add_session)
    return logger


def _add_session(record: logging.LogRecord) -> bool:
    record.session = session_id.get()
    return True


def log_fault(what: str, error: BaseException, *, even_ours: bool = False) -> None:
    """Log a fault in a user's code, with its traceback. A `FirstwordError` that a turn will report needs neither."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if even_ours or not isinstance(error, FirstwordError):
        where = f" in session {session}" if (session := session_id.get()) else ""
        get_logger("firstword.faults").error("%s failed%s", what, where, exc_info=error)
