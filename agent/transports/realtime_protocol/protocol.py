"""Carries out one client's events, and tells it of the session's."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup

from firstword.agent import session as sessions
from firstword.agent.session import Session
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol import requests
from firstword.agent.transports.realtime_protocol.asking import ask
from firstword.agent.transports.realtime_protocol.audio_input import AudioInput
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.items import Item, Items
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.realtime_protocol.requests import Options, checked, from_base64
from firstword.agent.transports.realtime_protocol.responses import Responses
from firstword.agent.transports.refusals import Refused

ClientEvent = dict[str, Any]
Handler = Callable[[ClientEvent], None]
WITH_AUDIO = ("input_audio_buffer.append", "conversation.item.create")
PING = "firstword.ping"
HEAVY_S, REST = 0.02, 3  # after an event that held the loop this long, a session rests for so many times as long
SET_UP_S = 0.25  # how long a greeting waits for the client to choose its audio format


class RealtimeProtocol(ABC):
    """`messages` are the client's, with None for one that is not text. Ours go to `outbox`.

    A transport adds the way in which audio travels.
    """

    set_up_s = math.inf
    """The session says nothing before `begin`, however long a page waits for its first click."""

    def __init__(self, messages: AsyncIterable[str | None], outbox: Outbox, client: Client) -> None:
        self.hung_up = False
        """Whether it was the agent that ended the session."""
        self.expired: str | None = None
        """Why it ended, if that was for lack of use."""
        self._messages, self._outbox, self._client = messages, outbox, client
        self._running = self._begun = False
        self._active_at = anyio.current_time()

    async def run(self, session: Session, /) -> None:
        async with anyio.create_task_group() as tasks:
            self._session = session
            self._items = Items(self._outbox, session.history, private=self._client.private)
            self._audio, self._responses, own_handlers = self._connect_audio(tasks)
            self._handlers = self._shared_handlers() | own_handlers
            self._configure(self._client.current(session.state.setup))
            self._running = True
            try:
                with session.observing(self._observe):
                    self._announce("created")
                    tasks.start_soon(self._begin_soon)
                    tasks.start_soon(self._expire, tasks.cancel_scope)
                    await self._read()
            finally:
                self._running = False
                self._audio.clear()  # megabytes, which should not wait for the garbage collector
                if session.ended:
                    self.tell_of_hang_up()
            tasks.cancel_scope.cancel()

    def tell_of_hang_up(self) -> None:
        """So that a page does not take it for a lost connection, and call again."""
        self.hung_up = True
        self._tell("hang_up")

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
            if kind not in ("session.update", PING):
                self._begin()
            self._handlers[kind](event)
            if not self._client.waits and kind != PING:
                self._begin()
        except Refused as refused:
            event_id = event.get("event_id")
            self._outbox.error(refused, event_id[:512] if isinstance(event_id, str) else None)
        if event.get("type") != PING:
            self._active_at = anyio.current_time()

    @abstractmethod
    def _connect_audio(self, tasks: TaskGroup) -> tuple[AudioInput, Responses, dict[str, Handler]]:
        """The way in, the way out, and the events that only this transport takes."""

    def _shared_handlers(self) -> dict[str, Handler]:
        audio, items = self._audio, self._items
        handlers: dict[str, Handler] = {
            "session.update": self._update,
            "input_audio_buffer.commit": lambda _: audio.commit(),
            "input_audio_buffer.clear": self._clear,
            "conversation.item.create": self._create,
            "conversation.item.truncate": self._truncate,
            "conversation.item.delete": lambda event: items.delete(items.find(event.get("item_id"), "delete")),
            "conversation.item.retrieve": self._retrieve,
            "response.create": lambda event: ask(
                event.get("response"), self._session, self._client, items, self._responses
            ),
            "response.cancel": lambda event: self._responses.cancel(event.get("response_id")),
        }
        if self._client.reports:
            handlers |= {"firstword.begin": lambda _: None, PING: lambda _: self._tell("pong")}
        return handlers

    async def _read(self) -> None:
        async for text in self._messages:
            began = anyio.current_time()
            self.handle(text)
            took = anyio.current_time() - began
            del text  # it may be megabytes
            await self._outbox.room(limits.UNSENT_BYTES)
            await anyio.sleep(REST * took if took > HEAVY_S else 0)  # a flood must leave turns for other sessions

    async def _expire(self, scope: anyio.CancelScope) -> None:
        while (idle_at := self._active_at + limits.IDLE_S) > anyio.current_time():
            await anyio.sleep_until(idle_at)
            if self._session.state.queue.active:
                self._active_at = anyio.current_time()
        self.expired = f"the session was idle for {limits.IDLE_S:g} s; connect again"
        self._outbox.error(Refused("session_expired", self.expired))
        scope.cancel()

    async def _begin_soon(self) -> None:
        setup = self._session.state.setup
        if not self._client.waits:
            await anyio.sleep(SET_UP_S)
            self._begin()
        elif setup.settings.greeting or setup.hooks.on_session:
            self._tell("waiting")

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._session.begin()

    def _observe(self, event: sessions.Event) -> None:
        match event:
            case sessions.AgentSpeech() | sessions.AgentText() | sessions.AgentWords():
                self._responses.on_event(event)
            case sessions.UserSpeech():
                self._active_at = anyio.current_time()
                self._audio.on_speech(event)
                if event.speaking:
                    self._responses.on_speech()
            case sessions.UserTranscript():
                self._audio.on_transcript(event)
            case sessions.TakenBack():
                for item in [self._audio.spoken, *self._items.of(event.response)]:
                    if item:
                        self._items.take_back(item)
            case sessions.ToolRun():  # which tool it is stays the agent's own business
                self._tell("tools", running=len(self._session.state.tools.running))
            case sessions.HandedOver():
                self._tell("hand_over", name=event.agent.name)

    def _tell(self, kind: str, **fields: Any) -> None:
        if self._client.reports:
            self._outbox.send(f"firstword.{kind}", **fields)

    def _announce(self, state: str) -> None:
        shown = self._client.current(self._session.state.setup).shown(self._session.id)
        self._outbox.send(f"session.{state}", session=shown)

    def _configure(self, options: Options) -> None:
        self._client.options = options
        self._session.options = self._client.for_session(options, can_pause=self._responses.can_pause)
        self._audio.configure(options.audio.input)

    def _update(self, event: ClientEvent) -> None:
        self._configure(self._client.updated(self._session.state.setup, event.get("session"), "session"))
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
            self._audio.check_room(self._audio.client_format.seconds(len(audio)))
        self._items.add(item, creation.previous_item_id)
        self._items.enter(item, at_end=not creation.previous_item_id)
        self._items.announce("done", item)
        if audio:
            self._audio.transcribe(item, audio, self._audio.client_format)
        elif item.role == "user" and item.message:
            self._session.add_prompt(item.message)

    def _truncate(self, event: ClientEvent) -> None:
        """One past the end of the audio is no error, since a client that guesses its position hangs up at errors."""
        cut = checked(requests.Truncation, event)
        item = self._items.find(cut.item_id, "truncate")
        if item.role != "assistant" or not item.spoken:
            raise Refused("unsupported_content_type", "only a spoken reply can be truncated; delete this", "item_id")
        self._responses.truncate(item, cut.audio_end_ms / 1000)
        self._items.announce_truncation(item, cut.audio_end_ms / 1000)

    def _retrieve(self, event: ClientEvent) -> None:
        item = self._items.find(event.get("item_id"), "retrieve")
        self._outbox.send("conversation.item.retrieved", item=item.shown())
