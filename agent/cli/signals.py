"""Runs a command so that Ctrl-C and SIGTERM end it cleanly, and within a fixed time."""

import asyncio
import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable

import anyio

EXIT_WITHIN_S = 3.0
DOUBLE_PRESS_S = 1.0
NUMBERS = (signal.SIGINT, signal.SIGTERM)


def exit_at_once(status: int) -> None:
    """Python would first wait for every thread, and one may be in a download or a conversion."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


class Signals:
    def __init__(self) -> None:
        self.on_ctrl_c: Callable[[], None] | None = None
        """While this is set, Ctrl-C calls it in place of ending the command. Two in quick succession still do."""
        self.on_overdue: Callable[[], None] | None = None
        """Saves what it can, from another thread, if a plug-in keeps the command from ending in time."""
        self.received: int | None = None
        self._pressed_at = -math.inf
        self._deadline = threading.Timer(EXIT_WITHIN_S, self._give_up)

    def run(self, command: Callable[[], Awaitable[None]]) -> None:
        """Run `command`. A signal cancels it, and then this returns with `received` set."""
        usual = [signal.getsignal(number) for number in NUMBERS]
        try:
            anyio.run(self._run, command)
        finally:
            self._deadline.cancel()
            if self._deadline.is_alive():
                self._deadline.join()
            for number, handler in zip(NUMBERS, usual, strict=True):
                signal.signal(number, handler)

    def exit_if_received(self) -> None:
        if self.received:
            exit_at_once(128 + self.received)

    async def _run(self, command: Callable[[], Awaitable[None]]) -> None:
        self._loop = asyncio.get_running_loop()
        with anyio.CancelScope() as self._scope:
            for number in NUMBERS:
                # The loop's handler only wakes it. Ours must run even while a plug-in blocks the loop.
                with contextlib.suppress(NotImplementedError):  # Windows wakes by itself
                    self._loop.add_signal_handler(number, lambda: None)
                signal.signal(number, self._handle)
            await command()

    def _handle(self, number: int, _frame: object) -> None:
        now = time.monotonic()
        if number == signal.SIGINT and self.on_ctrl_c and now - self._pressed_at > DOUBLE_PRESS_S:
            self._pressed_at = now
            self._loop.call_soon_threadsafe(self.on_ctrl_c)
        elif not self.received:
            self.received = number
            self._deadline.start()
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._scope.cancel)

    def _give_up(self) -> None:
        try:
            if self.on_overdue:
                self.on_overdue()
        finally:
            self.exit_if_received()
