"""Loggers under `firstword.*`. Every record has a `session` attribute: the id of the session at work, or ""."""

import logging
from contextvars import ContextVar

session_id: ContextVar[str] = ContextVar("session_id", default="")


def get_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.addFilter(_add_session)
    return logger


def _add_session(record: logging.LogRecord) -> bool:
    record.session = session_id.get()
    return True
