"""Translates the session's responses into the protocol's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from firstword.agent.session import AgentSpeech, AgentText, AgentWords, Response, Session
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.audio_input import AudioInput
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.items import Item, Items
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.realtime_protocol.output import Output
from firstword.agent.transports.realtime_protocol.requests import Options
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.trace import Turn

WITHHELD = "the reply failed; the server's log has the cause"


@dataclass
class Request:
    """What goes with a response until it has ended. The agent's own responses get one when they begin."""

    options: Options
    metadata: dict[str, str] | None = None
    in_conversation: bool = True
    characters: int = 0
    announced: Output | None = None
    """For one that the client was told of before it began."""
    first_id: str | None = None
    """The id that it began under. After a holding phrase, it goes on under another."""
    never_began: bool = False


class Responses(ABC):
    """To the client a response ends when its last audio is on its way. Its turn goes on until that has been played.

    The cause of a private agent's failure is kept from the client, since it may quote the prompt or name a tool.
    """

    can_pause: bool
    """Whether a reply can be held while the user's words are judged."""

    def __init__(self, session: Session, outbox: Outbox, items: Items, client: Client, audio: AudioInput) -> None:
        self.output: Output | None = None
        self._session, self._outbox, self._items, self._client = session, outbox, items, client
        self._audio, self._client_stopped = audio, False
        self._requests: dict[Response, Request] = {}
        self._truncated: Output | None = None  # while it was active, so that a cancel may follow

    def make_room(self, request: Request) -> None:
        output, playing = self.output, self._session.state.queue.current
        if not request.in_conversation:
            waiting = sum(each.characters for each in (*self._requests.values(), request))
            if len(self._requests) >= limits.ITEMS or waiting > limits.CONVERSATION_CHARACTERS:
                raise Refused("rate_limit_exceeded", "too many responses are waiting; wait for response.done")
            return
        writing = playing and playing.from_llm and (playing.continues or (output and output.active))
        if self._waiting() or (writing and (output is None or output.in_conversation)):
            raise Refused(
                "conversation_already_has_active_response",
                "a response is in progress; wait for response.done, or send response.cancel",
            )
        if playing and output and not output.active:
            self._make_way(playing)

    def expect(self, response: Response, request: Request) -> None:
        if not (request.in_conversation or response.done):  # at once, so that the client has an id to cancel it by
            request.announced = self._new_output(response, request)
        self._requests[response] = request
        request.never_began = response.done  # the session is ending
        self._close_unbegun()

    def cancel(self, response_id: object) -> None:
        output, playing = self.output, self._session.state.queue.current
        if response_id is not None and not (output and output.id == response_id):
            playing = None
        active = playing and ((output and output.active) or playing.continues or self.can_pause)
        if playing:
            self.interrupt()
        named = [each for each, it in self._requests.items() if it.announced and it.announced.id == response_id]
        for response in (unbegun := self._waiting() if response_id is None else named):
            response.interrupt()
        truncated, self._truncated = self._truncated, None
        if not (active or unbegun or truncated):
            raise Refused("response_cancel_not_active", "no response is in progress; there is nothing to cancel")

    def truncate(self, item: Item, seconds: float) -> None:
        """The client has stopped playing `item`, so nothing more of it can be heard."""
        if (output := self.output) and output.message is item:
            self._truncated = output if output.active else self._truncated
            if self._stop_at(output, seconds) and not output.response.stopped:
                self.interrupt()
        item.truncate(seconds)

    def interrupt(self) -> None:
        """At the client's wish."""
        self._client_stopped = True
        self._session.interrupt()
        self._client_stopped = False

    def on_sent(self) -> None:
        # One that has said nothing yet stays open, for whatever is said while its tools run.
        if (output := self.output) and (output.begun or not output.response.continues):
            self._close(output, output.response.parts[-1].turn.error)

    def on_event(self, event: AgentSpeech | AgentText | AgentWords) -> None:
        response, output = event.response, self.output
        request = self._requests.get(response)
        if isinstance(event, AgentSpeech) and event.state == "started":
            self._open(response)
        elif isinstance(event, AgentSpeech) and request and request.first_id is None:
            request.never_began = True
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
                    self._on_interrupted(output)
                case AgentSpeech(state="ended"):
                    self._close(output, response.turn.error)
                    self._finish(output, response.turn)
        if isinstance(event, AgentSpeech):
            if event.state == "ended" and request and not request.never_began:
                del self._requests[response]
            self._close_unbegun()

    @abstractmethod
    def on_speech(self) -> None:
        """The user has begun to speak."""

    @abstractmethod
    def _make_way(self, playing: Response) -> None:
        """The client wants another response, while this one, which is done, is still being played."""

    @abstractmethod
    def _stop_at(self, output: Output, seconds: float) -> bool:
        """The client plays no more than this. Returns whether that cuts it short."""

    @abstractmethod
    def _on_interrupted(self, output: Output) -> None: ...

    def _waiting(self) -> list[Response]:
        """Those for the conversation that have not begun."""
        return [each for each, it in self._requests.items() if it.in_conversation and it.first_id is None]

    def _close_unbegun(self) -> None:
        """A client stops playing when it hears of a new response, so it hears of none while another is played."""
        is_playing = self.output and not self.output.response.stopped
        for response, request in list(self._requests.items()):
            if request.never_began and (request.announced or not is_playing):
                del self._requests[response]
                output = request.announced or self._new_output(response, request)
                output.close("cancelled", [], reason=_reason(response))

    def _open(self, response: Response) -> None:
        output = self.output
        request = self._requests.setdefault(response, Request(self._client.current(self._session.state.setup)))
        if output and output.active and not request.announced:
            output.speak_for(response)
        else:
            if output:
                self._close(output, None)
                self._finish(output, output.response.parts[-1].turn)
            self.output = output = request.announced or self._new_output(response, request)
            self._truncated = request.announced = None
        audio_ms = None if response.audio_s is None else self._audio.client_ms(response.audio_s)
        kind = "answer" if response.from_llm else "text" if response.reported else "filler"
        output.tell("origin", audio_ms=audio_ms, kind=kind, continues=request.first_id)
        request.first_id = request.first_id or output.id

    def _new_output(self, response: Response, request: Request) -> Output:
        items = self._items if request.in_conversation else None
        metadata = None if request.first_id and request.in_conversation else request.metadata
        return Output(self._outbox, items, response, request.options, metadata, reports=self._client.reports)

    def _close(self, output: Output, error: str | None) -> None:
        response = output.response
        if error:
            message = WITHHELD if self._client.private else error
            output.close("failed", [], error={"type": "server_error", "code": "server_error", "message": message})
        elif response.cut_short:
            output.close("incomplete", [], reason="max_output_tokens")
        else:
            output.close("completed", response.calls)

    def _finish(self, output: Output, turn: Turn) -> None:
        output.message.played = True
        self._tell_turn(output, turn, final=True, heard=output.message.said)
        self.output = None

    def _tell_first_word(self, output: Output) -> None:
        response = output.response
        if response.reported and all(part.turn.ttfaw_ms is None for part in response.parts[:-1]):
            self._tell_turn(output, response.so_far(), final=False)

    def _tell_turn(self, output: Output, turn: Turn, **fields: object) -> None:
        if not output.response.reported:  # a holding phrase is not a first word
            turn = replace(turn, ttfaw_ms=None, waits={})
        if self._client.private:
            turn = replace(turn, error=turn.error and WITHHELD, usage={})
        output.tell("turn", turn=turn.summary(), **fields)


def _reason(response: Response) -> str:
    return "turn_detected" if response.by_user else "client_cancelled"
