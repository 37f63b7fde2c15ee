"""Warnings that strangers can cause."""

import logging
import math

import anyio

EVERY_S = 10.0


class Occasional:
    """Leaves out repeats, or a port scan would fill the log."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger, self._warned_at = logger, dict[str, float]()

    def warning(self, template: str, *arguments: object) -> None:
        if (now := anyio.current_time()) >= self._warned_at.get(template, -math.inf) + EVERY_S:
            self._warned_at[template] = now
            self._logger.warning(template, *arguments)
