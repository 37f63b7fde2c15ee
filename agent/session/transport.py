"""What a way in must do. It translates between a caller and a session, and decides nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from firstword.pipeline.contracts import Message, Sink

if TYPE_CHECKING:
    from firstword.agent.session.session import Session


class Transport(Protocol):
    """One for each session. `firstword.agent.transports.conformance` checks one."""

    @property
    def sink(self) -> Sink:
        """Plays to the caller, and says what they have heard."""

    async def run(self, session: Session, /) -> None:
        """Call `session.begin()` once the caller can hear, then pass on what they do, and return when they have left.

        Audio goes to `session.hear`, keys to `session.press`, and typed text to `session.reply`.
        This is cancelled when the session hangs up: end the call in a `finally`, or after the session.
        """


@runtime_checkable
class Transfers(Protocol):
    """A transport that can pass its caller on to another line."""

    async def transfer(self, to: str, /) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a caller's side needs or has asked for. A transport sets `session.options` to say so."""

    barge_in: Literal["pause", "stop", "off"] = "pause"
    """What speech does to a reply. It is "stop" for a client that drops its audio when it hears of speech."""
    answers: bool = True
    """Whether the end of a spoken turn starts a reply."""
    idle_limit: bool = True
    """Whether the setting `idle_s` applies. It does not while a wake word is listened for."""
    end_of_turn_ms: float | None = None
    patience: float | None = None
    system: str | None = None
    """In place of the agent's prompt."""
    client_tools: tuple[dict[str, Any], ...] = ()
    """Declarations of tools that the caller's side runs. A call to one ends the reply, and is in `Response.calls`."""
    messages: tuple[Message, ...] | None = None
    """In place of the history, for one reply."""
    remember: bool = True
    """Whether a reply enters the history."""
    text_only: bool = False
    voice: str | None = None
    """A name in the setting `voices`, in place of the main voice."""
    speed: float = 1.0
    """Multiplies the agent's."""
    max_pieces: int | None = None
    """The most pieces of text to take from the LLM."""
