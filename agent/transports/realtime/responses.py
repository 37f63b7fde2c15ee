"""Translates the session's responses into the protocol's, and a client's requests for them into the session's."""

from dataclasses import replace
from typing import Any

import anyio

from firstword.agent.session import AgentSpeech, AgentText, AgentWords, Options, Response, Session
from firstword.agent.transports.realtime import requests
from firstword.agent.transports.realtime.audio_input import AudioInput
from firstword.agent.transports.realtime.items import Item, Items
from firstword.agent.transports.realtime.outbox import Outbox
from firstword.agent.transports.realtime.output import Output
from firstword.agent.transports.realtime.sink import RealtimeSink
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.trace import Turn

SLOWEST_NETWORK_S = 5.0  # a reported time may exceed what has passed here by this much
TAIL_S = 0.02
WITHHELD = "the reply failed; the server's log has the cause"


class Responses:
    """To the client a response ends when its last audio has been sent. Its turn goes on until that has been played.

    With `private`, the cause of a failure is kept from the client, since it may quote the prompt or name a tool.
    """

    def __init__(
        self, session: Session, outbox: Outbox, items: Items, sink: RealtimeSink, audio: AudioInput, *, private: bool
    ) -> None:
        self.options = requests.Options()
        self._session, self._outbox, self._items, self._sink, self._audio = session, outbox, items, sink, audio
        self._private = private
        self._client_stopped = False
        self._requested: tuple[Response, requests.Options, dict[str, str] | None] | None = None
        self._truncated: Output | None = None  # while it was active, so that a cancel may follow

    def create(self, options: requests.Options, as_session: Options, metadata: dict[str, str] | None) -> None:
        output, playing = self._sink.output, self._session.state.queue.current
        if self._requested or (playing and playing.from_llm and (playing.continues or (output and output.active))):
            raise Refused(
                "conversation_already_has_active_response",
                "a response is in progress; wait for response.done, or send response.cancel",
            )
        if playing and output and not output.active:
            if self._sink.reports and playing.interruptible and not playing.calls:
                playing.interrupt()
            elif playing.from_llm:  # the answer waits for a greeting or a notice, which the client did not ask for
                self.take_as_played()
        self._requested = (self._session.reply(options=as_session), options, metadata)

    def cancel(self, response_id: object) -> None:
        output, playing = self._sink.output, self._session.state.queue.current
        if response_id is not None and not (output and output.id == response_id):
            playing = None
        active = playing and ((output and output.active) or playing.continues or self._sink.reports)
        if playing:
            self._interrupt()
        if self._requested and response_id is None:
            active = True
            self._requested[0].interrupt()
        truncated, self._truncated = self._truncated, None
        if not active and not truncated:
            raise Refused("response_cancel_not_active", "no response is in progress; there is nothing to cancel")

    def truncate(self, item: Item, seconds: float) -> None:
        """The client has stopped playing `item`, so nothing more of it can be heard."""
        if (output := self._sink.output) and output.message is item:
            self._truncated = output if output.active else self._truncated
            self._sink.stop_at(seconds)
            if (output.active or seconds < output.sent_s) and not output.response.stopped:
                self._interrupt()
        item.truncate(seconds)

    def on_speech(self) -> None:
        """A stock client throws away what it has. A program that sends recordings plays nothing, and keeps it all."""
        if (output := self._sink.output) and not self._sink.reports and output.response.interruptible:
            output.flushed_s = output.sent_s
            if not self._audio.live:
                self.take_as_played()

    def take_as_played(self) -> None:
        """The client has all of the reply, and will play it out or truncate it."""
        if self._sink.output and not self._sink.output.active:
            self._sink.stop_at()

    def report(self, playback: requests.Playback) -> None:
        if not (output := self._sink.output) or output.id != playback.response_id:
            return  # a report on any other is only late
        self._sink.report(playback)
        response = output.response
        if playback.done and output.sent_s and (output.active or playback.played_ms < (output.sent_s - TAIL_S) * 1000):
            self.truncate(output.message, playback.played_ms / 1000)  # it has stopped short of the end
        if output.timed or playback.ttfaw_ms is None or not response.audible or not response.reported:
            return
        if playback.ttfaw_ms > response.marks.ms(anyio.current_time() + SLOWEST_NETWORK_S):
            raise Refused("invalid_value", "ttfaw_ms is longer than the turn has lasted; check its origin", "ttfaw_ms")
        output.timed = True
        self._sink.time_first_word(
            response.marks.started + playback.ttfaw_ms / 1000, (playback.playback_ms or 0) / 1000
        )
        output.tell("turn", final=False, turn=self._summary(response, response.so_far()))

    def on_sent(self) -> None:
        if not (output := self._sink.output):
            return
        response = output.response
        # One that has said nothing yet stays open, for whatever is said while its tools run.
        if output.begun or not response.continues:
            self._close(output, response.parts[-1].turn.error)

    def on_event(self, event: AgentSpeech | AgentText | AgentWords) -> None:
        response, output = event.response, self._sink.output
        if isinstance(event, AgentSpeech) and event.state == "started":
            self._open(response)
        elif isinstance(event, AgentSpeech) and self._requested and self._requested[0] is response:
            _, options, metadata = self._requested  # it was stopped before it began
            self._requested, unbegun = None, self._new_output(response, options, metadata)
            unbegun.close("cancelled", [], reason=_reason(response))
        elif output and output.response is response:
            match event:
                case AgentText(text=text):
                    output.text(text)
                case AgentWords(words=words):
                    output.caption(words)
                case AgentSpeech(state="paused"):
                    output.tell("pause")
                case AgentSpeech(state="resumed"):
                    output.tell("resume")
                case AgentSpeech(state="interrupted"):
                    output.close("cancelled", [], reason=_reason(response))
                    if output.sent_s > output.flushed_s and not (self._client_stopped or self._sink.reports):
                        self._audio.feign_speech()
                case AgentSpeech(state="ended"):
                    self._close(output, response.turn.error)
                    self._finish(output, response.turn)

    def _interrupt(self) -> None:
        self._client_stopped = True
        self._session.interrupt()
        self._client_stopped = False

    def _open(self, response: Response) -> None:
        output, options, metadata = self._sink.output, self.options, None
        if self._requested and self._requested[0] is response:
            (_, options, metadata), self._requested = self._requested, None
        if output and output.active:
            output.speak_for(response)
            return
        if output:
            self._finish(output, output.response.parts[-1].turn)
        self._sink.output, self._truncated = self._new_output(response, options, metadata), None

    def _new_output(self, response: Response, options: requests.Options, metadata: dict[str, str] | None) -> Output:
        output = Output(self._outbox, self._items, response, options, metadata, reports=self._sink.reports)
        output.tell("origin", audio_ms=None if response.audio_s is None else self._audio.client_ms(response.audio_s))
        return output

    def _close(self, output: Output, error: str | None) -> None:
        response = output.response
        if error:
            message = WITHHELD if self._private else error
            output.close("failed", [], error={"type": "server_error", "code": "server_error", "message": message})
        elif response.cut_short:
            output.close("incomplete", [], reason="max_output_tokens")
        else:
            output.close("completed", response.calls)

    def _finish(self, output: Output, turn: Turn) -> None:
        output.message.played = True
        output.tell("turn", final=True, turn=self._summary(output.response, turn))
        self._sink.output = None

    def _summary(self, response: Response, turn: Turn) -> dict[str, Any]:
        if not response.reported:  # a holding phrase is not a first word
            turn = replace(turn, ttfaw_ms=None, waits={})
        if self._private:
            turn = replace(turn, error=turn.error and WITHHELD, usage={})
        return turn.summary()


def _reason(response: Response) -> str:
    return "turn_detected" if response.by_user else "client_cancelled"
