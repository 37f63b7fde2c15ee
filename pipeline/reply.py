"""One reply: one task group under one cancel scope.

LanguageModel ─tokens→ chunker ─phrases→ Voice ─audio + word times→ Sink ─played position→ Turn
"""

import contextlib
import math
from collections.abc import AsyncIterable, Callable

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from firstword.pipeline.contracts import Sink, ToolCall, Voice
from firstword.pipeline.delivery import Delivery
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.hold import Hold
from firstword.pipeline.phrases import Phrases, Token
from firstword.pipeline.streams import CLEAN_UP_S, checked, closing, shows_life
from firstword.pipeline.style import Style
from firstword.pipeline.text import Reader, ReasoningFilter
from firstword.pipeline.text.chunker import Chunker
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.turn import Turn, rounded

TOKENS_QUEUED = 2_000  # more than a spoken answer has, so that a server is not kept waiting while it plays
LONGEST_TOKEN = 200  # longer text goes in slices, so that its first word does not wait for its last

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
        hold: Hold | None = None,
    ) -> None:
        self._hold = hold
        self._turn, self._marks, self._on_text = turn, marks, on_text
        self._voice, self._sink, self._style, self._pace = voice, sink, style, pace
        self._scope = anyio.CancelScope()
        self._asked_at = 0.0
        self._delivered = False
        self._first_text_at: float | None = None

    def interrupt(self) -> None:
        self._sink.pause()  # at once: the cancel has to wait for an inference step that has begun
        self._scope.cancel()

    async def run(self, source: Source, *, from_llm: bool) -> None:
        voice, style = self._voice, self._style
        send, receive = anyio.create_memory_object_stream[Token](TOKENS_QUEUED)
        reader = Reader(voice.language, style.pronunciations)
        chunker = Chunker(style.chunking, voice.accepts, voice.longest_phrase, self._pace)
        phrases = Phrases(receive, reader, chunker, self._pace, self._sink)
        delivery = Delivery(voice, phrases, self._sink, style, self._pace, self._marks)
        self._pace.begin_reply()
        finished = failed = False
        try:
            with self._scope, self._marks.current(), send, receive:
                self._sink.begin(voice.sample_rate)
                if self._hold:
                    self._hold.attach(self._sink, lambda: self._heard_so_far(delivery))
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write, source, send, from_llm)
                    tasks.start_soon(self._hush_on_cancel)
                    await delivery.run()
                    self._delivered = True
                    tasks.cancel_scope.cancel()  # the LLM is still writing only if the voice gave up
                await self._sink.drain()
                if self._hold and not self._hold.committed:  # a guess must not end as a turn, even if it failed
                    await self._hold.released()
                finished = True
        except Exception as error:  # the sink's: the other stages report their own
            self._turn.error, failed = describe(error), True
        finally:
            if not finished:
                with anyio.move_on_after(CLEAN_UP_S, shield=True), contextlib.suppress(Exception):
                    await self._sink.clear()
            self._turn.interrupted = not finished and not failed
            self._record(delivery, finished, "llm_first_token" if from_llm else "input")

    async def _hush_on_cancel(self) -> None:
        """A cancel from outside silences the reply at once, however long the backends take to unwind."""
        try:
            await anyio.sleep_forever()
        finally:
            if not self._delivered:
                self._sink.pause()

    async def _write(self, source: Source, send: MemoryObjectSendStream[Token], from_llm: bool) -> None:
        """Pass on the text. If its stream breaks, what came before is still spoken."""
        patience = self._style.timeout_s if from_llm else math.inf
        reasoning = ReasoningFilter()
        with send:
            try:
                # One scope with a moving deadline: a scope for each item would cross those inside the generator.
                with anyio.move_on_after(patience) as watchdog:
                    self._asked_at = anyio.current_time()
                    async with closing(checked(source())) as stream:
                        async for item in stream:
                            # A full queue waits for the listener, which is no fault of the LLM's.
                            if excused := shows_life(item) or send.statistics().current_buffer_used == TOKENS_QUEUED:
                                watchdog.deadline = math.inf
                            await self._pass_on(item, reasoning, send)
                            if excused:
                                watchdog.deadline = anyio.current_time() + patience
                if watchdog.cancelled_caught:
                    raise FirstwordError(f"the LLM sent nothing for {patience:g} s; check it, or raise timeout_s")
            except FirstwordError as error:
                self._turn.error = describe(error)
            except (Exception, anyio.get_cancelled_exc_class()) as error:  # a plug-in may raise anything
                await anyio.lowlevel.checkpoint_if_cancelled()
                self._turn.error = f"the {'LLM' if from_llm else 'text'} failed: {describe(error)}"
            await self._send(reasoning.close(), send)

    async def _pass_on(self, item: object, reasoning: ReasoningFilter, send: MemoryObjectSendStream[Token]) -> None:
        if isinstance(item, str):
            await self._send(reasoning.feed(item), send)
        elif isinstance(item, ToolCall):
            await send.send(Token("", anyio.current_time(), breaks=True))
        elif item is None:  # what an SDK's chunk without content holds
            await anyio.lowlevel.checkpoint()
        else:
            raise FirstwordError(f"the LLM yielded {type(item).__name__}, not text; yield strings")

    async def _send(self, text: str, send: MemoryObjectSendStream[Token]) -> None:
        now = anyio.current_time()
        if not text:
            await anyio.lowlevel.checkpoint()
            return
        if self._first_text_at is None and not text.isspace():
            self._first_text_at = now
        self._turn.tokens.append((rounded(self._marks.ms(now)), text))
        if self._on_text:  # first, so that no word is spoken before it has been shown
            try:
                self._on_text(text)
            except Exception as error:  # the reply is still spoken
                self._turn.error, self._on_text = f"showing the text failed: {describe(error)}", None
        for start in range(0, len(text), LONGEST_TOKEN):
            await send.send(Token(text[start : start + LONGEST_TOKEN], now))

    def _heard_so_far(self, delivery: Delivery) -> str:
        written = "".join(text for _, text in self._turn.tokens)
        return delivery.heard.text(written, self._sink.position().played, finished=False)

    def _record(self, delivery: Delivery, finished: bool, first_wait: str) -> None:
        turn, marks, position = self._turn, self._marks, self._sink.position()
        if self._first_text_at is not None:
            marks.add(first_wait, self._asked_at, self._first_text_at)
            if delivery.first_phrase_at is not None:
                marks.add("chunk", self._first_text_at, delivery.first_phrase_at)
        turn.reply = "".join(text for _, text in turn.tokens)
        turn.heard = delivery.heard.text(turn.reply, position.played, finished=finished)
        turn.error = turn.error or delivery.error
        turn.stall_ms = rounded(position.stalled * 1000)
        if delivery.first_audio_at is not None:
            turn.first_byte_ms = rounded(marks.ms(delivery.first_audio_at))
        turn.measure(marks, position.onset)
        turn.cached = bool(position.onset) and "cache" in delivery.stages_before_audio
