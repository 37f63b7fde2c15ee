"""What the protocol needs when audio travels on media tracks. The server plays it, so it knows what was heard."""

from collections.abc import AsyncIterable
from contextlib import suppress
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from firstword.agent.hearing import SAMPLE_RATE
from firstword.agent.session import Response
from firstword.agent.transports.realtime_protocol.audio_input import AudioInput
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.realtime_protocol.output import Output
from firstword.agent.transports.realtime_protocol.protocol import Handler, RealtimeProtocol
from firstword.agent.transports.realtime_protocol.responses import Responses
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.audio.formats import Format
from firstword.pipeline.audio.paced import PacedSink
from firstword.pipeline.contracts import Position, Samples
from firstword.pipeline.streams import Signal
from firstword.pipeline.trace import Turn

RATE = 24_000  # of the frames that go out
HEARD = Format(SAMPLE_RATE, 2)


class WebRtcTransport(RealtimeProtocol):
    """Its peer passes the caller's audio to `hear`, and sends each of `sink.next_frame()` as it comes."""

    def __init__(self, messages: AsyncIterable[str | None], outbox: Outbox, client: Client) -> None:
        super().__init__(messages, outbox, client)
        self.sink = _TrackSink()

    def hear(self, samples: Samples, *, delay_s: float = 0.0) -> None:
        """16 kHz audio, which has been on its way for `delay_s`. It is dropped if nobody can take it."""
        if self._running and (self._begun or not self._client.waits):
            with suppress(Refused):
                self._audio.append(HEARD.encode(samples), delay_s=delay_s)

    def _connect_audio(self, tasks: TaskGroup) -> tuple[AudioInput, Responses, dict[str, Handler]]:
        session, client = self._session, self._client
        audio = AudioInput(session, self._outbox, self._items, tasks, reports=client.reports, track_format=HEARD)
        self.sink.responses = responses = _Responses(session, self._outbox, self._items, client, audio)
        return audio, responses, {"output_audio_buffer.clear": lambda _: responses.interrupt()}


class _Responses(Responses):
    can_pause = True
    _sounding: Output | None = None

    def on_sound(self) -> None:
        if (output := self.output) and output is not self._sounding and not output.response.stopped:
            self._sounding = output
            output.begin()
            self._outbox.send("output_audio_buffer.started", response_id=output.id)
            self._tell_first_word(output)

    def on_speech(self) -> None:
        pass

    def _make_way(self, playing: Response) -> None:
        """The next one waits, as the answer to a tool's result should."""

    def _stop_at(self, output: Output, seconds: float) -> bool:
        return True

    def _on_interrupted(self, output: Output) -> None:
        if output is self._sounding:
            self._sounding = None
            self._outbox.send("output_audio_buffer.cleared", response_id=output.id)

    def _finish(self, output: Output, turn: Turn) -> None:
        super()._finish(output, turn)
        if output is self._sounding:
            self._sounding = None
            self._outbox.send("output_audio_buffer.stopped", response_id=output.id)
        elif turn.interrupted and output.spoken and output.message.truncated_at is None:
            self._items.announce_truncation(output.message, self._session.sink.position().played)


class _TrackSink(PacedSink):
    def __init__(self) -> None:
        self.responses: _Responses | None = None
        self._resumed = Signal()
        super().__init__(RATE)

    def begin(self, sample_rate: int) -> None:
        super().begin(sample_rate)
        self._silent, self._held = True, False

    def pause(self) -> None:
        super().pause()
        self._held = True

    def resume(self) -> None:
        super().resume()
        self._held = False
        self._resumed.notify()

    async def next_frame(self) -> Samples:
        frame = await super().next_frame()
        if self._silent and self.responses and self.position().onset:
            self._silent = False
            self.responses.on_sound()
        return frame

    async def drain(self) -> None:
        while self._held:  # the client may not know of this reply yet, and it may never be heard
            await self._resumed.wait()
        if self.responses:
            self.responses.on_sent()
        await super().drain()

    async def clear(self) -> None:
        await super().clear()
        await anyio.sleep_until(self._playout.silent_at - self.delay_s)  # its last frame still takes its time

    def position(self) -> Position:
        return replace(super().position(), estimated=True)  # the far end's jitter buffer cannot be seen from here
