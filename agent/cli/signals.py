"""Runs a command so that Ctrl-C and SIGTERM end it cleanly, and within a fixed time."""

import asyncio
import math
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable

import anyio

EXIT_WITHIN_S = 3.0
DOUBLE_PRESS_S = 1.0


class Signals:
    def __init__(self) -> None:
        self.on_ctrl_c: Callable[[], None] | None = None
        """While this is set, Ctrl-C calls it in place of ending the command. Two in quick succession still do."""
        self.received: int | None = None
        self._pressed_at = -math.inf

    def run(self, command: Callable[[], Awaitable[None]]) -> None:
        """Run `command`. A signal cancels it, and then this returns with `received` set."""
        anyio.run(self._run, command)

    def exit_if_received(self) -> None:
        if self.received:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(128 + self.received)  # a download or a conversion may still be running on its thread

    async def _run(self, command: Callable[[], Awaitable[None]]) -> None:
        loop = asyncio.get_running_loop()
        self._deadline: threading.Timer | None = None
        try:
            with anyio.CancelScope() as self._scope:
                for number in (signal.SIGINT, signal.SIGTERM):
                    try:
                        loop.add_signal_handler(number, self._handle, number)
                    except NotImplementedError:  # Windows
                        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(self._handle, number))
                await command()
        finally:
            if self._deadline:
                self._deadline.cancel()

    def _handle(self, number: int) -> None:
        now = anyio.current_time()
        if number == signal.SIGINT and self.on_ctrl_c and now - self._pressed_at > DOUBLE_PRESS_S:
            self._pressed_at = now
            self.on_ctrl_c()
        elif not self.received:
            self.received = number
            self._scope.cancel()
            self._deadline = threading.Timer(EXIT_WITHIN_S, self.exit_if_received)  # a plug-in may ignore the cancel
            self._deadline.start()
