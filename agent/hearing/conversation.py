"""The loop of a spoken conversation: it turns frames into events, and carries out what the turn policy says."""

import math
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio
import numpy as np

from firstword.agent.hearing import silero, words
from firstword.agent.hearing.detector import Chunk, Detector
from firstword.agent.hearing.frames import Frame
from firstword.agent.hearing.policy import Action, Event, State, TurnPolicy
from firstword.agent.hearing.status import Activity, Status
from firstword.agent.hearing.steady import steady_frames
from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.hearing.transcribers.contract import Transcript
from firstword.agent.hearing.utterance import Utterance, transcript
from firstword.agent.settings import Settings
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.hold import Hold
from firstword.pipeline.trace.marks import Marks

LONGEST_UTTERANCE_S = 30
RING_S = 0.3  # in half-duplex, how long the reply may go on reaching the microphone

ACTIVITIES: dict[State, Activity] = {
    State.LISTENING: "listening",
    State.ANSWERING: "thinking",
    State.SPEAKING: "speaking",
    State.OVERLAPPED: "paused",
    State.CHECKING: "paused",
}


class Conversation:
    """`answer` speaks one reply under a hold, and `fail` reports a turn that could not be understood.

    `chance_of_ending` judges a transcript that the tables of words are unsure of. `on_utterance` is told when one
    begins (True), and when it is done with. Frames with a time of their own need a `clock` that turns it into anyio's.
    """

    def __init__(
        self,
        transcriber: Transcriber,
        settings: Settings,
        *,
        answer: Callable[[str, Hold], Awaitable[object]],
        fail: Callable[[str], None],
        chance_of_ending: Callable[[str], Awaitable[float]],
        clean: Callable[[Frame], Frame] | None = None,
        on_status: Callable[[Status], None] | None = None,
        on_utterance: Callable[[bool], None] = lambda begins: None,
        clock: Callable[[float], float] = float,
    ) -> None:
        self._transcriber, self._settings = transcriber, settings
        self._answer, self._fail, self._clean, self._on_status = answer, fail, clean, on_status
        self._chance_of_ending, self._on_utterance, self._clock = chance_of_ending, on_utterance, clock
        self._policy = TurnPolicy()
        self._utterance = Utterance(transcriber)
        self._now = -math.inf  # how far the audio has been listened to
        self._deaf_until = -math.inf
        self._by_button = False

        self._marks = Marks(anyio.current_time)
        self._prompt = ""
        self._hold = Hold(self._marks)
        self._transcribing, self._replying = anyio.CancelScope(), anyio.CancelScope()

    async def run(self, source: AsyncIterable[Frame]) -> None:
        """Return when the source has ended and all that it held has been answered."""
        async with self.fed():
            await steady_frames(source, self.hear, until=lambda: self.idle)

    @asynccontextmanager
    async def fed(self) -> AsyncIterator[None]:
        """In place of `run`: inside this, the caller passes each frame to `hear`."""
        self._detector = Detector(silero.speech_probability())
        try:
            with ungrouped():
                async with anyio.create_task_group() as self._tasks:
                    yield
        finally:
            del self._detector  # its model takes megabytes, which should not wait for the garbage collector

    @property
    def idle(self) -> bool:
        return self._policy.state is State.LISTENING

    @property
    def spoke_until(self) -> float:
        return self._detector.spoke_until

    async def ready(self) -> None:
        """Hold back audio that comes faster than speech until a turn that must be over has been dealt with."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        patience_s = (self._settings.end_of_turn_ms or 0) / 1000 or words.UNFINISHED_S
        while self._policy.state is State.ANSWERING or (  # noqa: ASYNC110
            self._policy.state is State.TRANSCRIBING and self._now > self.spoke_until + patience_s
        ):
            await anyio.sleep(0.005)

    def hear(self, frame: Frame, *, alert: bool = False) -> None:
        """With `alert`, speech is taken to start on less evidence."""
        self._detector.alert |= alert
        if self._clean:
            frame = self._clean(frame)
        self._note_commitment()
        if self._settings.half_duplex and frame.pressed is None:
            if self._policy.state is State.SPEAKING:
                self._deaf_until = frame.end + RING_S
            if frame.at < self._deaf_until:
                frame = replace(frame, samples=np.zeros_like(frame.samples))
        for chunk in self._detector.feed(frame):
            self._read(chunk)

    def _read(self, chunk: Chunk) -> None:
        self._now, self._by_button = chunk.end, chunk.by_button
        self._utterance.add(chunk)
        if chunk.change == "start":
            self._on(Event.SPEECH)
        elif chunk.change == "pause":
            if self._policy.state is State.OVERLONG:
                self._policy.end_turn_at(self._detector.spoke_until + words.UNFINISHED_S)
            self._on(Event.PAUSE)
        if self._utterance.seconds > LONGEST_UTTERANCE_S:
            self._on(Event.TOO_LONG)
        self._do(self._policy.at(self._now))
        self._detector.alert = self._policy.state in (State.GUESSING, State.ANSWERING, State.SPEAKING)
        if self._on_status:
            activity = ACTIVITIES.get(self._policy.state, "hearing")
            shown = ("", "") if activity in ("listening", "hearing") else (self._prompt, self._hold.heard())
            self._on_status(Status(activity, chunk.level, *shown))

    def _note_commitment(self) -> None:
        if self._policy.state is State.ANSWERING and self._hold.committed:
            self._on(Event.COMMITTED)

    def _on(self, event: Event) -> None:
        self._do(self._policy.on(event))

    def _do(self, actions: list[Action]) -> None:
        for action in actions:
            match action:
                case Action.RECORD:
                    self._utterance.begin()
                    self._on_utterance(True)
                case Action.FORGET:
                    self._utterance.forget()
                    self._on_utterance(False)
                case Action.TRANSCRIBE:
                    self._transcribing = anyio.CancelScope()
                    self._tasks.start_soon(self._transcribe, self._transcribing)
                case Action.ABANDON:
                    self._transcribing.cancel()
                case Action.GUESS:
                    self._hold, self._replying = Hold(self._marks), anyio.CancelScope()
                    self._tasks.start_soon(self._reply, self._prompt, self._hold, self._replying)
                case Action.DROP:
                    self._hold.drop()
                    self._replying.cancel()
                case Action.RELEASE:
                    self._hold.release()
                case Action.PAUSE:
                    self._hold.pause()
                case Action.INTERRUPT:
                    self._replying.cancel()
                case Action.COMPLAIN:
                    self._fail(f"the speech went on for over {LONGEST_UTTERANCE_S} s; say it in shorter parts")

    async def _transcribe(self, scope: anyio.CancelScope) -> None:
        spoke_until = self.spoke_until
        marks = Marks(anyio.current_time, started=self._clock(spoke_until))
        marks.add("endpoint", marks.started, anyio.current_time())
        with scope, marks.current():
            with marks.stage("transcribe"):
                text, error = await self._transcript()
            patience_s = await self._patience_s(text)
        if scope.cancel_called:
            return
        if error:
            self._fail(error)
        if words.is_blank(text):
            self._on(Event.NO_WORDS)
        elif self._policy.state is State.CHECKING and words.is_aside(text) and not self._by_button:
            self._on(Event.ASIDE)
        else:
            self._marks, self._prompt = marks, str(text)
            self._policy.end_turn_at(spoke_until + patience_s)
            self._on(Event.WORDS)
            self._do(self._policy.at(self._now))

    async def _transcript(self) -> tuple[Transcript, str | None]:
        if not self._utterance.voiced:
            return Transcript(""), None
        return await transcript(self._transcriber, self._utterance.samples, self._settings.timeout_s)

    async def _patience_s(self, text: Transcript) -> float:
        """How long the silence after `text` must last to end the turn."""
        if self._by_button or words.is_blank(text):
            return 0.0
        if self._settings.end_of_turn_ms:
            return self._settings.end_of_turn_ms / 1000
        patience_s = words.patience_s(text)
        # Over a reply the LLM is in use, and the history is not yet settled.
        if patience_s == words.UNSURE_S and self._policy.state is State.TRANSCRIBING:
            return await words.judged_patience_s(text, text.sounds_ended, self._chance_of_ending)
        return patience_s

    async def _reply(self, prompt: str, hold: Hold, scope: anyio.CancelScope) -> None:
        with scope:
            if not self._settings.speculate:
                await hold.released()
            await self._answer(prompt, hold)
        if not scope.cancel_called:
            self._on(Event.REPLY_ENDED)
