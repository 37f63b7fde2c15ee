"""The log, on standard error."""

import logging
import re

from firstword.pipeline.errors import FirstwordError

LEVELS = ("debug", "info", "warning", "error", "critical")
DETAILED = "%(asctime)s %(levelname)s %(name)s %(session)s %(message)s"


class _TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """A caller's words may be in an error, and must not drive the terminal."""
        return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", super().format(record))


def log_to_terminal(level: str | None = None) -> None:
    """Warnings are plain lines. With a `level`, each line also has its time, its source and the session's id."""
    if level and level.lower() not in LEVELS:
        raise FirstwordError(f"unknown --log-level {level!r}; choose {', '.join(LEVELS)}")
    logger, handler = logging.getLogger("firstword"), logging.StreamHandler()
    handler.setFormatter(_TerminalFormatter(DETAILED if level else None, defaults={"session": ""}))
    logger.handlers[:] = [other for other in logger.handlers if not isinstance(other.formatter, _TerminalFormatter)]
    logger.addHandler(handler)
    if level:
        logger.setLevel(level.upper())
