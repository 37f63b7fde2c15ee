"""One response: a `Reply` whose listener is the client.

To the client it ends when its last audio has been sent. Its turn goes on until that has been played.
"""

import copy
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from firstword.agent.server.engine import Engine
from firstword.agent.server.realtime.listener import Listener
from firstword.agent.server.realtime.outbox import Outbox
from firstword.agent.server.realtime.output import Output
from firstword.agent.server.realtime.requests import Options, Playback
from firstword.agent.server.realtime.voices import Overheard
from firstword.agent.server.refusals import Refused
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.contracts import Message, ToolCall, WordTime
from firstword.pipeline.reply import Reply
from firstword.pipeline.streams import checked, closing
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace import Turn
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.turn import rounded

SLOWEST_NETWORK_S = 5.0  # a reported time may exceed what has passed here by this much


class Response:
    """It may be run as a guess, of which the client hears nothing unless it is opened."""

    def __init__(
        self, engine: Engine, outbox: Outbox, output: Output, options: Options, marks: Marks, pace: Pace, reports: bool
    ) -> None:
        self.output = output
        self.over = anyio.Event()
        self.calls: list[ToolCall] = []
        self.paused = self.stopped = False
        self.listener = Listener(outbox, FORMATS[options.audio.output.format.type], output.audio, self._close)
        self._engine, self._outbox, self._options, self._marks, self._reports = engine, outbox, options, marks, reports
        self._turn = Turn(started=time.time() - marks.ms(anyio.current_time()) / 1000)
        self._scope = anyio.CancelScope()
        self._opened = self._cut_short = False
        self._asked_at = 0.0
        self._words: list[WordTime] = []
        self._captioned = 0
        self._timed: Playback | None = None
        self._voice = Overheard(engine.voice_at(options.audio.output.speed), self._caption, mute=not output.spoken)
        self._reply = Reply(
            self._turn,
            marks,
            voice=self._voice,
            sink=self.listener,
            style=engine.settings,
            pace=pace,
            on_text=output.text,
        )

    def open(self, origin_ms: float | None = None) -> None:
        """`origin_ms` is where in the input audio the turn's clock started, if it did there."""
        self._opened = True
        if self.listener.position().queued:
            self._marks.held_until(anyio.current_time())
        self.output.open()
        if self._reports:
            self.listener.on_clear = partial(self._tell, "clear")
        self._tell("origin", audio_ms=origin_ms)
        self.output.text("")
        self._caption([])
        self.listener.resume()

    def pause(self) -> None:
        if not self.paused and not self.stopped:
            self.paused = True
            self.listener.pause()
            self._tell("pause")

    def resume(self) -> None:
        if self.paused and not self.stopped:
            self.paused = False
            self._tell("resume")
            self.listener.resume()

    def interrupt(self, reason: str = "client_cancelled") -> None:
        self.stopped, self.paused = True, False
        self.listener.pause()
        self._allow_truncation()  # at once: the cancel has to wait for an inference step that has begun
        self.output.close("cancelled", [], reason=reason)
        self._scope.cancel()

    def report(self, playback: Playback) -> None:
        self.listener.report(playback)
        if self._timed or playback.ttfaw_ms is None or not self.listener.position().onset:
            return
        if playback.ttfaw_ms > self._marks.ms(anyio.current_time() + SLOWEST_NETWORK_S):
            raise Refused("invalid_value", "ttfaw_ms is longer than the turn has lasted; check its origin", "ttfaw_ms")
        self._timed = playback
        self._tell("turn", final=False, turn=self._so_far().summary())

    async def run(self, floor: anyio.Lock, messages: Callable[[Marks], Awaitable[list[Message]]]) -> None:
        """The floor is free once the turn before has settled what was heard. `messages` is awaited after that."""
        turn, began = self._turn, False
        try:
            with self._scope:
                async with floor:
                    try:
                        asked = await messages(self._marks)
                        turn.prompt = next((m["content"] for m in reversed(asked) if m["role"] == "user"), "")
                        began = True
                        await self._reply.run(partial(self._source, asked), from_llm=True)
                        self._close()  # if the listener failed, it is still open
                    finally:
                        self._remember()
        finally:
            self.stopped = True
            turn.interrupted = turn.interrupted or not began
            if self._opened:
                self._measure(turn, self._marks)
                self._tell("turn", final=True, turn=turn.summary())
                self._engine.report(turn, route="realtime")
            self.over.set()

    async def _source(self, messages: list[Message]) -> AsyncIterator[str | ToolCall]:
        options, pieces = self._options, 0
        offered = options.tools if options.tool_choice == "auto" else []
        tools = [{"type": "function", "function": tool.model_dump(exclude={"type"})} for tool in offered]
        self._asked_at = anyio.current_time()
        async with closing(checked(self._engine.llm(messages, **({"tools": tools} if tools else {})))) as stream:
            async for item in stream:
                if isinstance(item, ToolCall):
                    self.calls.append(item)
                elif item and pieces == options.max_output_tokens:
                    self._cut_short = True
                    return
                elif item:
                    pieces += 1
                yield item

    def _close(self) -> None:
        delivery = self._voice.delivery
        if error := self._turn.error or (delivery and delivery.error):
            self.output.close("failed", [], error={"type": "server_error", "code": "server_error", "message": error})
        elif self._cut_short:
            self.output.close("incomplete", [], reason="max_output_tokens")
        else:
            self.output.close("completed", self.calls)

    def _remember(self) -> None:
        """The conversation keeps what was heard, and the means to correct that."""
        turn, message = self._turn, self.output.message
        if not self.output.spoken:
            turn.heard = message.text.strip()
        self._allow_truncation()
        if message.status == "completed" and turn.heard == turn.reply.strip():
            turn.interrupted = False  # only the sound's tail was cut
        message.text = turn.heard

    def _allow_truncation(self) -> None:
        """Words that were never sent stay unheard, whatever the client says."""
        if self._voice.delivery:
            heard, sent = self._voice.delivery.heard, self.listener.sent
            written = "".join(text for _, text in self._turn.tokens)
            self.output.message.heard_by = lambda seconds: heard.text(written, min(seconds, sent), finished=False)

    def _caption(self, words: Sequence[WordTime]) -> None:
        if self._reports:
            self._words += words
        if not self._words or not self.output.active:
            return
        written, shown = self.output.message.text, list[dict[str, Any]]()
        for timed in self._words:
            text, self._captioned = written[self._captioned : timed.word.end], max(self._captioned, timed.word.end)
            if text or not shown:
                shown.append({"text": text, "start_ms": rounded(timed.start * 1000)})
            shown[-1]["end_ms"] = rounded(timed.end * 1000)
        self._words = []
        self._tell("words", item_id=self.output.message.id, words=shown)

    def _so_far(self) -> Turn:
        """The turn as it stands. The reply adds the first two waits to its own marks only when it ends."""
        turn, marks, delivery = replace(self._turn), copy.copy(self._marks), self._voice.delivery
        marks.spans = list(marks.spans)
        turn.reply = self.output.message.text
        if delivery and delivery.first_phrase_at and delivery.first_audio_at:
            first_text_at = marks.started + next(ms for ms, text in turn.tokens if text.strip()) / 1000
            marks.add("llm_first_token", self._asked_at, first_text_at)
            marks.add("chunk", first_text_at, delivery.first_phrase_at)
            turn.first_byte_ms = rounded(marks.ms(delivery.first_audio_at))
            turn.heard = delivery.heard.text(turn.reply, self.listener.position().played, finished=False)
        self._measure(turn, marks)
        return turn

    def _measure(self, turn: Turn, marks: Marks) -> None:
        """The client's time to its speaker, less the waits that either side knows of, was spent on the network."""
        turn.measure(marks, self.listener.position().onset)
        turn.estimated = self.output.spoken and self._timed is None
        if self._timed and self._timed.ttfaw_ms is not None and turn.ttfaw_ms is not None:
            waits = turn.waits
            after = {name: waits.pop(name) for name in ("leading_silence", "playback", "other")}
            ours = turn.ttfaw_ms - after["playback"]
            turn.ttfaw_ms = rounded(max(self._timed.ttfaw_ms, ours))
            after["playback"] = rounded(min(self._timed.playback_ms or 0.0, turn.ttfaw_ms - ours))
            waits["network"] = rounded(waits.get("network", 0.0) + turn.ttfaw_ms - ours - after["playback"])
            waits.update(after)

    def _tell(self, kind: str, **fields: Any) -> None:
        if self._reports:
            self._outbox.send(f"firstword.{kind}", response_id=self.output.id, **fields)
