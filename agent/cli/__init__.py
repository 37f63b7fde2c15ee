"""The `firstword` command."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from firstword.agent.cli import doctor, profile, speak, talk
from firstword.agent.cli.terminal import complain, tolerate_any_text
from firstword.pipeline.errors import FirstwordError, describe

app = typer.Typer(
    help="A voice assistant that speaks from its first words, and shows where the wait went.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (speak.ask, speak.chat, speak.say, talk.talk, profile.profile, doctor.doctor):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("firstword"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    tolerate_any_text()
    sys.stdin = sys.stdin or Path(os.devnull).open()  # noqa: SIM115
    logging.getLogger("firstword").addHandler(logging.StreamHandler())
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
