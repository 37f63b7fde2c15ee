"""What `talk` shows: finished turns on standard output and, below them on a terminal, what is happening now."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from firstword.agent.cli.terminal import headline, plain, show_waterfall
from firstword.agent.hearing import Status
from firstword.pipeline.trace import Turn

REDRAW_S = 0.1  # for the level alone; a new word or state is drawn at once
METER_WIDTH = 20
METER_DB = 60
CAPTION_CHARACTERS = 400
COLOURS = {
    "asleep": "blue",
    "listening": "green",
    "hearing": "yellow",
    "thinking": "magenta",
    "speaking": "cyan",
    "paused": "yellow",
}


class Screen:
    def __init__(self, hint: str, wake_phrase: str = "") -> None:
        self._hint, self._wake_hint = hint, f'say "{plain(wake_phrase)}"'
        self._console = Console(stderr=True)
        self._live: Live | None = None
        self._shown: tuple[str, str] | None = None
        self._drawn_at = -math.inf
        self._restore = ExitStack()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._restore.enter_context(_without_typing())
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()
        self._restore.close()

    def show_status(self, status: Status) -> None:
        now, shown = time.monotonic(), (status.activity, status.heard or status.draft)
        if not self._console.is_interactive or (shown == self._shown and now - self._drawn_at < REDRAW_S):
            return
        self._shown, self._drawn_at = shown, now
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._live.update(self._picture(status), refresh=True)

    def show_turn(self, turn: Turn, answered: bool = True) -> None:
        if turn.prompt and answered:
            print(f"you    {plain(turn.prompt)}")
        if turn.heard:
            print(f"agent  {plain(turn.heard)}{' ...' if turn.interrupted else ''}")
        if answered and (turn.ttfaw_ms is not None or not turn.error):
            show_waterfall(turn.waits, headline(turn))
            print(flush=True)

    def erase(self) -> None:
        """Clear the way for lines that stay. The next status is drawn below them."""
        if self._live:
            self._live.stop()
        self._live = None

    def _picture(self, status: Status) -> Text:
        text = Text()
        if status.prompt:
            text.append(f"you    {plain(status.prompt)[-CAPTION_CHARACTERS:]}\n")
        if status.prompt or status.heard:
            text.append(f"agent  {plain(status.heard)[-CAPTION_CHARACTERS:]}\n")
        if status.draft:
            text.append(f"you    {plain(status.draft)[-CAPTION_CHARACTERS:]}\n", "dim")
        decibels = 20 * math.log10(max(status.level, 1e-6))
        lit = min(max(round(METER_WIDTH * (1 + decibels / METER_DB)), 0), METER_WIDTH)
        on, off = "#-" if self._console.options.ascii_only else "▮·"
        text.append(on * lit, COLOURS[status.activity]).append(off * (METER_WIDTH - lit), "dim")
        text.append(f"  {status.activity}", f"bold {COLOURS[status.activity]}")
        return text.append(f"  {self._wake_hint if status.activity == 'asleep' else self._hint}", "dim")


@contextmanager
def _without_typing() -> Iterator[None]:
    """Keys that the terminal echoed would push the status out of its place."""
    with ExitStack() as restore:
        if sys.platform != "win32" and sys.stdin and sys.stdin.isatty():
            import termios

            with suppress(termios.error):
                before, quiet = termios.tcgetattr(0), termios.tcgetattr(0)
                quiet[3] &= ~termios.ECHO
                termios.tcsetattr(0, termios.TCSANOW, quiet)
                restore.callback(termios.tcsetattr, 0, termios.TCSANOW, before)
        yield
