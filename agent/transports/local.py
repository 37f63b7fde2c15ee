"""This computer: its speaker or a file, and its microphone, a recording or any source of frames."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import numpy as np

from firstword.agent.session import Session
from firstword.agent.settings import Settings
from firstword.pipeline.audio import DeviceSink, FileSink, NoDevice
from firstword.pipeline.contracts import Sink
from firstword.pipeline.errors import FirstwordError, contained, ungrouped
from firstword.pipeline.logs import get_logger, log_fault
from firstword.pipeline.streams import closing

if TYPE_CHECKING:
    from firstword.agent.hearing import Frame, Status
    from firstword.agent.transports.wake_gate import WakeGate

logger = get_logger(__name__)

STATUS_EVERY_S = 0.032
SILENCE_S = 0.016
WAKE_SILENCES = 24  # what follows a wake word is held back for a moment
SKIPPED_S = (0.05, 1.0)  # a source may leave silence out; the session itself fills a longer gap


class LocalTransport:
    """It goes on after its source has ended, until all that was said has been answered."""

    def __init__(self, source: AsyncIterable[Frame], sink: Sink, gate: WakeGate | None = None) -> None:
        self.sink = sink
        self._source, self._gate = source, gate

    async def run(self, session: Session, /) -> None:
        from firstword.agent.hearing import SAMPLE_RATE, Frame
        from firstword.agent.hearing.echo import echo_cancelling
        from firstword.agent.hearing.frames import opened
        from firstword.agent.hearing.timeline import check_frame

        heard_to, pressed = anyio.current_time(), None
        gate, hear = self._gate, (self._gate or session).hear

        async def add_silence(seconds: float) -> None:
            nonlocal heard_to
            frame = Frame(np.zeros(round(seconds * SAMPLE_RATE), np.float32), heard_to, pressed)
            heard_to = frame.end
            await hear(frame)

        with echo_cancelling(self._source, self.sink) as clean:
            async with opened(self._source), closing(aiter(self._source)) as frames:
                session.begin()
                count = 0
                async for frame in frames:
                    check_frame(frame, None if count else anyio.current_time())
                    if count and SKIPPED_S[0] < frame.at - heard_to < SKIPPED_S[1]:
                        await add_silence(frame.at - heard_to)
                    heard_to, pressed, count = frame.end, frame.pressed, count + 1
                    await hear(clean(frame) if clean else frame)
        heard_to, pressed = anyio.current_time(), None if pressed is None else False
        for count in itertools.count():  # speech at the very end is only noticed a little later
            busy = session.state.queue.busy or session.state.tools.running or session.ending
            if count >= (WAKE_SILENCES if gate else 4) and not busy:
                return
            await anyio.sleep_until(heard_to + SILENCE_S)
            await add_silence(SILENCE_S)


async def talk(
    session: Session,
    source: AsyncIterable[Frame] | str | os.PathLike[str] | None,
    on_status: Callable[[Status], None] | None,
    *,
    own_sink: bool,
) -> None:
    """Listen, in a session that is already open on this computer's sink."""
    from firstword.agent.hearing import Microphone, SoundFile

    state = session.state
    if state.setup.llm is None:
        raise FirstwordError("this agent was made with llm=False; give it an LLM, or use say()")
    if source is None:
        source = Microphone(state.runtime.settings.microphone)
    elif isinstance(source, str | os.PathLike):
        source = SoundFile(source)
    gate, idle_limit = _gate(session), session.options.idle_limit
    await state.runtime.load_hearing()
    if own_sink and isinstance(session.sink, FileSink):
        session.sink.real_time = True  # a reply can only be talked over if it takes its time
    transport = LocalTransport(source, session.sink, gate)
    session.options = replace(session.options, idle_limit=idle_limit and not gate)
    try:
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                if on_status:
                    tasks.start_soon(_report_status, session, gate, on_status)
                await session.until_ended(lambda: transport.run(session))
                tasks.cancel_scope.cancel()
        await state.hooks.finished()
    finally:
        session.options = replace(session.options, idle_limit=idle_limit)
        session.forget_speech()
        session.interrupt()
        with anyio.CancelScope(shield=True):
            while any(response.stopped for response in state.queue.active):
                await state.changed.wait()


def _gate(session: Session) -> WakeGate | None:
    if not (settings := session.state.runtime.settings).wake_word:
        return None
    from firstword.agent.hearing.wake_word import WakeWord
    from firstword.agent.transports.wake_gate import WakeGate

    return WakeGate(session, WakeWord(settings.wake_word), settings.follow_up_s)


async def _report_status(session: Session, gate: WakeGate | None, on_status: Callable[[Status], object]) -> None:
    while True:
        try:
            with contained():
                on_status(_status(session, gate))
        except Exception as error:
            log_fault("The hook on_status", error, even_ours=True)
            return
        await anyio.sleep(STATUS_EVERY_S)


def _status(session: Session, gate: WakeGate | None) -> Status:
    from firstword.agent.hearing import Status

    listener, current = session.listener, session.state.queue.current
    level = listener.level if listener else 0.0
    if current:
        prompt = current.turn.prompt if current.from_llm else ""
        began = current.first_sound_at is not None
        return Status("paused" if current.paused else "speaking" if began else "thinking", level, prompt, current.heard)
    if listener and listener.turn:
        return Status("hearing", level, "", "", listener.turn.draft)
    if gate and gate.asleep:
        return Status("asleep", gate.level, "", "")
    return Status("listening", level, "", "")


def speaker(settings: Settings) -> DeviceSink:
    return DeviceSink(settings.speaker, buffer_ms=settings.buffer_ms)


@asynccontextmanager
async def open_sink(settings: Settings, given: Sink | None = None) -> AsyncIterator[Sink]:
    """The sink that was given, or else the file that the settings name, or else the speaker, or else a new file."""
    async with AsyncExitStack() as stack:
        sink = given or (FileSink(settings.out) if settings.out else speaker(settings))
        try:
            if isinstance(sink, AbstractAsyncContextManager):
                await stack.enter_async_context(sink)
        except NoDevice as error:
            if given:
                raise
            sink = await stack.enter_async_context(FileSink(path := _unused_path()))
            logger.warning("Writing the sound to %s, because %s", path, error)
        yield sink


def _unused_path() -> Path:
    folder = Path.cwd() if os.access(Path.cwd(), os.W_OK) else Path(tempfile.gettempdir())
    paths = (folder / f"firstword-{number}.wav" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())
