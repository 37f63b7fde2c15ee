"""The user's side of a session: turns frames into cues for the table in turns.py, and carries out its actions."""

from __future__ import annotations

import math
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio
import numpy as np

from firstword.agent.hearing import end_of_turn, words
from firstword.agent.hearing.detector import Chunk, Detector
from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.agent.hearing.speech_buffer import SpeechBuffer
from firstword.agent.hearing.timeline import Timeline, check_frame
from firstword.agent.hearing.transcribers.contract import IncrementalTranscriber, Transcript, own_stream
from firstword.agent.session.answer import Answer
from firstword.agent.session.events import UserSpeech
from firstword.agent.session.judging import Sound, wait_s
from firstword.agent.session.turns import Action, Cue, Phase, TurnPolicy
from firstword.agent.session.user_turn import UserTurn
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.streams import Signal
from firstword.pipeline.trace.marks import Marks

if TYPE_CHECKING:
    from firstword.agent.session.state import State

LONGEST_SPEECH_S = 300
SETTLED_AFTER_S = 20  # past this, a transcriber without drafts is not sent the earlier audio again
RING_S = 0.3  # in half duplex, how long the reply may go on reaching the microphone
GAP_S = 1.0  # frames that stop for less may be only late, with speech behind them
NO_WORDS_S = 0.9  # how long a sound without words may yet turn out to have been the start of a sentence
DRAFT_EVERY_S = 0.4
MOST_UNREAD_S = 1.5  # drafts that are further behind show the cores to be short, and one pass is then sooner than two
STALE_GUESS_S = 0.4  # speech that goes on for this long will have changed the words
SILENCE = np.zeros(SAMPLE_RATE * 16 // 1000, np.float32)


class Listener:
    """`shared` says that other sessions use the same transcriber."""

    def __init__(self, state: State, *, shared: bool) -> None:
        self.level = 0.0
        self.turn: UserTurn | None = None
        self._state, self._shared = state, shared
        self._policy, self._timeline = TurnPolicy(), Timeline()
        self._detector: Detector | None = None
        self._resources = ExitStack()
        self._heard_more = Signal()
        self._last_answer: tuple[Answer, str] | None = None
        self._turns_pauses: deque[list[float]] = deque(maxlen=3)
        self._arrived_at = self._deaf_until = self._spoke_until = self._resumed_at = -math.inf
        self._live, self._by_button = True, False
        self._pressed: bool | None = None  # for silence that is made up
        self._transcribing, self._drafting = anyio.CancelScope(), anyio.CancelScope()
        self._early: tuple[float, anyio.Event, anyio.CancelScope] | None = None

    async def hear(self, frame: Frame, *, live: bool) -> None:
        now = anyio.current_time()
        check_frame(frame, None if self._detector else now)
        self._live = live and frame.at < now + GAP_S
        # A recording is held back at each pause that may end a turn, so that its turns are those of live speech.
        while not self._live and self._undecided():
            await self._state.changed.wait()
        self._arrived_at = anyio.current_time()
        self._pressed = None if frame.pressed is None else False
        self._feed(frame, made_up=False)

    def reset(self) -> None:
        """Forget the speech in progress, as if it had not been."""
        self._policy = TurnPolicy()
        self._do([Action.ABANDON, Action.RESUME, Action.FORGET])
        self._resources.close()
        self._turns_pauses.clear()
        self._detector = None  # its model takes megabytes, which should not wait for the garbage collector

    async def fill_gaps(self) -> None:
        """Frames that stop in mid-turn count as silence."""
        while True:
            if not self.turn:
                await self._state.changed.wait()
            elif anyio.current_time() < self._arrived_at + GAP_S:
                await anyio.sleep_until(self._arrived_at + GAP_S)
            else:
                at = arrived_at = self._arrived_at
                while self.turn and self._arrived_at == arrived_at:
                    self._feed(frame := Frame(SILENCE, at, self._pressed), made_up=True)
                    await anyio.sleep_until(at := frame.end)

    def _undecided(self) -> bool:
        needed_s = self._state.fixed_wait_s or end_of_turn.HEARD_SILENCE_S
        pausing = self._policy.phase in (Phase.TRANSCRIBING, Phase.WAITING)
        return pausing and self._policy.ends_at == math.inf and self._timeline.now > self._spoke_until + needed_s + 0.04

    def _feed(self, frame: Frame, *, made_up: bool) -> None:
        state, current = self._state, self._state.queue.current
        detector = self._detector or self._open()
        at = self._timeline.add(frame, anyio.current_time(), made_up=made_up)
        committed = current and (current.first_sound_at is not None or current.ran_tool)
        if state.runtime.settings.half_duplex and frame.pressed is None and committed:
            self._deaf_until = self._timeline.now + RING_S
        if at < self._deaf_until or (self.turn and self.turn.too_long):
            frame = Frame(np.zeros_like(frame.samples), at, self._pressed)
        # Speech starts on less evidence where it is expected, or where a false alarm costs only a short pause.
        may_pause = current is not None and not (current.audible and state.options.barge_in == "stop")
        detector.alert = may_pause or (self._policy.phase is Phase.WAITING and bool(self.turn and self.turn.prompt))
        for chunk in detector.feed(replace(frame, at=at)):
            self._read(chunk, detector.spoke_until)
        self._heard_more.notify()

    def _open(self) -> Detector:
        transcriber = self._state.runtime.transcriber
        assert transcriber is not None
        if self._shared and not isinstance(transcriber, IncrementalTranscriber):
            transcriber = self._resources.enter_context(own_stream(transcriber))
        self._speech = SpeechBuffer(transcriber, self._state.runtime.settings.timeout_s)
        self._detector = Detector(self._state.runtime.speech_probability())
        return self._detector

    def _read(self, chunk: Chunk, spoke_until: float) -> None:
        self.level, self._by_button = chunk.level, chunk.by_button
        self._speech.add(chunk)
        if chunk.change == "start":
            self._resumed_at = chunk.end
            self._on(Cue.SPEECH)
            if self.turn:
                self.turn.note_pause(chunk.end - self._spoke_until)
        self._spoke_until = spoke_until
        if chunk.change == "pause":
            self._on(Cue.PAUSE)
        elif chunk.change == "quiet":
            self._guess_early()
        elif chunk.change == "resumed":
            self._resumed_at = chunk.end
            self._stop_early()
        if (turn := self.turn) and self._policy.phase is Phase.HEARING:
            turn.too_long = turn.too_long or chunk.end - turn.began > LONGEST_SPEECH_S
            if not self._early and chunk.end > self._resumed_at + STALE_GUESS_S:
                turn.drop_guess()
        self._do(self._policy.at(chunk.end), waited=True)

    def _on(self, cue: Cue) -> None:
        self._do(self._policy.on(cue))

    def _do(self, actions: list[Action], *, waited: bool = False) -> None:
        state = self._state
        for action in actions:
            turn = self.turn
            match action:
                case Action.RECORD:
                    self._begin_turn()
                case Action.BARGE_IN if turn:
                    turn.note_what_it_meets(self._last_answer if self._live and not self._by_button else None)
                    state.queue.barge_in()
                    if self._speech.seconds > SETTLED_AFTER_S and not self._speech.incremental and turn.settle():
                        turn.settled_s += self._speech.seconds
                        self._speech.begin()
                case Action.TRANSCRIBE if turn:
                    self._transcribing = anyio.CancelScope()
                    state.tasks.start_soon(self._transcribe, turn, self._transcribing)
                case Action.ABANDON:
                    self._transcribing.cancel()
                    self._stop_early()
                case Action.INTERRUPT:
                    state.queue.yield_to_user()
                case Action.SPECULATE if turn:
                    turn.speculate(turn.prompt, turn.marks)
                case Action.RESUME:
                    state.queue.resume()
                case Action.FORGET | Action.END_TURN if turn:
                    self._end_turn(turn, answer=action is Action.END_TURN, waited=waited)
        if actions:
            state.changed.notify()

    def _begin_turn(self) -> None:
        state = self._state
        self._speech.begin()
        self.turn, state.queue.user_has_turn = UserTurn(state, self._timeline.now), True
        self._turns_pauses.append(self.turn.pauses)
        state.events.emit(UserSpeech(True, max(0.0, self._timeline.given - self._speech.seconds)))
        if self._speech.incremental:
            self._drafting = anyio.CancelScope()
            state.tasks.start_soon(self._draft, self.turn, self._drafting)

    def _end_turn(self, turn: UserTurn, *, answer: bool, waited: bool) -> None:
        state, self.turn = self._state, None
        self._drafting.cancel()
        self._stop_early()
        turn.usage.update({"input_audio_s": self._speech.seconds + turn.settled_s})
        self._speech.forget()
        state.queue.user_has_turn = False
        state.events.emit(UserSpeech(False, self._timeline.given))
        if answer and (response := turn.end(self._timeline.moment(self._spoke_until), waited=waited)):
            self._last_answer = None if turn.too_long else (response, turn.said)
        turn.drop_guess()

    async def _draft(self, turn: UserTurn, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                await self._until(self._timeline.now + DRAFT_EVERY_S)
                if self._live and self._policy.phase is Phase.HEARING and not self._early:
                    turn.show_draft(await self._speech.draft())

    def _guess_early(self) -> None:
        """Transcribe at the first quiet frame, and ask the LLM at once. The words at the pause will confirm that."""
        turn, queue = self.turn, self._state.queue
        is_quick = self._speech.incremental and self._speech.unread_s < MOST_UNREAD_S
        if turn and is_quick and self._live and not queue.current and turn.may_speculate:
            self._early = (anyio.current_time(), anyio.Event(), anyio.CancelScope())
            self._state.tasks.start_soon(self._transcribe_early, turn, *self._early)

    async def _transcribe_early(
        self, turn: UserTurn, began: float, done: anyio.Event, scope: anyio.CancelScope
    ) -> None:
        with scope:
            marks = self._marks(turn, began)
            try:
                with marks.current(), marks.stage("transcribe"):
                    text = await self._speech.words()
                    prompt = await turn.filtered(text)
                if not scope.cancel_called and not words.is_blank(text) and not self._state.queue.current:
                    turn.speculate(prompt, marks)
                    turn.show_draft(text)
            except FirstwordError:
                pass  # the transcription at the pause reports it
        done.set()

    def _stop_early(self) -> None:
        if self._early:
            self._early[2].cancel()
            self._early = None

    async def _transcribe(self, turn: UserTurn, scope: anyio.CancelScope) -> None:
        spoke_until, early, sound = self._spoke_until, self._early, Sound(self._state)
        marks = self._marks(turn, early[0] if early else anyio.current_time())
        with scope:
            async with anyio.create_task_group() as tasks:
                if not (self._by_button or turn.too_long):
                    tasks.start_soon(sound.listen, lambda: self._with_silence(spoke_until))
                with marks.current():
                    if early:
                        await early[1].wait()
                    cue, text = await self._words(turn)
                    marks.add("transcribe", marks.started + marks.spans[0].end_ms / 1000, anyio.current_time())
                await anyio.lowlevel.checkpoint_if_cancelled()  # a transcriber may finish its step after the cancel
                turn.marks = marks
                self._on(cue)
                if cue is not Cue.MURMUR:
                    seconds = await self._wait_s(turn, cue, text, sound)
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    self._policy.ends_at = spoke_until + seconds
                    self._state.changed.notify()
                    self._do(self._policy.at(self._timeline.now))
                tasks.cancel_scope.cancel()

    async def _wait_s(self, turn: UserTurn, cue: Cue, text: Transcript, sound: Sound) -> float:
        if self._by_button or turn.too_long:
            return 0.0
        if cue is Cue.NO_WORDS:
            return NO_WORDS_S
        return await wait_s(self._state, text, [pause for earlier in self._turns_pauses for pause in earlier], sound)

    async def _words(self, turn: UserTurn) -> tuple[Cue, Transcript]:
        """Words that were heard earlier in the turn are kept, whatever becomes of this transcription."""
        text = Transcript("")
        try:
            text = await self._speech.words()
            await anyio.lowlevel.checkpoint_if_cancelled()
            if not words.is_blank(text):
                if not self._by_button and turn.is_murmur(text):
                    return Cue.MURMUR, text
                await turn.take(text)
        except FirstwordError as error:
            turn.error = describe(error)
        return (Cue.WORDS if turn.prompt else Cue.NO_WORDS), Transcript(turn.said, text.sounds_ended)

    def _marks(self, turn: UserTurn, noticed_at: float) -> Marks:
        """A turn's clock starts at the last sample of speech."""
        marks = Marks(anyio.current_time, started=self._timeline.moment(self._spoke_until).clock)
        marks.usage = turn.usage
        marks.add("endpoint", marks.started, noticed_at)
        return marks

    async def _with_silence(self, spoke_until: float) -> np.ndarray:
        """The speech, once as much silence has followed it as the end-of-turn model should hear."""
        await self._until(end := spoke_until + end_of_turn.HEARD_SILENCE_S)
        samples = self._speech.samples
        return samples[: len(samples) - max(0, round((self._timeline.now - end - 0.032) * SAMPLE_RATE))]

    async def _until(self, audio_time: float) -> None:
        while self._timeline.now < audio_time:
            await self._heard_more.wait()
