"""One thing that the agent says, from the moment that it is asked for until it has been heard."""

from __future__ import annotations

import copy
import time
from collections.abc import AsyncIterable, Callable, Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import anyio

from firstword.agent.session.events import AgentSpeech, AgentText, AgentWords, Event, HandedOver, SpeechState
from firstword.agent.session.history import place_of, remove
from firstword.agent.session.transport import Options
from firstword.pipeline.contracts import Message, Phrase, Speech, ToolCall, Voice, WordTime
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.trace import Turn
from firstword.pipeline.trace.marks import Marks

if TYPE_CHECKING:
    from firstword.agent.session.state import State
    from firstword.pipeline.reply import Reply

NOTICEABLE_S = 0.005


class Response:
    """Await it for its `Turn`, once it has been played. Cancelling the task that awaits it interrupts it.

    It is spoken in parts, each a `Reply`. There is one, unless it makes way for a holding phrase or changes its voice.
    """

    from_llm = False
    is_greeting = False
    has_own_prompt = False
    repeats_prompt = False
    """Whether its prompt is an old one, which has had a reply."""
    spoken = False
    """Whether it answers something that the user said aloud."""

    def __init__(self, state: State, options: Options, marks: Marks | None = None) -> None:
        self.turn = Turn()
        self.options = options
        self.calls: list[ToolCall] = []
        """Those to `options.client_tools`."""
        self.cut_short = False
        """Whether it reached `options.max_pieces`."""
        self.by_user = False
        """Whether it was the user's speech that interrupted it."""
        self.audio_s: float | None = None
        """Where the speech that it answers ends, in all the audio that the session has been given."""
        self.continues = False
        """Whether another part follows the one that is being played."""
        self.parts: list[Reply] = []
        self.part = 0
        """The number of the one that was last "started"."""
        self.marks = marks or Marks(anyio.current_time)

        self.interruptible = self.reported = True
        self.waits_for_user = False
        self.wanted: Callable[[], bool] = lambda: True
        """Asked just before it begins."""
        self.speculative = False
        """While this is set it is written and synthesised, but is not shown, makes no sound and runs no tool."""
        self.stopped = self.paused = self.ran_tool = False

        self._state = state
        self._scope, self._asked_at = anyio.CancelScope(), anyio.current_time()
        self._began = self._placed = self._on_sink = self._blocked = False
        self._unshown: list[Event] = []
        self._ended = anyio.Event()
        self._hook_done = self._ended
        self._first_sound_at: float | None = None
        self._follows: Message | None = None  # in the history
        self._stored: list[Message] = []

    def __await__(self) -> Generator[Any, None, Turn]:
        return self._wait().__await__()

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def heard(self) -> str:
        """The words that have been played so far."""
        texts = [part.turn.heard for part in self.parts]
        if self._on_sink:
            texts[-1] = self.parts[-1].heard(self._state.sink.position().played)
        return " ".join(filter(None, texts))

    def interrupt(self, *, by_user: bool = False) -> None:
        """Fade out, and cancel the LLM and the voice. Tools that it has started go on."""
        self._state.session.on_loop(self._interrupt, by_user)

    # The rest is for the session's other parts, and for transports that keep a protocol's items.

    @property
    def written(self) -> str:
        return "".join(part.written for part in self.parts)

    @property
    def messages(self) -> list[Message]:
        """What it has put into the history."""
        return self._stored

    @property
    def audible(self) -> bool:
        return self._on_sink and self._state.sink.position().onset is not None

    @property
    def first_sound_at(self) -> float | None:
        if self._first_sound_at is None and self._on_sink and (onset := self._state.sink.position().onset):
            return onset.heard_at
        return self._first_sound_at

    def so_far(self) -> Turn:
        """The turn as it stands."""
        marks = copy.copy(self.marks)
        marks.spans = list(marks.spans)
        turn = replace(self.turn)
        if self._on_sink:
            self.parts[-1].measure(turn, marks)
        return turn

    def place(self, follows: Message | None = None) -> None:
        """In the history it will follow that message, or else the one that is last now, whatever comes meanwhile."""
        history = self._state.history
        self._placed, self._follows = True, follows or (history[-1] if history else None)

    def pause(self) -> None:
        if not (self.paused or self.stopped or self.speculative):
            self.paused = True
            if self._on_sink:
                self._state.sink.pause()
            self._announce("paused")

    def resume(self) -> None:
        if self.paused and not self.stopped:
            self.paused = False
            self._announce("resumed")
            self._go_on()

    def confirm(self) -> None:
        """The user's turn is over, so the speculation stands."""
        self.speculative = False
        while self._unshown and not self.stopped:
            self._emit(self._unshown.pop(0))
        if not self.stopped:
            self._go_on()

    def drop(self) -> None:
        """Interrupt it, and leave it out of the history and of all reports."""
        self.reported = False
        self.forget()
        self._interrupt(by_user=True)

    def refuse(self, error: str) -> None:
        self.turn.error = error
        self.drop()

    def forget(self) -> None:
        """Take it out of the history, or keep it from getting there."""
        self.options = replace(self.options, remember=False)
        if self._stored:
            self._replace_stored(place_of(self._state.history, self._stored[0]), [])

    def truncate(self, part: int, seconds: float) -> None:
        """A caller's side says, after the event, how much of a part it played."""
        reply = self.parts[part]
        if not (self._on_sink and reply is self.parts[-1]):  # or else the sink will say
            reply.turn.heard = reply.heard(min(seconds, reply.sent))
            if self.done:
                self._store()

    async def run(self) -> None:
        state, self._began = self._state, True
        state.stop_preparing()
        if self.waits_for_user or not self.from_llm:  # nobody has been waiting for it
            self.marks.move_start(anyio.current_time())
        elif anyio.current_time() > self._asked_at + NOTICEABLE_S:
            self.marks.add("queue", self._asked_at, anyio.current_time())
        try:
            with self._scope, self.marks.current():
                self._announce("started")
                try:
                    await self._load()
                    await self._begin()
                    if not self._placed:
                        self.place()
                    await self._speak()
                except FirstwordError as error:
                    self.turn.error = describe(error)
                while self.speculative:  # even one that has failed or has nothing to say is not yet a turn
                    self._blocked = True
                    await state.changed.wait()
                return
            self.turn.interrupted = not self.parts or self.continues or self.parts[-1].turn.interrupted
        except anyio.get_cancelled_exc_class():
            self.turn.interrupted = True
            raise

    def end(self) -> None:
        state, self.stopped = self._state, True
        self._sum_up()
        if self._began and not self.speculative:
            self._store()
            self._after()
        self._announce("ended")
        self._ended.set()
        if self._began and self.reported and not self.speculative:
            self.turn.error = self.turn.error or state.hooks.take_text_fault()
            self._hook_done = state.report(self.turn, answered=self.from_llm)
        state.changed.notify()
        state.prepare()

    async def _begin(self) -> None:
        """Whatever must be done before the first part."""

    async def _speak(self) -> None:
        raise NotImplementedError

    def _as_messages(self, heard: str) -> list[Message]:
        return [{"role": "assistant", "content": heard}] if heard else []

    def _after(self) -> None:
        """It has ended, and is in the history."""

    async def _speak_part(self, source: Callable[[], AsyncIterable[str | ToolCall | None]]) -> None:
        from firstword.pipeline.reply import Reply

        state, setup = self._state, self._state.setup
        voice = _Mute(setup.voice) if self.options.text_only else setup.voice_at(self.options.speed, self.options.voice)
        callbacks: dict[str, Any] = {"on_text": self._on_text, "on_words": self._on_words}
        reply = Reply(
            Turn(), self.marks, voice=voice, sink=state.sink, style=setup.settings, pace=state.pace, **callbacks
        )
        self.parts.append(reply)
        if self.continues:
            self.part += 1
            self._announce("started")
        self._on_sink, self.continues = True, False
        try:
            await reply.run(source, from_llm=self.from_llm, paused=self.speculative or self.paused)
        finally:
            self._first_sound_at, self._on_sink = self.first_sound_at, False
            if self.options.text_only:
                reply.turn.heard, reply.turn.estimated = reply.written.strip(), False

    async def _load(self) -> None:
        state, setup = self._state, self._state.setup
        if not setup.loaded:
            try:
                with self.marks.stage("load"):
                    await state.runtime.load(setup)
            except FirstwordError:
                if state.setup is setup and state.handed_from.loaded:  # or the caller would never hear a word again
                    state.setup = state.handed_from
                    state.events.emit(HandedOver(state.setup.agent))
                raise

    def _on_text(self, text: str) -> None:
        self._emit(AgentText(self, text))

    def _on_words(self, words: Sequence[WordTime]) -> None:
        self._emit(AgentWords(self, words))

    def _announce(self, state: SpeechState) -> None:
        self._emit(AgentSpeech(self, state))

    def _emit(self, event: Event) -> None:
        if self.speculative:
            self._unshown.append(event)
        else:
            self._state.events.emit(event)

    def _go_on(self) -> None:
        sink = self._state.sink
        if self.first_sound_at is None and (self._blocked or (self._on_sink and sink.position().queued)):
            self.marks.held_until(anyio.current_time())
        if self._on_sink:
            sink.resume()
        self._state.changed.notify()

    def _interrupt(self, by_user: bool) -> None:
        if self.stopped:
            return
        self.stopped, self.by_user = True, by_user
        if self in (active := self._state.queue.active):
            active[-1]._interrupt(by_user)  # a text that is said in its midst ends with it
        if self._on_sink:
            self._state.sink.pause()  # at once: the cancel has to wait for an inference step that has begun
        self._scope.cancel()
        self._announce("interrupted")
        if not self._began:
            self._state.queue.waiting.remove(self)
            self.turn.interrupted = True
            self.end()

    def _sum_up(self) -> None:
        turn, marks, parts = self.turn, self.marks, [part.turn for part in self.parts]
        turn.started = time.time() - marks.ms(anyio.current_time()) / 1000
        turn.measure(marks, None)
        if first := next((part for part in parts if part.ttfaw_ms is not None), parts[-1] if parts else None):
            for name in ("ttfaw_ms", "waits", "first_byte_ms", "cached", "estimated"):
                setattr(turn, name, getattr(first, name))
        for part in parts:
            turn.tokens += part.tokens
            turn.stall_ms += part.stall_ms
            turn.error = turn.error or part.error
            marks.usage.update(part.usage)
        turn.reply, turn.heard = self.written, self.heard
        turn.usage = {name: round(amount, 3) for name, amount in marks.usage.items()}

    def _store(self) -> None:
        """Put what was heard right after the message that it followed, unless that conversation has been forgotten."""
        history = self._state.history
        if self._stored:  # a truncation has come
            place = place_of(history, self._stored[0])
        elif self._follows is None:
            # A text follows what the application has loaded meanwhile, and precedes the prompts that have come.
            loaded = (at + 1 for at, each in enumerate(history) if each["role"] != "user" and not self.from_llm)
            place = max(loaded, default=0)
        elif (place := place_of(history, self._follows, or_equal=True)) is not None:
            place += 1
        self._replace_stored(place, self._as_messages(self.heard) if self.options.remember else [])

    def _replace_stored(self, place: int | None, messages: list[Message]) -> None:
        history, old = self._state.history, self._stored
        remove(history, old)
        if place is None:
            return
        self._stored = history[place:place] = messages
        end = place + len(messages)
        for other in self._state.queue.active:  # or it would take the conversation as forgotten
            if other._follows and place_of(old, other._follows) is not None:
                other._follows = history[end - 1] if end else None

    async def _wait(self) -> Turn:
        try:
            await self._ended.wait()
        except anyio.get_cancelled_exc_class():
            self._interrupt(by_user=False)
            with anyio.CancelScope(shield=True):
                await self._ended.wait()
            raise
        await self._hook_done.wait()
        return self.turn


class _Mute:
    """For a reply in text alone."""

    def __init__(self, voice: Voice) -> None:
        self.sample_rate, self.language = voice.sample_rate, voice.language
        self.accepts, self.longest_phrase = voice.accepts, voice.longest_phrase

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        async for _ in phrases:
            pass
