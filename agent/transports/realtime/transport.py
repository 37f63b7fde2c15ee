"""What the protocol needs when the client is sent audio ahead of time, and only it can stop playing."""

from collections.abc import AsyncIterable

import anyio
from anyio.abc import TaskGroup

from firstword.agent.session import Response, Session
from firstword.agent.transports.realtime.sink import RealtimeSink
from firstword.agent.transports.realtime_protocol.audio_input import AudioInput
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.items import Items
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.realtime_protocol.output import Output
from firstword.agent.transports.realtime_protocol.protocol import Handler, RealtimeProtocol
from firstword.agent.transports.realtime_protocol.requests import Playback, checked, from_base64
from firstword.agent.transports.realtime_protocol.responses import Request, Responses
from firstword.agent.transports.refusals import Refused

SLOWEST_NETWORK_S = 5.0  # a reported time may exceed what has passed here by this much
TAIL_S = 0.02


class RealtimeTransport(RealtimeProtocol):
    def __init__(self, messages: AsyncIterable[str | None], outbox: Outbox, client: Client) -> None:
        super().__init__(messages, outbox, client)
        self.sink = RealtimeSink(outbox, reports=client.reports)

    async def run(self, session: Session, /) -> None:
        try:
            await super().run(session)
        finally:
            self.sink.disconnect()

    def _connect_audio(self, tasks: TaskGroup) -> tuple[AudioInput, Responses, dict[str, Handler]]:
        session, client = self._session, self._client
        audio = AudioInput(session, self._outbox, self._items, tasks, reports=client.reports)
        self.sink.responses = responses = _Responses(session, self._outbox, self._items, client, self.sink, audio)
        handlers: dict[str, Handler] = {
            "input_audio_buffer.append": lambda event: audio.append(from_base64(event.get("audio")))
        }
        if client.reports:
            handlers["firstword.playback"] = lambda event: responses.report(checked(Playback, event))
        return audio, responses, handlers


class _Responses(Responses):
    def __init__(
        self, session: Session, outbox: Outbox, items: Items, client: Client, sink: RealtimeSink, audio: AudioInput
    ) -> None:
        super().__init__(session, outbox, items, client, audio)
        self.can_pause = client.reports  # a stock client throws its audio away as soon as it hears of speech
        self._sink = sink

    def expect(self, response: Response, request: Request) -> None:
        super().expect(response, request)
        self._run_ahead()

    def on_sent(self) -> None:
        super().on_sent()
        self._run_ahead()

    def on_speech(self) -> None:
        """A stock client throws away what it has. A program that sends recordings plays nothing, and keeps it all."""
        if (output := self.output) and not self._sink.reports and output.response.interruptible:
            output.flushed_s = output.sent_s
            if not self._audio.live:
                self._take_as_played()

    def report(self, playback: Playback) -> None:
        if not (output := self.output) or output.id != playback.response_id:
            return  # a report on any other is only late
        self._sink.report(playback)
        response = output.response
        if playback.done and (output.active or playback.played_ms < (output.sent_s - TAIL_S) * 1000):
            self.truncate(output.message, playback.played_ms / 1000)  # it has stopped short of the end
        if output.timed or playback.ttfaw_ms is None or not response.audible or not response.reported:
            return
        if playback.ttfaw_ms > response.marks.ms(anyio.current_time() + SLOWEST_NETWORK_S):
            raise Refused("invalid_value", "ttfaw_ms is longer than the turn has lasted; check its origin", "ttfaw_ms")
        output.timed = True
        self._sink.time_first_word(
            response.marks.started + playback.ttfaw_ms / 1000, (playback.playback_ms or 0) / 1000
        )
        self._tell_first_word(output)

    def _run_ahead(self) -> None:
        """A client that only wants texts read aloud queues their audio itself, so none waits for another to play."""
        reads = any(not (it.in_conversation or each.from_llm) for each, it in self._requests.items())
        if reads and not self._sink.reports:
            self._take_as_played()

    def _take_as_played(self) -> None:
        """The client has all of the reply, and will play it out or truncate it."""
        if self.output and not self.output.active:
            self._sink.stop_at()

    def _make_way(self, playing: Response) -> None:
        if self._sink.reports and playing.interruptible and not playing.calls:
            playing.interrupt()
        elif playing.from_llm:  # the answer waits for a greeting or a notice, which the client did not ask for
            self._take_as_played()

    def _stop_at(self, output: Output, seconds: float) -> bool:
        self._sink.stop_at(seconds)
        return output.active or seconds < output.sent_s

    def _on_interrupted(self, output: Output) -> None:
        if output.sent_s > output.flushed_s and not (self._client_stopped or self._sink.reports):
            self._audio.feign_speech()
