"""`talk`."""

import gc
import os
import select
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import anyio
import typer
from typer import Option

from firstword.agent.cli.flags import Flags, with_flags
from firstword.agent.cli.showing import showing
from firstword.agent.cli.signals import Signals
from firstword.agent.cli.terminal import complain, show_json
from firstword.agent.files import refuse_to_overwrite
from firstword.agent.loading import agent_with
from firstword.agent.session import Event, TurnEnded
from firstword.pipeline.errors import FirstwordError, ungrouped
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.hearing import PushToTalk

KEY_POLL_S = 0.01
PATIENCE_HELP = "How long a pause must last to end a turn, from 0, the quickest, to 1. It is 0.5 unless given."
TRANSCRIBER_HELP = (
    "whisper:REPO_OR_FOLDER, openai:MODEL, groq:MODEL, deepgram, azure, a base URL, wyoming://HOST:PORT "
    "or module:attribute."
)
WAKE_WORD_HELP = "Sleep until it is said: okay_nabu, hey_jarvis, hey_mycroft, alexa, or a model's JSON file."


@with_flags
def talk(
    flags: Flags,
    recording: Annotated[
        Path | None, Option("--input", metavar="FILE", help="Play a recording in place of the microphone.")
    ] = None,
    microphone: Annotated[str | None, Option(metavar="NAME", help="The input device, by name or number.")] = None,
    transcriber: Annotated[str | None, Option(metavar="SPEC", help=TRANSCRIBER_HELP)] = None,
    half_duplex: Annotated[bool, Option("--half-duplex", help="Do not listen while speaking.")] = False,
    push_to_talk: Annotated[bool, Option("--push-to-talk", help="Press Enter to speak, and again when done.")] = False,
    wake_word: Annotated[str | None, Option(metavar="NAME", help=WAKE_WORD_HELP)] = None,
    patience: Annotated[float | None, Option(metavar="0-1", help=PATIENCE_HELP)] = None,
    speculate: Annotated[bool | None, Option(help="Whether to ask the LLM before a turn is known to be over.")] = None,
) -> None:
    """Hold a spoken conversation. Speak over an answer to cut it short; Ctrl-C ends."""
    from firstword.agent.cli.screen import Screen
    from firstword.agent.hearing import Microphone, PushToTalk, SoundFile
    from firstword.agent.hearing.transcribers import choose_transcriber
    from firstword.agent.hearing.wake_word import WakeWord

    if recording and (push_to_talk or microphone):
        other = "--push-to-talk" if push_to_talk else "--microphone"
        raise FirstwordError(f"--input takes the place of the microphone, so {other} cannot apply; keep one")
    if push_to_talk and wake_word:
        raise FirstwordError("--push-to-talk and --wake-word are two ways to be heard; keep one")
    failed = False

    def show(event: Event) -> None:
        if isinstance(event, TurnEnded):
            report(event.turn, event.answered)

    def report(turn: Turn, answered: bool) -> None:
        nonlocal failed
        screen.erase()
        if flags.json:
            show_json(turn.summary())
        else:
            screen.show_turn(turn, answered)
        if turn.error:
            failed = True
            complain(turn.error)

    own: dict[str, Any] = {"microphone": microphone, "half_duplex": half_duplex or None, "speculate": speculate}
    own |= {"patience": patience, "wake_word": "" if push_to_talk else wake_word}
    agent = agent_with(transcriber=transcriber, **(flags.settings() | own))
    choose_transcriber(agent.settings.transcriber)  # a wrong name fails before the models load
    wake_phrase = WakeWord(agent.settings.wake_word).phrase if agent.settings.wake_word else ""
    screen = Screen("press Enter to speak, and again when done" if push_to_talk else "", wake_phrase)
    refuse_to_overwrite(recording, agent.settings.out, agent.settings.trace)
    source = SoundFile(recording) if recording else Microphone(agent.settings.microphone)

    async def run() -> None:
        async with AsyncExitStack() as stack:
            stack.enter_context(ungrouped())
            if isinstance(source, Microphone):
                async with source:  # and so does a missing microphone
                    pass
            await stack.enter_async_context(agent)
            gc.freeze()  # a full collection over all that is loaded would take longer than the device's buffer
            stack.enter_context(screen)
            stack.enter_context(showing(agent.session, show))
            tasks = await stack.enter_async_context(anyio.create_task_group())
            if button := PushToTalk(source) if push_to_talk else None:
                tasks.start_soon(_toggle_on_enter, button, tasks.cancel_scope)
            await agent.talk(button or source, on_status=screen.show_status)
            tasks.cancel_scope.cancel()

    signals = Signals()
    signals.run(run)
    signals.exit_if_received()
    if failed:
        raise typer.Exit(1)


async def _toggle_on_enter(button: "PushToTalk", conversation: anyio.CancelScope) -> None:
    """A terminal does not say when a key is let go. The end of its input ends the conversation."""
    while (typed := _typed()) != b"":
        if typed in (b"\n", b"\r"):
            button.pressed = not button.pressed
        await anyio.sleep(KEY_POLL_S)
    conversation.cancel()


def _typed() -> bytes | None:
    """The next key, if there is one. A thread that waited for it would keep the command from ending."""
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.getch() if msvcrt.kbhit() else None
    return os.read(0, 1) if select.select([0], [], [], 0)[0] else None
