"""The client's input audio buffer, and the events that tell it of the speech in there."""

from collections import deque
from functools import partial

import anyio
from anyio.abc import TaskGroup

from firstword.agent.hearing import SAMPLE_RATE, Frame
from firstword.agent.session import Session, UserSpeech, UserTranscript
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.items import Item, Items
from firstword.agent.transports.realtime_protocol.outbox import Outbox, new_id
from firstword.agent.transports.realtime_protocol.requests import Input
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.audio.formats import FORMATS, Format
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.streams import Signal

TRANSCRIPTION = "conversation.item.input_audio_transcription"
STEP_S = 0.032
KEPT_S = 0.4  # of the audio before speech
CATCH_UP_S = 0.001  # the rest between steps of audio that came faster than it was spoken
LONGEST_PACKET_S = 0.25  # more audio than this in one event was not spoken just now
LIVE_S = 0.5  # speech with more than this waiting behind it is a recording
UNCOMMITTED_S = 120  # of a track, what is kept for a commit
ARRIVALS = 2_000


class AudioInput:
    """With a `track_format`, the audio comes from a media track, which runs whether or not anyone is listening."""

    def __init__(
        self,
        session: Session,
        outbox: Outbox,
        items: Items,
        tasks: TaskGroup,
        *,
        reports: bool,
        track_format: Format | None = None,
    ) -> None:
        self.spoken: Item | None = None
        """The item of the latest turn that the session found."""
        self._session, self._outbox, self._items, self._tasks, self._reports = session, outbox, items, tasks, reports
        self._options, self._track_format = Input(), track_format
        self._buffer = bytearray()
        self._passed = 0  # bytes of it that the session has had
        self._received_s = self._untranscribed_s = 0.0
        self._given_s = self._skipped_s = 0.0  # of the client's audio, what the session was given and what it was not
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=ARRIVALS)  # where each event's audio ends, and when
        self._arrived = Signal()
        self._listening: anyio.CancelScope | None = None
        self._speaking = self._told = False
        self._began_s = self._ended_s = 0.0
        self._item_id = ""  # for the speech in progress
        self._draft, self._settled = list[str](), list[str]()

    @property
    def live(self) -> bool:
        return self._format.seconds(len(self._buffer) - self._passed) < LIVE_S

    @property
    def client_format(self) -> Format:
        """Of the audio in events."""
        return FORMATS[self._options.format.type]

    def client_ms(self, audio_s: float) -> float:
        """Where a place in the session's audio lies in the client's."""
        return round((audio_s + self._skipped_s) * 1000, 1)

    def configure(self, options: Input) -> None:
        before, self._options = self._options, options
        switched = bool(options.turn_detection) != bool(before.turn_detection)
        if switched if self._track_format else options.format != before.format:
            self.clear()
        elif switched:
            self._stop_listening()
            self._listen()

    def append(self, data: bytes, *, delay_s: float = 0.0) -> None:
        """`delay_s` is how long it is known to have been on its way."""
        if self._track_format and not self._options.turn_detection:
            del self._buffer[: max(0, len(self._buffer) - self._format.size(UNCOMMITTED_S))]
        self.check_room(self._format.seconds(len(data)))
        self._buffer += data
        self._received_s += self._format.seconds(len(data))
        self._arrivals.append((self._received_s, anyio.current_time() - delay_s))
        self._listen()
        self._arrived.notify()

    def clear(self) -> None:
        self._stop_listening()
        self._buffer.clear()

    def commit(self) -> None:
        if len(self._buffer) < self._format.width:
            raise Refused("input_audio_buffer_commit_empty", "the audio buffer is empty; append some audio first")
        data, item_id = bytes(self._buffer), self._item_id if self._speaking else new_id("item")
        self.clear()
        item = self._committed(item_id)
        self._items.enter(item)
        self.transcribe(item, data, self._format)

    def transcribe(self, item: Item, data: bytes, audio: Format) -> None:
        seconds = audio.seconds(len(data))
        self._untranscribed_s += max(1.0, seconds)

        def on_words(text: str, error: str | None) -> None:
            self._untranscribed_s -= max(1.0, seconds)
            self._transcribed(item, text, seconds, error)

        self._session.add_prompt(item.messages[0], partial(audio.whole, data, SAMPLE_RATE), on_words)

    def check_room(self, seconds: float) -> None:
        if self._format.seconds(len(self._buffer)) + seconds + self._untranscribed_s > limits.BUFFERED_AUDIO_S:
            message = f"over {limits.BUFFERED_AUDIO_S} s of audio would be waiting; commit or clear the buffer"
            raise Refused("input_audio_buffer_full", message, "audio")

    def on_speech(self, event: UserSpeech) -> None:
        self._speaking, ms = event.speaking, round(self.client_ms(event.audio_s))
        if event.speaking:
            self._item_id, self._began_s, self._draft, self._settled = new_id("item"), event.audio_s, [], []
            # A stock client would throw away a notice that may not be talked over.
            playing = self._session.state.queue.current
            self._told = bool(self._reports or self._track_format) or playing is None or playing.interruptible
        self._ended_s = event.audio_s
        if self._told:
            state, place = ("started", "audio_start_ms") if event.speaking else ("stopped", "audio_end_ms")
            self._outbox.send(f"input_audio_buffer.speech_{state}", item_id=self._item_id, **{place: ms})

    def feign_speech(self) -> None:
        """The protocol has no other way to make a stock client stop playing what it has been sent."""
        item_id, ms = self._item_id if self._speaking else new_id("item"), round(self._received_s * 1000)
        self._outbox.send("input_audio_buffer.speech_started", audio_start_ms=ms, item_id=item_id)
        if not self._speaking:
            self._outbox.send("input_audio_buffer.speech_stopped", audio_end_ms=ms, item_id=item_id)

    def on_transcript(self, event: UserTranscript) -> None:
        words = event.text.split()
        if not event.final:
            if self._reports:
                self._outbox.send("firstword.transcript", item_id=self._item_id, text=event.text)
            # A delta cannot be taken back, so it holds only words on which two drafts agree.
            agreed = next(
                (n for n, pair in enumerate(zip(words, self._draft, strict=False)) if len(set(pair)) > 1), None
            )
            self._send_delta(words[: min(len(words) - 1, len(self._draft)) if agreed is None else agreed])
            self._draft = words
            return
        self._keep(0)
        self.spoken = item = self._committed(self._item_id)
        item.message = None if event.error else self._session.history[-1]
        if self._settled or self._options.transcription:
            self._send_delta(words)
        self._transcribed(item, event.text, self._ended_s - self._began_s, event.error)

    @property
    def _format(self) -> Format:
        return self._track_format or self.client_format

    def _send_delta(self, words: list[str]) -> None:
        if new := words[len(self._settled) :]:
            delta = " " * bool(self._settled) + " ".join(new)
            self._outbox.send(f"{TRANSCRIPTION}.delta", item_id=self._item_id, content_index=0, delta=delta)
            self._settled += new

    def _committed(self, item_id: str) -> Item:
        item = Item("user", id=new_id("item") if self._items.has(item_id) else item_id, spoken=True)
        self._outbox.send("input_audio_buffer.committed", previous_item_id=self._items.last_id, item_id=item.id)
        self._items.add(item)
        self._items.announce("done", item)
        return item

    def _transcribed(self, item: Item, text: str, seconds: float, error: str | None) -> None:
        """A failure is not an `error` event, at which some clients hang up."""
        item.text = text
        send = partial(self._outbox.send, item_id=item.id, content_index=0)
        if error:
            failure = {"type": "transcription_error", "code": "transcription_failed", "message": error}
            send(f"{TRANSCRIPTION}.failed", error=failure)
        else:
            send(
                f"{TRANSCRIPTION}.completed", transcript=text, usage={"type": "duration", "seconds": round(seconds, 3)}
            )

    def _listen(self) -> None:
        if self._options.turn_detection and self._buffer and not self._listening:
            self._listening = anyio.CancelScope()
            self._tasks.start_soon(self._pass_on, self._listening)

    def _stop_listening(self) -> None:
        if self._listening:
            self._listening.cancel()
            self._session.forget_speech()
        self._listening, self._passed = None, 0

    async def _pass_on(self, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.lowlevel.checkpoint_if_cancelled()  # the buffer may be another task's by now
            audio = self._format
            resampler, step = Resampler(audio.rate, SAMPLE_RATE), audio.size(STEP_S)
            self._skipped_s = self._received_s - audio.seconds(len(self._buffer)) - self._given_s
            while True:
                await anyio.lowlevel.checkpoint_if_cancelled()
                left = len(self._buffer) - self._passed
                if not (size := min(step, left - left % audio.width)):
                    await self._arrived.wait()
                    continue
                samples = resampler.process(audio.decode(bytes(self._buffer[self._passed : self._passed + size])))
                self._passed, seconds = self._passed + size, len(samples) / SAMPLE_RATE
                ended_at = self._spoken_at(self._given_s + self._skipped_s + seconds)
                await self._session.hear(Frame(samples, ended_at - seconds), live=self.live)
                self._given_s += seconds
                if not self._speaking:
                    self._keep(KEPT_S)
                if left - size > step:
                    await anyio.sleep(CATCH_UP_S)

    def _keep(self, seconds: float) -> None:
        spent = max(0, self._passed - self._format.size(seconds))
        del self._buffer[:spent]
        self._passed -= spent

    def _spoken_at(self, place_s: float) -> float:
        """When that was spoken, as far as its arrival shows."""
        while len(self._arrivals) > 1 and self._arrivals[0][0] < place_s:
            self._arrivals.popleft()
        end, arrived = self._arrivals[0]
        return arrived - min(max(end - place_s, 0.0), LONGEST_PACKET_S)
