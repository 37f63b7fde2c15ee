"""`ask`, `chat` and `say`."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated

import typer
from anyio import to_thread

from firstword.agent import Agent
from firstword.agent.cli.flags import Flags, with_flags
from firstword.agent.cli.showing import showing
from firstword.agent.cli.signals import Signals
from firstword.agent.cli.terminal import complain, headline, show_json, show_text, show_waterfall
from firstword.agent.files import BLOCK, TextDecoder, refuse_to_overwrite, text_pieces
from firstword.agent.loading import agent_with
from firstword.agent.session import AgentSpeech, AgentText, Event, TurnEnded
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Turn


@with_flags
def ask(flags: Flags, prompt: Annotated[list[str], typer.Argument(metavar="PROMPT", help="What to ask.")]) -> None:
    """Speak one answer, then show where the wait went."""
    if not (question := " ".join(prompt).strip()):
        raise FirstwordError('the prompt is empty; try: firstword ask "Why is the sky blue?"')
    _converse(flags, lambda agent, _: agent.reply(question))


@with_flags
def chat(flags: Flags) -> None:
    """Hold a typed conversation. Ctrl-C cuts an answer short; Ctrl-D ends. Piped lines are answered in turn."""
    cue = "> " if sys.stdin.isatty() else ""

    async def talk(agent: Agent, signals: Signals) -> None:
        print(cue, end="", file=sys.stderr, flush=True)
        async for line in _lines(_standard_input()):
            if prompt := line.strip():
                signals.on_ctrl_c = agent.interrupt
                await agent.reply(prompt)
                signals.on_ctrl_c = None
            if agent.session.ending:
                return
            print(cue, end="", file=sys.stderr, flush=True)

    _converse(flags, talk, waterfall=False)


@with_flags
def say(
    flags: Flags,
    text: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="Or - for standard input.")] = None,
    file: Annotated[Path | None, typer.Option(metavar="FILE", help="A text file to read aloud.")] = None,
) -> None:
    """Speak text, a file, or standard input as it arrives."""
    if bool(text) == bool(file):
        raise FirstwordError("say needs one thing to read; give it TEXT, --file FILE, or - for standard input")
    source: str | AsyncIterator[str]
    if text == ["-"] or file == Path("-"):
        source = _standard_input()
    elif file:
        pieces = text_pieces(file)
        source = _streamed(next(pieces), pieces)  # a file that cannot be read fails before the voice loads
    else:
        source = " ".join(text or ())
    _converse(flags, lambda agent, _: agent.say(source), with_llm=False, reads=file)


def _converse(
    flags: Flags,
    talk: Callable[[Agent, Signals], Awaitable[object]],
    *,
    with_llm: bool = True,
    waterfall: bool = True,
    reads: Path | None = None,
) -> None:
    failed = False
    echo = with_llm and not flags.json

    def show(event: Event) -> None:
        if isinstance(event, TurnEnded):
            report(event.turn)
        elif echo and isinstance(event, AgentText):
            show_text(event.text)
        elif echo and isinstance(event, AgentSpeech) and event.state == "ended" and not event.response.reported:
            show_text(" " if event.response.written else "")

    def report(turn: Turn) -> None:
        nonlocal failed
        if flags.json:
            show_json(turn.summary())
        elif turn.ttfaw_ms is not None or not turn.error:
            if echo and turn.reply:
                print("\n" if waterfall else "")
            show_waterfall(turn.waits if waterfall else {}, headline(turn))
        if turn.error:
            failed = True
            complain(turn.error)

    settings = flags.settings()
    if not with_llm:
        settings["llm"] = False
    agent = agent_with(**settings)
    refuse_to_overwrite(reads, agent.settings.out, agent.settings.trace)
    signals = Signals()

    async def converse() -> None:
        await talk(agent, signals)
        await agent.session.settled()

    async def run() -> None:
        async with agent:
            gc.freeze()  # a full collection over all that is loaded would take longer than the device's buffer
            with showing(agent.session, show):
                await agent.session.until_ended(converse)

    signals.run(run)
    signals.exit_if_received()
    if failed:
        raise typer.Exit(1)


async def _standard_input() -> AsyncIterator[str]:
    decoder = TextDecoder("standard input")
    while data := await _next_input():
        yield decoder.decode(data)
    yield decoder.decode(b"")


async def _next_input() -> bytes:
    """On a daemon thread. Python would wait for any other, and so for one more line after the agent has hung up."""
    result: Future[bytes] = Future()
    result.set_running_or_notify_cancel()

    def read() -> None:
        try:
            result.set_result(os.read(sys.stdin.fileno(), BLOCK))
        except (OSError, ValueError) as error:
            result.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(result)


async def _lines(pieces: AsyncIterator[str]) -> AsyncIterator[str]:
    rest = ""
    async for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        for line in lines:
            yield line
    if rest:
        yield rest


async def _streamed(first: str, rest: Iterator[str]) -> AsyncIterator[str]:
    yield first
    while (piece := await to_thread.run_sync(next, rest, None, abandon_on_cancel=True)) is not None:
        yield piece
