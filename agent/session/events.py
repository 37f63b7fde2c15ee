"""What happens in a session. Protocols, the terminal, records and users' hooks all read these same events."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import anyio

from firstword.pipeline.contracts import ToolCall, WordTime
from firstword.pipeline.logs import get_logger, log_fault
from firstword.pipeline.streams import Signal
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.session.response import Response

logger = get_logger(__name__)

MOST_UNREAD = 2_000

SpeechState: TypeAlias = Literal["started", "paused", "resumed", "interrupted", "ended"]


@dataclass(frozen=True, slots=True)
class UserSpeech:
    """The user has begun to speak, or is done. A pause in mid-turn is neither."""

    speaking: bool
    audio_s: float
    """Where, in all the audio that the session has been given."""


@dataclass(frozen=True, slots=True)
class UserTranscript:
    """All that the user has said in this turn so far. The `final` one is the prompt, unless it has an `error`."""

    text: str
    final: bool
    error: str | None = None


@dataclass(frozen=True, slots=True)
class TakenBack:
    """The user was not done after all. Their last words and `response` have left the history."""

    response: Response


@dataclass(frozen=True, slots=True)
class KeyPressed:
    key: str


@dataclass(frozen=True, slots=True)
class Idle:
    """Nobody has spoken for the setting `idle_s`, this many times since the user last did."""

    count: int


@dataclass(frozen=True, slots=True)
class AgentSpeech:
    """A response has changed its state. One that makes way for a holding phrase is "started" again afterwards."""

    response: Response
    state: SpeechState


@dataclass(frozen=True, slots=True)
class AgentText:
    """The next piece of a response, as it is written."""

    response: Response
    text: str


@dataclass(frozen=True, slots=True)
class AgentWords:
    """When a response's next words will sound, for captions."""

    response: Response
    words: Sequence[WordTime]


@dataclass(frozen=True, slots=True)
class ToolRun:
    """A tool has been called or, once there is a `result`, has returned."""

    call: ToolCall
    result: str | None = None


@dataclass(frozen=True, slots=True)
class HandedOver:
    agent: Agent


@dataclass(frozen=True, slots=True)
class TurnEnded:
    turn: Turn
    answered: bool = True
    """False if it was a text that the agent was told to say."""


Event: TypeAlias = (
    UserSpeech
    | UserTranscript
    | TakenBack
    | KeyPressed
    | Idle
    | AgentSpeech
    | AgentText
    | AgentWords
    | ToolRun
    | HandedOver
    | TurnEnded
)


class Events:
    """Gives every observer every event in one order, also when an observer causes another."""

    def __init__(self) -> None:
        self.observers: list[Callable[[Event], None]] = []
        self._undelivered: deque[Event] = deque()

    def emit(self, event: Event) -> None:
        self._undelivered.append(event)
        if len(self._undelivered) > 1:
            return
        while self._undelivered:
            for observer in list(self.observers):
                try:
                    observer(self._undelivered[0])
                except Exception as error:
                    log_fault("An observer", error)
            self._undelivered.popleft()


class EventStream:
    """Events to read with `async for`. A slow reader holds nobody up: it loses the oldest."""

    def __init__(self) -> None:
        self._unread: deque[Event] = deque(maxlen=MOST_UNREAD)
        self._changed = Signal()
        self._closed = self._is_read = self._waiting = self._warned = False

    def put(self, event: Event) -> None:
        if len(self._unread) == MOST_UNREAD and self._is_read and not self._warned:
            self._warned = True
            logger.warning("A reader of session.events() is %d events behind, and loses the oldest", MOST_UNREAD)
        self._unread.append(event)
        self._changed.notify()

    def close(self) -> None:
        self._closed = True
        self._changed.notify()

    @property
    def caught_up(self) -> bool:
        """Whether its reader, if it has one, has dealt with every event."""
        return not self._is_read or (self._waiting and not self._unread)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        self._is_read = True
        await anyio.lowlevel.checkpoint_if_cancelled()
        while not self._unread:
            if self._closed:
                raise StopAsyncIteration
            self._waiting = True
            await self._changed.wait()
        self._waiting = False
        return self._unread.popleft()
