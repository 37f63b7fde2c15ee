"""The commands, and how a failure ends them."""

import os
import sys
import threading
import time
from pathlib import Path
from typing import Annotated

import typer

from firstword import __version__
from firstword.agent.cli import doctor, probe, profile, serve, speak, talk, voices
from firstword.agent.cli.flags import LOG_HELP
from firstword.agent.cli.logs import log_to_terminal
from firstword.agent.cli.signals import exit_at_once
from firstword.agent.cli.terminal import complain, tolerate_any_text
from firstword.pipeline.errors import FirstwordError, describe

LINGER_S = 0.5

app = typer.Typer(
    help="A voice assistant that speaks from its first words, and shows where the wait went.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(speak.ask, speak.chat, speak.say, talk.talk, profile.profile),
    *(serve.serve, probe.probe, voices.voices, doctor.doctor),
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
    log_level: Annotated[str | None, typer.Option(metavar="LEVEL", help=LOG_HELP)] = None,
) -> None:
    if log_level:
        log_to_terminal(log_level)


def run() -> None:
    try:
        _run()
    except SystemExit as ending:
        if ending.code and _threads_linger():  # a failure must not wait for a download, or for more input
            exit_at_once(ending.code if isinstance(ending.code, int) else 1)
        raise


def _threads_linger() -> bool:
    others = [thread for thread in threading.enumerate() if not thread.daemon and thread is not threading.main_thread()]
    deadline = time.monotonic() + LINGER_S
    for thread in others:
        thread.join(max(0.0, deadline - time.monotonic()))
    return any(thread.is_alive() for thread in others)


def _run() -> None:
    tolerate_any_text()
    sys.stdin = sys.stdin or Path(os.devnull).open()  # noqa: SIM115
    log_to_terminal()
    try:
        app(prog_name="firstword")
    except FirstwordError as error:
        complain(str(error))
        sys.exit(1)
    except (OSError, RuntimeError) as error:  # our own output is full or closed, or a ~user has no home
        if not isinstance(error, BrokenPipeError):  # its reader has gone, as after `| head`
            complain(describe(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
