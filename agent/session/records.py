"""A session's recording and its timed transcript, written as the call goes on. No rule of the conversation is here."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import anyio
from anyio import to_thread

from firstword.agent.hearing.frames import SAMPLE_RATE
from firstword.agent.session import events
from firstword.pipeline.audio.call_audio import CallAudio
from firstword.pipeline.audio.wav_writer import WavWriter
from firstword.pipeline.contracts import Samples
from firstword.pipeline.logs import get_logger

if TYPE_CHECKING:
    from firstword.agent.session.response import Response
    from firstword.agent.session.state import State

logger = get_logger(__name__)

VERSION_KEY, VERSION = "firstword_record", 1
WRITE_EVERY_S = 0.25


@contextmanager
def recording(state: State, folder: Path) -> Iterator[None]:
    """Put this around a session's tasks. It takes the place of the session's sink, to see what is played."""
    with ExitStack() as files:
        recorder = _Recorder(state, folder, files)
        state.sink, state.session.on_frame = recorder.audio, lambda frame: recorder.audio.hear(frame.samples, frame.at)
        state.events.observers.append(recorder.observe)
        state.tasks.start_soon(recorder.keep_writing)
        try:
            yield
        finally:
            recorder.write(*recorder.take(last=True))


class _Recorder:
    def __init__(self, state: State, folder: Path, files: ExitStack) -> None:
        self.audio = CallAudio(state.sink, SAMPLE_RATE)
        self._session, self._files, self._began = state.session, files, anyio.current_time()
        started = datetime.fromtimestamp(time.time(), UTC)
        # Nothing in the name is the caller's.
        self._stem = folder.expanduser() / f"{started:%Y%m%d-%H%M%S}-{state.session.id}"
        self._lines: list[dict[str, Any]] = [
            {VERSION_KEY: VERSION, "session": state.session.id, "started": started.isoformat()}
        ]
        self._open: tuple[WavWriter, BinaryIO] | None = None
        self._failed = False
        self._speech = [0.0, 0.0]
        self._spoken = ""  # the caller's last words, which a client may itself ask to have answered

    def observe(self, event: events.Event) -> None:
        now = self._seconds(anyio.current_time())
        line: dict[str, Any] | None = None
        match event:
            case events.UserSpeech(speaking=speaking):
                self._speech[not speaking] = now
            case events.UserTranscript(text=text, final=True, error=None):
                self._spoken = text
                line = {"type": "caller", "at_s": self._speech[0], "end_s": self._speech[1], "text": text}
            case events.AgentSpeech(response=response, state="ended"):
                self._lines += self._of_response(response, now)
            case events.TakenBack():
                line = {"type": "taken_back", "at_s": now}
            case events.ToolRun(call=call, result=str(result)):
                line = {"type": "tool", "at_s": now, "name": call.name, "arguments": call.arguments, "result": result}
            case events.HandedOver(agent=agent):
                line = {"type": "hand_over", "at_s": now, "name": agent.name}
        self._lines += [line] if line else []

    async def keep_writing(self) -> None:
        while True:
            await anyio.sleep(WRITE_EVERY_S)
            with anyio.CancelScope(shield=True):  # what has been taken is nowhere else
                await to_thread.run_sync(self.write, *self.take())  # a slow disk must hold up no caller

    def take(self, *, last: bool = False) -> tuple[Samples, list[dict[str, Any]]]:
        lines, self._lines = self._lines, []
        return self.audio.take(last=last), lines

    def write(self, audio: Samples, lines: list[dict[str, Any]]) -> None:
        if self._failed:
            return
        try:
            self._open = self._open or (WavWriter(self._create(".wav"), SAMPLE_RATE, 2), self._create(".jsonl"))
            wav, transcript = self._open
            for line in lines:
                _append(transcript, f"{json.dumps(line)}\n".encode())
            wav.write(audio)
        except OSError as error:
            self._failed = True
            cause = error.strerror or error
            logger.warning(
                "Session %s goes on unrecorded: cannot write %s.wav (%s)", self._session.id, self._stem, cause
            )

    def _of_response(self, response: Response, now: float) -> Iterator[dict[str, Any]]:
        turn, began_at = response.turn, response.first_sound_at
        is_recorded = response.spoken or response.repeats_prompt
        if response.from_llm and response.reported and not response.has_own_prompt:
            is_recorded, self._spoken = is_recorded or turn.prompt == self._spoken, ""
        if response.from_llm and response.reported and turn.prompt and not is_recorded:
            yield {"type": "caller", "at_s": self._seconds(response.marks.started), "text": turn.prompt, "typed": True}
        if turn.heard or (turn.error and response.reported):
            line = {"type": "agent", "at_s": now if began_at is None else self._seconds(began_at), "end_s": now}
            figures = ("interrupted", "error", "ttfaw_ms", "usage") if response.reported else ("interrupted",)
            yield line | {"text": turn.heard} | {name: getattr(turn, name) for name in figures}

    def _seconds(self, at: float) -> float:
        return round(at - self._began, 3)

    def _create(self, suffix: str) -> BinaryIO:
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(
            f"{self._stem}{suffix}", os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600
        )
        return self._files.enter_context(os.fdopen(descriptor, "wb", buffering=0))


def _append(file: BinaryIO, line: bytes) -> None:
    """A line is written whole, or not at all."""
    end = file.tell()
    try:
        while line:
            line = line[file.write(line) :]
    except OSError:
        with suppress(OSError):
            file.truncate(end)
        raise
