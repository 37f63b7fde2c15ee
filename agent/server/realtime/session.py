"""Carries out one client's events."""

from collections.abc import Callable
from typing import Any

from anyio.abc import TaskGroup

from firstword.agent.backends import members
from firstword.agent.server import limits
from firstword.agent.server.engine import Engine
from firstword.agent.server.names import check_model, check_voice
from firstword.agent.server.realtime import requests
from firstword.agent.server.realtime.ears import Ears
from firstword.agent.server.realtime.floor import Floor
from firstword.agent.server.realtime.items import Item, Items
from firstword.agent.server.realtime.outbox import Outbox, new_id
from firstword.agent.server.realtime.requests import Options, checked, from_base64
from firstword.agent.server.refusals import Refused
from firstword.agent.tools import takes_tools
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)

Event = dict[str, Any]
WITH_AUDIO = ("input_audio_buffer.append", "conversation.item.create")


class Session:
    def __init__(self, engine: Engine, outbox: Outbox, tasks: TaskGroup, *, model: str | None, reports: bool) -> None:
        self._id = new_id("sess")
        self._engine, self._outbox = engine, outbox
        self._items = Items(outbox)
        self._warned = False
        options = Options.model_construct(model=model or Options().model, instructions=engine.settings.system)
        self.floor = Floor(engine, outbox, self._items, options, tasks, reports)
        self._ears = Ears(engine, outbox, self._items, self.floor, tasks)
        self._handlers: dict[str, Callable[[Event], None]] = {
            "session.update": self._update,
            "input_audio_buffer.append": lambda event: self._ears.append(from_base64(event.get("audio"))),
            "input_audio_buffer.commit": lambda _: self._ears.commit(),
            "input_audio_buffer.clear": self._clear,
            "conversation.item.create": self._create,
            "conversation.item.truncate": self._truncate,
            "conversation.item.delete": self._delete,
            "conversation.item.retrieve": self._retrieve,
            "response.create": self._respond,
            "response.cancel": lambda event: self.floor.cancel(event.get("response_id")),
        }
        if reports:
            self._handlers["firstword.playback"] = self._playback
        self._announce("created")

    def handle(self, text: str) -> None:
        event: Event = {}
        try:
            event = requests.parsed(text)
            kind = event.get("type")
            if not isinstance(kind, str) or kind not in self._handlers:
                raise Refused(
                    "invalid_event", f"unsupported event type; send one of {', '.join(self._handlers)}", "type"
                )
            if len(text) > limits.EVENT_CHARACTERS and kind not in WITH_AUDIO:
                raise Refused("event_too_large", f"the event is over {limits.EVENT_CHARACTERS:,} characters; send less")
            self._handlers[kind](event)
        except Refused as refused:
            event_id = event.get("event_id")
            self._outbox.error(refused, event_id[:512] if isinstance(event_id, str) else None)

    def close(self) -> None:
        self._ears.clear()  # megabytes, which should not wait for the garbage collector

    def _announce(self, state: str) -> None:
        options = self.floor.options
        shown = options.model_dump(exclude_none=True)
        for name in ("turn_detection", "transcription"):
            shown["audio"]["input"].setdefault(name, None)
        self._outbox.send(f"session.{state}", session={"id": self._id, "object": "realtime.session", **shown})
        self.floor.prepare()

    def _options(self, changes: object, param: str) -> Options:
        options, engine = self.floor.options.updated(changes, param), self._engine
        check_model(options.model, engine.settings)
        check_voice(options.audio.output.voice, engine.settings)
        if options.audio.input.transcription:
            check_model(options.audio.input.transcription.model, engine.settings)
        if options.tools and not any(map(takes_tools, members(engine.llm))):
            # Not an `error`, at which some clients hang up: an LLM is free to call no tool.
            options.tools = []
            if not self._warned:
                logger.warning("A client's tools are ignored, since this LLM cannot call any; serve another --llm")
            self._warned = True
        engine.voice_at(options.audio.output.speed)  # it may refuse
        return options

    def _update(self, event: Event) -> None:
        self.floor.options = self._options(event.get("session"), "session")
        self.floor.drop_guess()
        self._ears.configure(self.floor.options.audio.input)
        self._announce("updated")

    def _clear(self, _: Event) -> None:
        self._ears.clear()
        self._outbox.send("input_audio_buffer.cleared")

    def _create(self, event: Event) -> None:
        creation = checked(requests.Creation, event)
        item = Item.given(creation.item)
        parts = (creation.item.content or []) if item.role == "user" else []
        if audio := b"".join(from_base64(part.audio) for part in parts if part.audio and not part.transcript):
            item.spoken = True
            self._ears.check_room(len(audio))
        self._items.add(item, creation.previous_item_id)
        self._items.announce("done", item)
        self.floor.drop_guess()
        if audio:
            self._ears.transcribe(item, audio)

    def _truncate(self, event: Event) -> None:
        """One past the end of the audio is no error, since a client that guesses its position hangs up at errors."""
        cut = checked(requests.Truncation, event)
        item = self._items.find(cut.item_id, "truncate")
        if item.role != "assistant" or not item.spoken:
            raise Refused("unsupported_content_type", "only a spoken reply can be truncated; delete this", "item_id")
        item.truncated_at = cut.audio_end_ms / 1000
        self.floor.truncate(item, item.truncated_at)
        if item.heard_by and item.said != item.text:
            self.floor.drop_guess()
        end_ms = round(cut.audio_end_ms)
        self._outbox.send("conversation.item.truncated", item_id=item.id, content_index=0, audio_end_ms=end_ms)

    def _delete(self, event: Event) -> None:
        self._items.delete(event.get("item_id"))
        self.floor.drop_guess()

    def _retrieve(self, event: Event) -> None:
        item = self._items.find(event.get("item_id"), "retrieve")
        self._outbox.send("conversation.item.retrieved", item=item.shown())

    def _respond(self, event: Event) -> None:
        changes = event.get("response")
        if changes is None:
            self.floor.respond(self.floor.options)
        else:
            extras = checked(requests.ResponseExtras, changes, "response")
            self.floor.respond(self._options(changes, "response"), extras.metadata)

    def _playback(self, event: Event) -> None:
        playback = checked(requests.Playback, event)
        for response in self.floor.unfinished:  # a report on any other is only late
            if response.output.id == playback.response_id:
                response.report(playback)
