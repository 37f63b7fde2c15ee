"""What the parts of one session share, and the request that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from firstword.agent.llm.capabilities import ASSUMED_CONTEXT_TOKENS, stated_context
from firstword.agent.runtime import Runtime
from firstword.agent.session import history as histories
from firstword.agent.session.events import Events, TurnEnded
from firstword.agent.session.history import History
from firstword.agent.session.hooks import HookCalls
from firstword.agent.session.queue import ResponseQueue
from firstword.agent.session.tool_calls import ToolCalls
from firstword.agent.session.transport import Options
from firstword.pipeline.contracts import Message, Prepares, Sink
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import Signal
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.session.session import Session
    from firstword.pipeline.text.pace import Pace

logger = get_logger(__name__)

LONGEST_RESULT = 20_000  # bytes, however large the context
HISTORY_SHARE = 0.8  # of the context; the rest is for the next prompt, retrieved text and the reply
LEAST_ROOM = 200


class Request(NamedTuple):
    """All that an answer depends on. A speculative one stands only if this is the same when the turn ends."""

    agent: Agent
    options: Options
    messages: list[Message]


class State:
    def __init__(
        self, session: Session, runtime: Runtime, sink: Sink, history: History, tasks: TaskGroup, hook_tasks: TaskGroup
    ) -> None:
        self.session, self.runtime, self.sink, self.history, self.tasks = session, runtime, sink, history, tasks
        self.setup = runtime.first
        """The agent that has the caller now."""
        self.handed_from = runtime.first
        """The one that takes the caller back if that cannot be loaded."""
        self.options = Options()
        self.changed = Signal()
        """Notified whenever someone begins or stops speaking, or a tool returns."""
        self.events = Events()
        self.queue = ResponseQueue(self)
        self.tools = ToolCalls(self)
        self.hooks = HookCalls(self, hook_tasks)
        self.pending_prompts = 0
        """Messages in the history whose words are still being worked out."""
        self.rejected: list[Message] = []
        """The prompt that last failed. It is out of the history, unless a client asks again without a new one."""
        self._paces: dict[tuple[int, int], Pace] = {}
        self._preparing = anyio.CancelScope()

    def involves(self, agent: Agent) -> bool:
        return agent.description.agent in (self.setup.agent, self.runtime.first.agent)

    def system(self, options: Options) -> str:
        replaced = options.system is not None and self.setup is self.runtime.first
        return (options.system or "") if replaced else self.setup.settings.system

    def declarations(self, options: Options) -> list[dict[str, Any]]:
        return [*(tool.declaration for tool in self.setup.tools.values()), *options.client_tools]

    def request(
        self,
        options: Options,
        *,
        prompt: Sequence[Message] = (),
        rounds: Sequence[Message] = (),
        without: Sequence[Message] = (),
    ) -> Request:
        """The history, then a `prompt` that is not in it, then the `rounds` of tool calls that answer it so far."""
        self.trim(last_is_open=not prompt)
        earlier: Sequence[Message] = self.history if options.messages is None else options.messages
        earlier = (
            [message for message in earlier if histories.place_of(without, message) is None] if without else earlier
        )
        messages = histories.as_request(self.system(options), [*earlier, *prompt, *rounds])
        return Request(self.setup.agent, options, messages)

    def trim(self, *, last_is_open: bool = False) -> None:
        chosen = self.setup.settings.history_tokens
        histories.trim(self.history, self._room() if chosen is None else chosen, last_is_open=last_is_open)

    @property
    def fixed_wait_s(self) -> float:
        """The silence that ends every turn, or 0 if each is judged."""
        return (self.options.end_of_turn_ms or self.runtime.settings.end_of_turn_ms or 0) / 1000

    @property
    def longest_result(self) -> int:
        """In bytes, for the reply that called the tool."""
        return min(LONGEST_RESULT, histories.result_bytes(max(self._room(), self.setup.settings.history_tokens or 0)))

    @property
    def pace(self) -> Pace:
        from firstword.pipeline.text.pace import Pace

        if (key := (id(self.setup.llm), id(self.setup.voice))) not in self._paces:
            self._paces[key] = Pace(shared_cores=self.setup.embedded_llm)
        return self._paces[key]

    def stock_phrase(self, name: str) -> str:
        from firstword.pipeline.text.stock import stock_phrase

        return stock_phrase(name, self.setup.language if self.setup.loaded else self.setup.settings.language or "en")

    def report(self, turn: Turn, *, answered: bool = True) -> anyio.Event:
        """A turn is over. The event is set once the `on_turn` hook is done with it."""
        logger.info("Session %s: a turn ended, ttfaw_ms=%s, error=%s", self.session.id, turn.ttfaw_ms, turn.error)
        self.runtime.record(turn)
        self.events.emit(TurnEnded(turn, answered))
        return self.hooks.on_turn(turn)

    def prepare(self, draft: str = "") -> None:
        """Let the LLM read the conversation so far, or open its connection, while it is not needed."""
        self.stop_preparing()
        if self.setup.loaded and isinstance(self.setup.llm, Prepares) and not self.queue.closed:
            self._preparing = anyio.CancelScope()
            self.tasks.start_soon(self._prepare, draft, self._preparing)

    def stop_preparing(self) -> None:
        self._preparing.cancel()

    async def _prepare(self, draft: str, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.lowlevel.checkpoint()
            try:
                if not self.queue.active:
                    said = [*self.history, {"role": "user", "content": draft}]
                    messages = histories.as_request(self.system(self.options), said)
                    await self.setup.prepare(messages, self.declarations(self.options))
            except Exception as error:  # if it matters, the next reply meets it too, and reports it
                logger.debug("The LLM could not prepare: %s", error)

    def _room(self) -> int:
        """The tokens that history may take."""
        context = stated_context(self.setup.llm) if self.setup.llm and self.setup.loaded else None
        fixed = histories.tokens(
            [{"content": self.system(self.options), "tool_calls": self.declarations(self.options)}]
        )
        return max(LEAST_ROOM, int(HISTORY_SHARE * (context or ASSUMED_CONTEXT_TOKENS) - fixed))
