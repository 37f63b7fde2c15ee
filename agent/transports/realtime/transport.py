"""Carries out one client's events, and tells it of the session's."""

from collections.abc import AsyncIterable, Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup

from firstword.agent import session as sessions
from firstword.agent.backends import members
from firstword.agent.llm.capabilities import takes_tools
from firstword.agent.session import Session
from firstword.agent.transports import limits
from firstword.agent.transports.names import check_model, check_voice
from firstword.agent.transports.realtime import requests
from firstword.agent.transports.realtime.audio_input import AudioInput
from firstword.agent.transports.realtime.items import Item, Items
from firstword.agent.transports.realtime.outbox import Outbox
from firstword.agent.transports.realtime.requests import Options, TurnDetection, checked, from_base64
from firstword.agent.transports.realtime.responses import Responses
from firstword.agent.transports.realtime.sink import RealtimeSink
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)

ClientEvent = dict[str, Any]
WITH_AUDIO = ("input_audio_buffer.append", "conversation.item.create")
THE_AGENTS_OWN = ("instructions", "tools", "tool_choice", "prompt")
PATIENCE = {"low": 0.85, "medium": 0.5, "high": 0.15}
HEAVY_S, REST = 0.02, 3  # after an event that held the loop this long, a session rests for so many times as long
SET_UP_S = 0.25  # how long a greeting waits for the client to choose its audio format


class RealtimeTransport:
    """`messages` are the client's, with None for one that is not text. Ours go to `outbox`.

    With `private`, the agent's prompt and tools can be neither read nor replaced.
    `reports` says that the client speaks our extension, and so can pause a reply and go on with it.
    """

    def __init__(
        self,
        messages: AsyncIterable[str | None],
        outbox: Outbox,
        *,
        model: str | None = None,
        reports: bool = False,
        private: bool = False,
    ) -> None:
        self.sink = RealtimeSink(outbox, self._on_sent, reports=reports)
        self._messages, self._outbox, self._model = messages, outbox, model
        self._reports, self._private = reports, private
        self._warned = self._begun = False

    async def run(self, session: Session, /) -> None:
        async with anyio.create_task_group() as tasks:
            self._set_up(session, tasks)
            try:
                with session.observing(self._observe):
                    self._announce("created")
                    tasks.start_soon(self._begin_soon)
                    await self._read()
            finally:
                self.sink.disconnect()
                self._audio.clear()  # megabytes, which should not wait for the garbage collector
            tasks.cancel_scope.cancel()

    def handle(self, text: str | None) -> None:
        event: ClientEvent = {}
        try:
            if text is None:
                raise Refused("invalid_json", "the message is binary; send JSON as text")
            event = requests.parsed(text)
            kind = event.get("type")
            if not isinstance(kind, str) or kind not in self._handlers:
                raise Refused(
                    "invalid_event", f"unsupported event type; send one of {', '.join(self._handlers)}", "type"
                )
            if len(text) > limits.EVENT_CHARACTERS and kind not in WITH_AUDIO:
                raise Refused("event_too_large", f"the event is over {limits.EVENT_CHARACTERS:,} characters; send less")
            if kind != "session.update":
                self._begin()
            self._handlers[kind](event)
            self._begin()
        except Refused as refused:
            event_id = event.get("event_id")
            self._outbox.error(refused, event_id[:512] if isinstance(event_id, str) else None)

    def _set_up(self, session: Session, tasks: TaskGroup) -> None:
        self._session = session
        self._items = Items(self._outbox, session.history, private=self._private)
        self._audio = audio = AudioInput(session, self._outbox, self._items, tasks, reports=self._reports)
        self._responses = Responses(session, self._outbox, self._items, self.sink, audio, private=self._private)
        instructions = "" if self._private else session.state.setup.settings.system
        self._configure(Options.model_construct(model=self._model or Options().model, instructions=instructions))
        self._handlers: dict[str, Callable[[ClientEvent], None]] = {
            "session.update": self._update,
            "input_audio_buffer.append": lambda event: audio.append(from_base64(event.get("audio"))),
            "input_audio_buffer.commit": lambda _: audio.commit(),
            "input_audio_buffer.clear": self._clear,
            "conversation.item.create": self._create,
            "conversation.item.truncate": self._truncate,
            "conversation.item.delete": lambda event: self._items.delete(
                self._items.find(event.get("item_id"), "delete")
            ),
            "conversation.item.retrieve": self._retrieve,
            "response.create": self._respond,
            "response.cancel": lambda event: self._responses.cancel(event.get("response_id")),
        }
        if self._reports:
            self._handlers["firstword.playback"] = lambda event: self._responses.report(
                checked(requests.Playback, event)
            )

    async def _read(self) -> None:
        async for text in self._messages:
            began = anyio.current_time()
            self.handle(text)
            took = anyio.current_time() - began
            del text  # it may be megabytes
            await self._outbox.room(limits.UNSENT_BYTES)
            await anyio.sleep(REST * took if took > HEAVY_S else 0)  # a flood must leave turns for other sessions

    async def _begin_soon(self) -> None:
        await anyio.sleep(SET_UP_S)
        self._begin()

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._session.begin()

    def _on_sent(self) -> None:
        self._responses.on_sent()

    def _observe(self, event: sessions.Event) -> None:
        match event:
            case sessions.AgentSpeech() | sessions.AgentText() | sessions.AgentWords():
                self._responses.on_event(event)
            case sessions.UserSpeech():
                self._audio.on_speech(event)
                if event.speaking:
                    self._responses.on_speech()
            case sessions.UserTranscript():
                self._audio.on_transcript(event)
            case sessions.TakenBack():
                for item in [self._audio.spoken, *self._items.of(event.response)]:
                    if item:
                        self._items.delete(item)
            case sessions.ToolRun() if self._reports:  # which tool it is stays the agent's own business
                self._outbox.send("firstword.tools", running=len(self._session.state.tools.running))
            case sessions.HandedOver() if self._reports:
                self._outbox.send("firstword.hand_over", name=event.agent.name)

    def _announce(self, state: str) -> None:
        shown = self._responses.options.model_dump(exclude_none=True)
        for name in ("turn_detection", "transcription"):
            shown["audio"]["input"].setdefault(name, None)
        self._outbox.send(f"session.{state}", session={"id": self._session.id, "object": "realtime.session", **shown})

    def _configure(self, options: Options) -> None:
        self._responses.options, self._session.options = options, self._as_session(options)
        self._audio.configure(options.audio.input)

    def _as_session(self, options: Options) -> sessions.Options:
        detection = options.audio.input.turn_detection or TurnDetection()
        offered = options.tools if options.tool_choice == "auto" else []
        return sessions.Options(
            # A stock client throws its audio away as soon as it hears of speech.
            barge_in=("pause" if self._reports else "stop") if detection.interrupt_response else "off",
            answers=detection.create_response,
            end_of_turn_ms=None if detection.silence_duration_ms is None else max(1, detection.silence_duration_ms),
            patience=PATIENCE.get(detection.eagerness or "auto"),
            system=None if self._private else options.instructions,
            client_tools=tuple({"type": "function", "function": tool.model_dump(exclude={"type"})} for tool in offered),
            text_only=options.output_modalities == ["text"],
            voice=options.audio.output.voice,
            speed=options.audio.output.speed,
            max_pieces=None if options.max_output_tokens == "inf" else options.max_output_tokens,
        )

    def _updated(self, changes: object, param: str) -> Options:
        if self._private and isinstance(changes, dict):
            changes = {name: value for name, value in changes.items() if name not in THE_AGENTS_OWN}
        options, setup = self._responses.options.updated(changes, param), self._session.state.setup
        check_model(options.model, setup.settings)
        check_voice(options.audio.output.voice, setup.settings)
        if options.audio.input.transcription:
            check_model(options.audio.input.transcription.model, setup.settings)
        if options.tools and not (setup.llm and any(map(takes_tools, members(setup.llm)))):
            # Not an `error`, at which some clients hang up: an LLM is free to call no tool.
            options.tools = []
            if not self._warned:
                logger.warning("A client's tools are ignored, since this LLM cannot call any; serve another --llm")
            self._warned = True
        try:
            setup.voice_at(options.audio.output.speed, options.audio.output.voice)
        except FirstwordError as error:
            raise Refused("invalid_value", str(error), "speed") from None
        return options

    def _update(self, event: ClientEvent) -> None:
        self._configure(self._updated(event.get("session"), "session"))
        self._announce("updated")

    def _clear(self, _: ClientEvent) -> None:
        self._audio.clear()
        self._outbox.send("input_audio_buffer.cleared")

    def _create(self, event: ClientEvent) -> None:
        creation = checked(requests.Creation, event)
        item = Item.given(creation.item)
        parts = (creation.item.content or []) if item.role == "user" else []
        if audio := b"".join(from_base64(part.audio) for part in parts if part.audio and not part.transcript):
            item.spoken = True
            self._audio.check_room(len(audio))
        self._items.add(item, creation.previous_item_id)
        self._items.enter(item, at_end=not creation.previous_item_id)
        self._items.announce("done", item)
        if audio:
            self._audio.transcribe(item, audio)
        elif item.role == "user" and item.message:
            self._session.add_prompt(item.message)

    def _truncate(self, event: ClientEvent) -> None:
        """One past the end of the audio is no error, since a client that guesses its position hangs up at errors."""
        cut = checked(requests.Truncation, event)
        item = self._items.find(cut.item_id, "truncate")
        if item.role != "assistant" or not item.spoken:
            raise Refused("unsupported_content_type", "only a spoken reply can be truncated; delete this", "item_id")
        self._responses.truncate(item, cut.audio_end_ms / 1000)
        end_ms = round(cut.audio_end_ms)
        self._outbox.send("conversation.item.truncated", item_id=item.id, content_index=0, audio_end_ms=end_ms)

    def _retrieve(self, event: ClientEvent) -> None:
        item = self._items.find(event.get("item_id"), "retrieve")
        self._outbox.send("conversation.item.retrieved", item=item.shown())

    def _respond(self, event: ClientEvent) -> None:
        changes, options, metadata = event.get("response"), self._responses.options, None
        if changes is not None:
            metadata = checked(requests.ResponseExtras, changes, "response").metadata
            options = self._updated(changes, "response")
        if self._session.state.setup.llm is None:
            raise Refused("invalid_value", "this server's agent has no LLM; it can only be listened to")
        self._responses.create(options, self._as_session(options), metadata)
