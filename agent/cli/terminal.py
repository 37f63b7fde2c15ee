"""What the commands show. Text from users and models is always shown as text."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from firstword.agent.terminal import plain as plain
from firstword.pipeline.trace import Turn

BAR_WIDTH = 40

_kept_for_json: list[TextIO] = []


def tolerate_any_text() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def show_text(text: str) -> None:
    print(plain(text), end="", flush=True)


@contextmanager
def only_json() -> Iterator[None]:
    """Keep standard output for `show_json`. Whatever a plug-in prints goes to standard error."""
    _kept_for_json.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _kept_for_json.pop()


def show_json(value: object) -> None:
    print(json.dumps(value), file=_kept_for_json[-1], flush=True)


def complain(message: str) -> None:
    print(f"firstword: {' '.join(plain(message).split())}", file=sys.stderr, flush=True)


def headline(turn: Turn) -> str:
    first = "nothing audible" if turn.ttfaw_ms is None else f"first audible word after {turn.ttfaw_ms:.0f} ms"
    stall = f"stalled {turn.stall_ms:.0f} ms" if turn.stall_ms else "no stall"
    notes = [note for note, applies in (("cold", turn.cold), ("interrupted", turn.interrupted)) if applies]
    return ", ".join([first, *([] if turn.ttfaw_ms is None else [stall]), *notes])


def show_waterfall(waits: dict[str, float], title: str) -> None:
    """Each wait as a bar that begins where the one before it ends."""
    from rich.bar import Bar
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column()
    total, elapsed = sum(waits.values()) or 1.0, 0.0
    width = max(8, min(BAR_WIDTH, console.width - 32))
    for name, ms in waits.items():
        bar = Bar(total, elapsed, elapsed + ms, width=width, color="yellow" if ms == max(waits.values()) else "cyan")
        table.add_row(Text(plain(name)), f"{ms:z.1f} ms", "" if console.options.ascii_only else bar)
        elapsed += ms
    if waits:
        console.print(table)
    console.print(Text(plain(title), style="bold"))
