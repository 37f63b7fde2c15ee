"""The description of an assistant, and the shortest ways to talk to it.

Importing this is quick: numpy, audio and the text tables load when an agent opens, and hearing when it talks.
"""

from __future__ import annotations

import copy
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import anyio

from firstword.agent.description import Choices, Description, Hooks, MaybeAwaited, split
from firstword.agent.runtime import Runtime, by_name, require_tool_support
from firstword.agent.session import History, Session, Transport
from firstword.agent.session.history import as_request, checked_messages
from firstword.agent.session.lifetime import current_session, open_session, run_session
from firstword.agent.settings import Settings, load_settings
from firstword.agent.tools import function_tool
from firstword.pipeline.contracts import LanguageModel, Message, Sink, Voice
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.hearing import Frame, Status
    from firstword.agent.hearing.transcribers import Transcriber

flags_may_follow: ContextVar[bool] = ContextVar("flags_may_follow", default=False)
"""Set while a user's module is imported, since flags may yet replace a backend that cannot be used."""


class Agent(anyio.AsyncContextManagerMixin):
    """What an assistant is. Making one loads nothing.

    `async with` loads and warms its backends, and opens one session on this computer's speaker.
    `llm`, `voice` and `transcriber` are objects, or strings as on the command line; `llm=False` makes an agent that can
    only `say`. A list of LLMs or of voices is a fallback chain.
    `config` is a TOML file or a preset, and any of its settings, such as `greeting`, can be given as a keyword.
    `tools` are typed functions that the LLM may call, and `context` gives text for the model to see in one turn.
    `on_text` gets each piece of a reply as it is written, `on_turn` each finished turn, and `on_session` each caller.
    `prompt_filter` and `reply_filter` change the text on its way to and from the LLM.
    `hand_overs` lists agents to load with this one, beyond those that its tools and hooks refer to.
    """

    _session: Session | None
    _system: str | None  # one that was assigned with the history
    _runtime: Runtime | None
    _shared: Runtime | None

    def __init__(
        self,
        llm: LanguageModel | str | Sequence[LanguageModel | str] | Literal[False] | None = None,
        voice: Voice | str | Sequence[Voice | str] | None = None,
        *,
        transcriber: Transcriber | str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        sink: Sink | None = None,
        config: str | os.PathLike[str] | None = None,
        on_text: Callable[[str], object] | None = None,
        on_turn: Callable[[Turn], object] | None = None,
        on_session: Callable[[Session], object] | None = None,
        context: Callable[[Session, str], MaybeAwaited[str | None]] | None = None,
        prompt_filter: Callable[[Session, str], MaybeAwaited[str]] | None = None,
        reply_filter: Callable[[Session, AsyncIterator[str]], AsyncIterable[str]] | None = None,
        hand_overs: Iterable[Agent] = (),
        name: str | None = None,
        **settings: Any,
    ) -> None:
        given = {"llm": llm, "voice": voice, "transcriber": transcriber, "sink": sink, **settings}
        (objects, named), functions = split(given), _listed("tools", tools)
        colleagues = _listed("hand_overs", hand_overs)
        if not all(isinstance(each, Agent) for each in colleagues):
            raise FirstwordError("hand_overs holds something that is not an Agent; list the agents themselves")
        self.name = name
        self.description = Description(
            agent=self,
            settings=load_settings(config, **named),
            objects=objects,
            choices=Choices.of(config, **given),
            tools=by_name([function_tool(function, Session) for function in functions]),
            functions=functions,
            hooks=Hooks(
                on_text=on_text,
                on_turn=on_turn,
                on_session=on_session,
                context=context,
                prompt_filter=prompt_filter,
                reply_filter=reply_filter,
            ),
            hand_overs=colleagues,
        )
        self._reset()
        if not flags_may_follow.get():
            self._runtime = Runtime(self.description)
            # One that names no LLM may get another agent's, after a hand-over.
            if functions and self._runtime.first.llm and (llm or "llm" in self.description.choices.settings):
                require_tool_support(self._runtime.first.llm)

    @property
    def settings(self) -> Settings:
        return self.description.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self.description = replace(self.description, settings=settings)

    @property
    def session(self) -> Session:
        """The one that `async with` opened or else, inside a tool or a hook, the caller's."""
        if session := self._open_session():
            return session
        raise FirstwordError("the agent is not open; use it inside `async with Agent(...) as agent`")

    @property
    def history(self) -> list[Message]:
        """A copy of the messages that the next prompt will follow. Replies hold only what was heard."""
        if session := self._open_session():
            return as_request(session.state.system(session.options), session.history)
        return as_request(self._system or self.settings.system, self._history)

    @history.setter
    def history(self, messages: Iterable[Message]) -> None:
        messages = checked_messages(copy.deepcopy(list(messages)), "the history")
        system = messages.pop(0)["content"] if messages and messages[0]["role"] == "system" else None
        if not (session := self._open_session()):
            self._history[:], self._system = messages, system if system != self.settings.system else None
        else:
            session.history[:] = messages
            if system and system != session.state.system(session.options):
                session.options = replace(session.options, system=system)

    async def reply(self, prompt: str) -> Turn:
        """Answer aloud, and return once the answer has been played. A failure is in the turn's `error`."""
        return await self.session.reply(prompt)

    async def talk(
        self,
        source: AsyncIterable[Frame] | str | os.PathLike[str] | None = None,
        *,
        on_status: Callable[[Status], None] | None = None,
    ) -> None:
        """Hold a spoken conversation with the microphone, a recording's path, or any source of frames.

        It returns when the source has ended and been answered, or the session hangs up. Turns go to `on_turn`, and
        `on_status` is called about thirty times a second.
        """
        from firstword.agent.transports.local import talk

        await talk(self.session, source, on_status, own_sink="sink" not in self.description.objects)

    async def say(self, text: str | AsyncIterable[str]) -> Turn:
        """Speak text, or a stream of it as it arrives, without the LLM. It stays out of the history."""
        return await self.session.say(text)

    def interrupt(self) -> None:
        """Fade out and cancel the current reply, if there is one."""
        if session := self._open_session():
            session.interrupt()

    def forget(self) -> None:
        """Start a new conversation."""
        self._history.clear()
        if session := self._open_session():
            session.on_loop(session.start_over)

    @asynccontextmanager
    async def loaded(self) -> AsyncIterator[Self]:
        """Keep the backends loaded and warm, for any number of calls to `run`."""
        async with self._new_runtime() as runtime:
            await runtime.warm()
            await runtime.load_hearing()
            self._shared = runtime
            try:
                yield self
            finally:
                self._shared = None

    async def run(self, transport: Transport) -> None:
        """Hold one session with the caller on `transport`. Outside `loaded`, it loads the backends for itself."""
        if self._shared:
            await run_session(self._shared, transport)
        else:
            async with self.overridden().loaded() as alone:
                await alone.run(transport)

    def overridden(self, config: str | os.PathLike[str] | None = None, **choices: Any) -> Self:
        """A copy in which these backends and settings replace its own, and those of all that it hands over to."""
        other = copy.copy(self)
        other.description = self.description.overridden(Choices.of(config, **choices))
        other._reset()
        return other

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        from firstword.agent.transports.local import open_sink

        async with AsyncExitStack() as stack:
            runtime = self._shared or await stack.enter_async_context(self._new_runtime())
            sink = await stack.enter_async_context(open_sink(self.settings, self.description.objects.get("sink")))
            if self.settings.warm:
                await runtime.warm()
            self._session = await stack.enter_async_context(open_session(runtime, sink, history=self._history))
            stack.callback(setattr, self, "_session", None)
            self._session.options = replace(self._session.options, system=self._system)
            yield self

    def _open_session(self) -> Session | None:
        caller = current_session()
        return self._session or (caller if caller and caller.state.involves(self) else None)

    def _reset(self) -> None:
        self._history = History()
        self._system = self._session = self._shared = self._runtime = None

    def _new_runtime(self) -> Runtime:
        """The one that checked the backends' names serves, so that a plug-in's class is called only once."""
        if self._runtime is None or self._runtime.description is not self.description:
            self._runtime = Runtime(self.description)
        return self._runtime


def _listed(name: str, given: Iterable[Any]) -> tuple[Any, ...]:
    if not isinstance(given, Iterable):
        raise FirstwordError(f"{name} is {type(given).__name__}; give a list, even of one")
    return tuple(given)
