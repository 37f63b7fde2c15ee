"""What applications and transports call."""

from __future__ import annotations

import secrets
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from anyio import from_thread
from anyio.abc import TaskGroup

from firstword.agent.runtime import Runtime
from firstword.agent.session import timers
from firstword.agent.session.answer import Answer
from firstword.agent.session.events import Event, HandedOver, KeyPressed
from firstword.agent.session.fixed_text import Text
from firstword.agent.session.history import History
from firstword.agent.session.response import Response
from firstword.agent.session.state import State
from firstword.agent.session.transport import Options, Transfers, Transport
from firstword.pipeline.contracts import Message, Samples, Sink
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import until_one_returns
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.hearing import Frame
    from firstword.agent.session.listener import Listener

logger = get_logger(__name__)

T = TypeVar("T")


class Session:
    """One conversation with one caller. A tool that is a plain `def` may call its methods from its own thread."""

    def __init__(
        self,
        runtime: Runtime,
        sink: Sink,
        history: History,
        tasks: TaskGroup,
        hook_tasks: TaskGroup,
        transport: Transport | None,
    ) -> None:
        self.id = f"sess_{secrets.token_hex(10)}"
        self.data: dict[str, Any] = {}
        """For the application's own data about the caller."""
        self.caller: str | None = getattr(transport, "caller", None)
        """The caller's telephone number, if the transport knows it."""
        self.call_id: str | None = getattr(transport, "call_id", None)
        """The carrier's name for the call, if the transport knows it."""
        self.ending = False
        """Whether it has been told to hang up."""
        self.ended = False
        self.listener: Listener | None = None
        self.on_frame: Callable[[Frame], None] | None = None
        self.sink = sink
        self._transport = transport
        self._thread, self._loop = threading.get_ident(), anyio.lowlevel.current_token()
        self._greeted = False
        self._timers: anyio.CancelScope | None = None
        self._handed_to: list[Agent] = []
        self._handed_after: Message | None = None
        self._filling = anyio.Lock(fast_acquire=True)
        self.state = State(self, runtime, sink, history, tasks, hook_tasks)

    # For applications.

    @property
    def agent(self) -> Agent:
        """The one that has the caller now."""
        return self.state.setup.agent

    @property
    def history(self) -> History:
        return self.state.history

    @history.setter
    def history(self, messages: list[Message]) -> None:
        self.state.history[:] = messages

    def say(self, text: str | AsyncIterable[str], *, remember: bool = False, interruptible: bool = True) -> Response:
        """Speak text, or a stream of it, once everyone is silent. With `remember` it enters the history."""

        def add() -> Response:
            response = Text(self.state, text, remember=remember)
            response.interruptible = response.waits_for_user = interruptible
            return self._add(response)

        return self.on_loop(add)

    def reply(self, prompt: str | None = None, *, options: Options | None = None) -> Response:
        """Have the LLM answer `prompt`, or else the history as it stands."""
        if self.state.setup.llm is None:
            raise FirstwordError("this agent was made with llm=False; give it an LLM, or use say()")
        return self.on_loop(lambda: self._add(Answer(self.state, options or self.options, typed=prompt)))

    def interrupt(self) -> None:
        """Fade out and cancel what the agent is saying, if anything."""
        self.on_loop(self._interrupt)

    def events(self) -> AsyncIterator[Event]:
        """The events from now on, until the session ends."""
        return self.on_loop(self.state.hooks.new_stream)

    def hand_over(self, agent: Agent) -> None:
        """From the next request on, the other agent's prompt, tools, LLM and voice apply. The history carries over."""
        self.on_loop(self._hand_over, agent)

    def hang_up(self) -> None:
        """Stop listening, and end the session once what the agent is saying has been heard."""
        self.on_loop(self._end, None)

    def transfer(self, to: str) -> None:
        """As `hang_up`, but the caller is put through to another number."""
        if not isinstance(self._transport, Transfers):
            raise FirstwordError("this caller cannot be transferred; only a telephone line can be")
        self.on_loop(self._end, partial(self._transport.transfer, to))

    # For transports.

    @property
    def options(self) -> Options:
        return self.state.options

    @options.setter
    def options(self, options: Options) -> None:
        before, self.state.options = self.state.options, options
        if (before.system, before.client_tools) != (options.system, options.client_tools):
            self.state.prepare()

    def begin(self) -> None:
        """The caller can hear now. The greeting is spoken, and the limits on silence and on length start to count."""
        if not self._greeted and (greeting := self.state.setup.settings.greeting):
            response = self.state.queue.add(Text(self.state, greeting, remember=True), first=True)
            response.is_greeting = True
            if not self.state.queue.active:
                response.place()  # ahead of a prompt that a client sends in the same instant
        self._greeted = self.state.queue.caller_can_hear = True
        self.state.changed.notify()
        self._start_timers()
        self.state.prepare()

    async def hear(self, frame: Frame, *, live: bool = True) -> None:
        """Take the caller's next audio. If it comes faster than speech it is not `live`, and this may wait."""
        if self.listener is None:
            from firstword.agent.session.listener import Listener

            await self.state.runtime.load_hearing()
            self.listener = Listener(self.state, shared=self._transport is not None)
            self.state.tasks.start_soon(self.listener.fill_gaps)
        if not self.ending:
            await self.listener.hear(frame, live=live)
        if self.listener.turn:  # after `start_over`, the next caller has come
            self._start_timers()
        if self.on_frame:
            self.on_frame(frame)

    def press(self, key: str) -> None:
        """The caller has pressed a key of their telephone."""
        self._handed_to = []  # a menu may lead back to where it began
        self.state.events.emit(KeyPressed(key))
        self.state.changed.notify()

    @contextmanager
    def observing(self, observer: Callable[[Event], None]) -> Iterator[None]:
        """Call `observer` with each event as it happens, before any audio that follows it. It must not block."""
        self.state.events.observers.append(observer)
        try:
            yield
        finally:
            self.state.events.observers.remove(observer)

    # For firstword's own transports and commands.

    def forget_speech(self) -> None:
        if self.listener:
            self.listener.reset()

    def add_prompt(
        self,
        message: Message,
        audio: Callable[[], Awaitable[Samples]] | None = None,
        on_words: Callable[[str, str | None], None] = lambda words, error: None,
    ) -> None:
        """Transcribe and filter a user's message that a client has put into the history. Replies wait for that."""
        if audio or self.state.setup.hooks.prompt_filter:
            text, message["content"] = message["content"], ""
            self.state.pending_prompts += 1
            self.state.tasks.start_soon(self._fill_prompt, message, text, audio, on_words)

    def start_over(self) -> None:
        """As for a new caller. A reply that is still being spoken leaves nothing in the history."""
        state = self.state
        for response in state.queue.active:
            response.forget()
        state.history.clear()
        state.tools.forget()
        self.forget_speech()
        if self._timers:
            self._timers.cancel()
        state.setup, state.rejected, self._timers, self._handed_to = state.runtime.first, [], None, []
        self._greeted = self.ending = self.ended = state.queue.closed = False

    async def settled(self) -> None:
        """Wait until nothing more is to be said, and no tool is at work in the background."""
        state = self.state
        while not self.ended and (self.ending or state.queue.busy or state.tools.in_background):
            await state.changed.wait()

    async def until_ended(self, *works: Callable[[], Awaitable[object]]) -> None:
        """Run `works` until one returns, or the session hangs up."""

        async def hung_up() -> None:
            while not self.ended:
                await self.state.changed.wait()

        await until_one_returns(*works, hung_up)

    def on_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        if threading.get_ident() == self._thread:
            return function(*arguments)
        return from_thread.run_sync(function, *arguments, token=self._loop)

    def _add(self, response: Response) -> Response:
        self._start_timers()
        self.state.queue.add(response)
        if self.ending and response.from_llm:
            response.refuse("the session has ended")
        return response

    def _interrupt(self) -> None:
        queue = self.state.queue
        if not queue.active and queue.waiting and not queue.user_has_turn:  # it was asked for an instant ago
            queue.waiting[0].interrupt()
        queue.interrupt()

    def _hand_over(self, agent: Agent) -> None:
        state = self.state
        if not hasattr(agent, "description"):
            raise FirstwordError(f"cannot hand over to {type(agent).__name__}; give an Agent")
        if agent.description.agent is self.agent:
            return
        prompt = next((message for message in reversed(state.history) if message["role"] == "user"), None)
        if prompt is not self._handed_after:
            self._handed_to, self._handed_after = [], prompt
        if agent.description.agent in self._handed_to:
            raise FirstwordError("the hand-overs are going in a circle; answer the caller yourself")
        if state.setup.loaded:
            state.handed_from = state.setup
        state.setup = setup = state.runtime.setup_for(agent)
        state.tools.withdraw_question()
        self._handed_to.append(setup.agent)
        logger.info("Session %s: handed over to %s", self.id, agent.name or "another agent")
        state.events.emit(HandedOver(setup.agent))
        state.prepare()

    def _end(self, last_step: Callable[[], Awaitable[None]] | None) -> None:
        if not (self.ending or self.state.queue.closed):
            self.ending = True
            self.forget_speech()
            self.state.tasks.start_soon(self._end_when_heard, last_step)

    async def _end_when_heard(self, last_step: Callable[[], Awaitable[None]] | None) -> None:
        while self.ending and self.state.queue.busy:
            await self.state.changed.wait()
        if not self.ending:  # it has started over
            return
        self.state.queue.close()
        try:
            if last_step:
                with anyio.fail_after(self.state.runtime.settings.timeout_s):
                    await last_step()
        except Exception as error:
            logger.error("Session %s: the transfer failed: %s", self.id, describe(error))
        self.ended = True
        self.state.changed.notify()

    def _start_timers(self) -> None:
        settings = self.state.runtime.settings
        if self._timers is None and (settings.idle_s or settings.max_call_s) and not self.state.queue.closed:
            self._timers = anyio.CancelScope()
            self.state.tasks.start_soon(self._run_timers, self._timers)

    async def _run_timers(self, scope: anyio.CancelScope) -> None:
        settings = self.state.runtime.settings
        with scope:
            async with anyio.create_task_group() as tasks:
                if settings.idle_s:
                    tasks.start_soon(timers.watch_for_silence, self.state, settings.idle_s)
                if settings.max_call_s:
                    tasks.start_soon(timers.limit_length, self.state, settings.max_call_s)

    async def _fill_prompt(
        self,
        message: Message,
        text: str,
        audio: Callable[[], Awaitable[Samples]] | None,
        on_words: Callable[[str, str | None], None],
    ) -> None:
        from firstword.agent.hearing.speech_buffer import transcript

        state, error = self.state, None
        async with self._filling:
            try:
                if audio and state.runtime.transcriber:
                    said = await transcript(state.runtime.transcriber, await audio(), state.runtime.settings.timeout_s)
                    text = f"{text}\n{said}".strip()
                message["content"] = await state.hooks.filtered_prompt(text)
            except FirstwordError as fault:
                state.report(Turn(error=(error := describe(fault))))
            state.pending_prompts -= 1
            on_words(message["content"], error)
            state.changed.notify()
