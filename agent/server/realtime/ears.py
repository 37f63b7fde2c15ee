"""The client's audio: its buffer, the turns that are found in it, and the words of what is committed."""

import math
from collections import deque
from dataclasses import replace
from functools import partial

import anyio
import numpy as np
from anyio.abc import TaskGroup

from firstword.agent.hearing import SAMPLE_RATE, Frame
from firstword.agent.hearing.conversation import Conversation
from firstword.agent.hearing.steady import GAP_S
from firstword.agent.hearing.transcribers.contract import own_stream
from firstword.agent.hearing.utterance import transcript
from firstword.agent.server import limits
from firstword.agent.server.engine import Engine
from firstword.agent.server.realtime.floor import Floor
from firstword.agent.server.realtime.items import Item, Items
from firstword.agent.server.realtime.outbox import Change, Outbox, new_id
from firstword.agent.server.realtime.requests import Input
from firstword.agent.server.refusals import Refused
from firstword.pipeline.audio.formats import FORMATS, Format
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.hold import Hold
from firstword.pipeline.trace import Turn

STEP_S = 0.032
KEPT_S = 0.4  # of the audio before speech
CATCH_UP_S = 0.001  # the rest between steps of audio that came faster than it was spoken
LONGEST_PACKET_S = 0.25  # more audio than this in one event was not spoken just now
LIVE_S = 0.5  # speech with more than this waiting behind it is a recording
ARRIVALS = 2_000


class Ears:
    """Turns are found on the audio's own clock, so it may come at any speed."""

    def __init__(self, engine: Engine, outbox: Outbox, items: Items, floor: Floor, tasks: TaskGroup) -> None:
        self._engine, self._outbox, self._items, self._floor, self._tasks = engine, outbox, items, floor, tasks
        self._options = floor.options.audio.input
        self._buffer = bytearray()
        self._heard = 0  # bytes of it
        self._received_s = self._untranscribed_s = 0.0
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=ARRIVALS)  # where each event's audio ends, and when
        self._arrived = Change()
        self._listening: anyio.CancelScope | None = None
        self._speaking = False
        self._spoken = ""  # the id for the latest speech's item
        self._padding: list[tuple[float, float]] = []  # where silence was made up, and how much there was by then

    @property
    def _format(self) -> Format:
        return FORMATS[self._options.format.type]

    def configure(self, options: Input) -> None:
        before, self._options = self._options, options
        if options.format != before.format:
            self.clear()
        elif options.turn_detection != before.turn_detection:
            self._stop_listening()
            self._listen()

    def append(self, data: bytes) -> None:
        self.check_room(len(data))
        self._buffer += data
        self._received_s += self._format.seconds(len(data))
        self._arrivals.append((self._received_s, anyio.current_time()))
        self._listen()
        self._arrived.tell()

    def clear(self) -> None:
        self._stop_listening()
        self._buffer.clear()

    def commit(self) -> None:
        if len(self._buffer) < self._format.width:
            raise Refused("input_audio_buffer_commit_empty", "the audio buffer is empty; append some audio first")
        data, item_id = bytes(self._buffer), self._spoken if self._speaking else new_id("item")
        self.clear()
        self.transcribe(self._committed(item_id), data)

    def transcribe(self, item: Item, data: bytes) -> None:
        self._untranscribed_s += max(1.0, self._format.seconds(len(data)))
        self._tasks.start_soon(self._transcribe, item, data, self._format)

    def check_room(self, size: int) -> None:
        if self._format.seconds(len(self._buffer) + size) + self._untranscribed_s > limits.BUFFERED_AUDIO_S:
            message = f"over {limits.BUFFERED_AUDIO_S} s of audio would be waiting; commit or clear the buffer"
            raise Refused("input_audio_buffer_full", message, "audio")

    def _committed(self, item_id: str) -> Item:
        item = Item("user", id=new_id("item") if self._items.has(item_id) else item_id, spoken=True)
        self._outbox.send("input_audio_buffer.committed", previous_item_id=self._items.last_id, item_id=item.id)
        self._items.add(item)
        self._items.announce("done", item)
        return item

    async def _transcribe(self, item: Item, data: bytes, audio: Format) -> None:
        async with self._floor.transcribing:
            samples = await audio.whole(data, SAMPLE_RATE)
            text, error = await transcript(self._engine.transcriber, samples, self._engine.settings.timeout_s)
            self._untranscribed_s -= max(1.0, audio.seconds(len(data)))
            self._transcribed(item, text, audio.seconds(len(data)), error)

    def _transcribed(self, item: Item, text: str, seconds: float, error: str | None = None) -> None:
        item.text = f"{item.text}\n{text}".strip()
        send = partial(self._outbox.send, item_id=item.id, content_index=0)
        if error:
            failure = {"type": "transcription_error", "code": "transcription_failed", "message": error}
            send("conversation.item.input_audio_transcription.failed", error=failure)
            self._engine.report(Turn(error=error), route="realtime")
        else:
            usage = {"type": "duration", "seconds": round(seconds, 3)}
            send("conversation.item.input_audio_transcription.completed", transcript=text, usage=usage)

    def _listen(self) -> None:
        if self._options.turn_detection and self._buffer and not self._listening:
            self._listening = anyio.CancelScope()
            self._tasks.start_soon(self._find_turns, self._listening)

    def _stop_listening(self) -> None:
        if self._listening:
            self._listening.cancel()
            self._floor.drop_guess()
            self._end_speech()
        self._listening, self._heard = None, 0

    @property
    def _heard_s(self) -> float:
        return self._received_s - self._format.seconds(len(self._buffer) - self._heard)

    async def _find_turns(self, scope: anyio.CancelScope) -> None:
        if scope.cancel_called:
            return
        settings, detection = self._engine.settings, self._options.turn_detection
        if detection and detection.silence_duration_ms is not None:
            settings = replace(settings, end_of_turn_ms=max(1, detection.silence_duration_ms))
        self._padding = [(-math.inf, 0.0)]
        # A transcriber may finish its step after the cancel, when other speech has begun.
        with scope, own_stream(self._engine.transcriber) as transcriber:
            conversation = Conversation(
                transcriber,
                settings,
                answer=lambda prompt, hold: self._answer(prompt, hold, conversation.spoke_until),
                fail=lambda error: None if scope.cancel_called else self._fail(error),
                chance_of_ending=self._floor.chance_of_ending,
                on_utterance=lambda begins: None if scope.cancel_called else self._on_utterance(begins),
                clock=self._when,
            )
            async with conversation.fed():
                await self._feed(conversation)

    async def _feed(self, conversation: Conversation) -> None:
        audio, at = self._format, self._heard_s
        resampler, step = Resampler(audio.rate, SAMPLE_RATE), audio.size(STEP_S)
        while True:
            await conversation.ready()
            await anyio.lowlevel.checkpoint_if_cancelled()  # the buffer may be another listener's by now
            unheard = len(self._buffer) - self._heard
            late_s = anyio.current_time() - self._arrivals[-1][1]
            if size := min(step, unheard - unheard % audio.width):
                samples = audio.decode(bytes(self._buffer[self._heard : self._heard + size]))
                self._heard += size
            elif conversation.idle or late_s < GAP_S:
                await self._arrived.wait(None if conversation.idle else max(GAP_S - late_s, 0.001))
                continue
            else:  # the audio has stopped in the middle of a turn
                samples = np.zeros(step // audio.width, np.float32)
                self._padding.append((at, self._padding[-1][1] + STEP_S))
            frame = Frame(resampler.process(samples), at)
            at = frame.end
            conversation.hear(frame, alert=self._floor.pausable)
            if not self._speaking:
                self._keep(KEPT_S)
                self._padding = [(-math.inf, self._padding[-1][1])]
            if not size or unheard - size > step:
                await anyio.sleep(CATCH_UP_S)

    def _keep(self, seconds: float) -> None:
        spent = max(0, self._heard - self._format.size(seconds))
        del self._buffer[:spent]
        self._heard -= spent

    def _place(self, at: float) -> float:
        """Where a time on the conversation's clock lies in the client's audio, which lacks the made-up silence."""
        return at - next(total for start, total in reversed(self._padding) if start < at)

    def _when(self, at: float) -> float:
        """When that was spoken, as far as its arrival shows."""
        place = self._place(at)
        end, arrived = next((arrival for arrival in self._arrivals if arrival[0] >= place), self._arrivals[-1])
        return arrived - min(max(end - place, 0.0), LONGEST_PACKET_S)

    def _on_utterance(self, begins: bool) -> None:
        if begins:
            self._speaking, self._spoken, self._began_s = True, new_id("item"), max(0.0, self._heard_s - KEPT_S)
            start_ms = round(self._began_s * 1000)
            self._outbox.send("input_audio_buffer.speech_started", audio_start_ms=start_ms, item_id=self._spoken)
            self._floor.speech_began(live=self._received_s - self._heard_s < LIVE_S)
        else:
            self._end_speech()

    def _end_speech(self) -> None:
        if self._speaking:
            self._speaking, end_ms = False, round(self._heard_s * 1000)
            self._outbox.send("input_audio_buffer.speech_stopped", audio_end_ms=end_ms, item_id=self._spoken)
            self._floor.speech_ended()

    async def _answer(self, prompt: str, hold: Hold, spoke_until: float) -> None:
        def commit() -> float:
            self._end_speech()
            self._keep(0)
            self._transcribed(self._committed(self._spoken), prompt, self._heard_s - self._began_s)
            return round(self._place(spoke_until) * 1000, 1)

        await anyio.lowlevel.checkpoint_if_cancelled()
        await self._floor.answer(prompt, hold, commit)

    def _fail(self, error: str) -> None:
        """Not an `error` event, at which some clients hang up."""
        self._end_speech()
        self._transcribed(self._committed(self._spoken), "", 0.0, error)
