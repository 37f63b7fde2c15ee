"""One reply: one task group under one cancel scope.

LanguageModel ─tokens→ chunker ─phrases→ Voice ─audio + word times→ Sink ─played position→ Turn
"""

import contextlib
import math
from collections.abc import AsyncIterable, Callable, Sequence

import anyio

from firstword.pipeline.contracts import Sink, ToolCall, Voice, WordTime
from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.logs import log_fault
from firstword.pipeline.phrases import Phrases, Token
from firstword.pipeline.streams import CLEAN_UP_S, checked, closing, shows_life
from firstword.pipeline.style import Style
from firstword.pipeline.text import Reader, ReasoningFilter
from firstword.pipeline.text.chunker import Chunker
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.turn import Turn, rounded
from firstword.pipeline.voice_stage import VoiceStage

TOKENS_QUEUED = 2_000  # more than a spoken answer has, so that a server is not kept waiting while it plays
LONGEST_TOKEN = 200  # longer text goes in slices, so that its first word does not wait for its last
UNNOTICED_S = 0.05  # a reply that lacks no more of its end has been heard

Source = Callable[[], AsyncIterable[str | ToolCall | None]]


class Reply:
    """Speaks a stream of text and fills in `turn`, even if it is cancelled from outside."""

    def __init__(
        self,
        turn: Turn,
        marks: Marks,
        *,
        voice: Voice,
        sink: Sink,
        style: Style,
        pace: Pace,
        on_text: Callable[[str], None] | None = None,
        on_words: Callable[[Sequence[WordTime]], None] | None = None,
    ) -> None:
        self.turn = turn
        self.sent = 0.0
        """Once it has ended, the seconds of audio that the sink took."""
        self._marks, self._on_text, self._sink, self._style, self._pace = marks, on_text, sink, style, pace
        self._sample_rate = voice.sample_rate
        self._tokens, self._unread = anyio.create_memory_object_stream[Token](TOKENS_QUEUED)
        reader = Reader(voice.language, style.pronunciations)
        chunker = Chunker(style.chunking, voice.accepts, voice.longest_phrase, pace, getattr(voice, "opening_s", 0.0))
        phrases = Phrases(self._unread, reader, chunker, pace, sink)
        self._synthesis = VoiceStage(voice, phrases, sink, style, pace, marks, on_words)
        self._scope, self._watchdog = anyio.CancelScope(), anyio.CancelScope()
        self._asked_at = 0.0
        self._synthesised = False
        self._first_text_at: float | None = None

    @property
    def written(self) -> str:
        return "".join(text for _, text in self.turn.tokens)

    def heard(self, played: float) -> str:
        """The words in the first `played` seconds."""
        return self._synthesis.heard.text(self.written, min(played, self._synthesis.duration), finished=False)

    def interrupt(self) -> None:
        self._sink.pause()  # at once: the cancel has to wait for an inference step that has begun
        self._scope.cancel()

    def keep_waiting(self) -> None:
        """The LLM is at work, though nothing of it has come through."""
        self._watchdog.deadline = max(self._watchdog.deadline, anyio.current_time() + self._style.timeout_s)

    async def run(self, source: Source, *, from_llm: bool, paused: bool = False) -> None:
        """With `paused`, it is written and synthesised, but makes no sound until the sink is resumed."""
        self._first_wait = "llm_first_token" if from_llm else "input"
        self._pace.begin_reply()
        finished = failed = False
        try:
            with self._scope, self._marks.current(), self._tokens, self._unread:
                self._sink.begin(self._sample_rate)
                if paused:
                    self._sink.pause()
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write, source, from_llm)
                    tasks.start_soon(self._hush_on_cancel)
                    await self._synthesis.run()
                    self._synthesised = True
                    tasks.cancel_scope.cancel()  # the LLM is still writing only if the voice gave up
                self.turn.error = self.turn.error or self._synthesis.error
                await self._sink.drain()
                await anyio.lowlevel.checkpoint_if_cancelled()  # a sink that is stopped short also returns
                finished = True
        except* Exception as error:  # the sink's, since other stages report their own; a cancel may come with it
            self.turn.error, failed = describe(error), True
        finally:
            if not finished:
                with anyio.move_on_after(CLEAN_UP_S, shield=True), contextlib.suppress(Exception):
                    await self._sink.clear()
            self.measure(self.turn, self._marks, finished=finished)
            position = self._sink.position()
            self.sent = position.played + position.queued
            unplayed = position.queued or self._synthesis.duration - position.played > UNNOTICED_S
            all_heard = self._synthesised and position.played and position.estimated and not unplayed
            self.turn.interrupted = not (finished or failed or all_heard)

    def measure(self, turn: Turn, marks: Marks, *, finished: bool = False) -> None:
        """Fill in `turn` from how far the reply has come."""
        synthesis, position = self._synthesis, self._sink.position()
        if self._first_text_at is not None:
            marks.add(self._first_wait, self._asked_at, self._first_text_at)
            if synthesis.first_phrase_at is not None:
                marks.add("chunk", self._first_text_at, synthesis.first_phrase_at)
        turn.reply = self.written
        turn.heard = synthesis.heard.text(turn.reply, position.played, finished=finished)
        turn.error = turn.error or synthesis.error
        turn.stall_ms = rounded(position.stalled * 1000)
        if synthesis.first_audio_at is not None:
            turn.first_byte_ms = rounded(marks.ms(synthesis.first_audio_at))
            turn.usage = {"characters": synthesis.characters, "output_audio_s": round(synthesis.duration, 3)}
        turn.measure(marks, position.onset)
        turn.estimated = turn.estimated or position.estimated
        turn.cached = bool(position.onset) and "cache" in synthesis.stages_before_audio

    async def _hush_on_cancel(self) -> None:
        """A cancel from outside silences the reply at once, however long the backends take to unwind."""
        try:
            await anyio.sleep_forever()
        finally:
            if not self._synthesised:
                self._sink.pause()

    async def _write(self, source: Source, from_llm: bool) -> None:
        """Pass on the text. If its stream breaks, what came before is still spoken."""
        patience = self._style.timeout_s if from_llm else math.inf
        reasoning, watchdog = ReasoningFilter(), self._watchdog
        watchdog.deadline = anyio.current_time() + patience
        with self._tokens as queue:
            try:
                # One scope with a moving deadline: a scope for each item would cross those inside the generator.
                with watchdog, contained():
                    self._asked_at = anyio.current_time()
                    async with closing(checked(source())) as stream:
                        async for item in stream:
                            # A full queue waits for the listener, which is no fault of the LLM's.
                            if excused := shows_life(item) or queue.statistics().current_buffer_used == TOKENS_QUEUED:
                                watchdog.deadline = math.inf
                            await self._pass_on(item, reasoning)
                            if excused:
                                watchdog.deadline = anyio.current_time() + patience
                if watchdog.cancelled_caught:
                    raise FirstwordError(f"the LLM sent nothing for {patience:g} s; check it, or raise timeout_s")
            except FirstwordError as error:
                self.turn.error = describe(error)
            except Exception as error:  # a plug-in may raise anything
                what = "LLM" if from_llm else "text"
                log_fault(f"The {what}", error)
                self.turn.error = f"the {what} failed: {describe(error)}"
            await self._send(reasoning.close())

    async def _pass_on(self, item: object, reasoning: ReasoningFilter) -> None:
        if isinstance(item, str):
            await self._send(reasoning.feed(item))
        elif isinstance(item, ToolCall):
            await self._tokens.send(Token("", anyio.current_time(), breaks=True))
        elif item is None:  # what an SDK's chunk without content holds
            await anyio.lowlevel.checkpoint()
        else:
            raise FirstwordError(f"the LLM yielded {type(item).__name__}, not text; yield strings")

    async def _send(self, text: str) -> None:
        now = anyio.current_time()
        if not text:
            await anyio.lowlevel.checkpoint()
            return
        if self._first_text_at is None and not text.isspace():
            self._first_text_at = now
        self.turn.tokens.append((rounded(self._marks.ms(now)), text))
        if self._on_text:  # first, so that no word is spoken before it has been shown
            self._on_text(text)
        for start in range(0, len(text), LONGEST_TOKEN):
            await self._tokens.send(Token(text[start : start + LONGEST_TOKEN], now))
