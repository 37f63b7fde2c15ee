"""Calls the application's hooks. A hook that fails or hangs is logged, and harms at most the turn that it was in."""

from __future__ import annotations

import inspect
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import anyio
from anyio.abc import TaskGroup, TaskStatus

from firstword.agent import user_code
from firstword.agent.session.events import AgentText, Event, EventStream
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.logs import get_logger, log_fault
from firstword.pipeline.streams import BUSY, CLEAN_UP_S, closing, shows_life
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.session.llm_stream import Stream
    from firstword.agent.session.state import State

logger = get_logger(__name__)

_in_on_session: ContextVar[EventStream | None] = ContextVar("in_on_session", default=None)


class HookCalls:
    """Hooks that are awaited run in `tasks`, which outlives the session's own work by a moment."""

    def __init__(self, state: State, tasks: TaskGroup) -> None:
        self._state, self._tasks = state, tasks
        self._own = state.runtime.first.hooks
        self._scopes: set[anyio.CancelScope] = set()
        self._closes_at: float | None = None
        self._texts: deque[Awaitable[object]] = deque()
        self._turns: list[anyio.Event] = []
        self._text_fault: str | None = None
        self._session_scope = anyio.CancelScope()
        self._streams: WeakSet[EventStream] = WeakSet()
        self._unclaimed = self._first_stream = EventStream() if self._own.on_session else None
        self._streams.update(filter(None, [self._first_stream]))
        state.events.observers.append(self._observe)

    def new_stream(self) -> EventStream:
        """The first that `on_session` asks for has all events since the start. A tool must not get an old key."""
        if (stream := self._unclaimed) and _in_on_session.get() is stream:
            self._unclaimed = None
            return stream
        self._streams.add(stream := EventStream())
        if self._closes_at is not None:
            stream.close()
        return stream

    async def on_session(self, *, task_status: TaskStatus[None]) -> None:
        task_status.started()
        if self._own.on_session:
            _in_on_session.set(self._first_stream)
            with self._session_scope:
                try:
                    with contained():
                        await user_code.call(self._own.on_session, self._state.session)
                except Exception as error:
                    _log("The hook on_session", error)
            self._first_stream = None

    def on_turn(self, turn: Turn) -> anyio.Event:
        done, result = anyio.Event(), None
        try:
            with contained():
                result = self._own.on_turn(turn) if self._own.on_turn else None
        except Exception as error:
            _log("The hook on_turn", error)
        if inspect.isawaitable(result) or self._texts:
            self._turns.append(done)
            self._tasks.start_soon(self._finish_turn, result, done)
        else:
            done.set()
        return done

    def take_text_fault(self) -> str | None:
        fault, self._text_fault = self._text_fault, None
        return fault

    async def context(self, prompt: str) -> str:
        """If it fails or is late, the reply goes on without it."""
        setup = self._state.setup
        call = partial(user_code.call, setup.hooks.context, self._state.session, prompt)  # type: ignore[arg-type]
        try:
            seconds = setup.settings.context_deadline_ms / 1000
            text = await user_code.limited("the context function", seconds, call, "context_deadline_ms")
            return "" if text is None else _text(text, "the context function")
        except FirstwordError as error:
            logger.warning("Session %s: answering without context, since %s", self._state.session.id, error)
            return ""

    async def filtered_prompt(self, text: str) -> str:
        """If the filter fails, so does the turn. The text goes nowhere, not even into the error."""
        setup = self._state.setup
        if not setup.hooks.prompt_filter:
            return text
        call = partial(user_code.call, setup.hooks.prompt_filter, self._state.session, text)
        try:
            return _text(await user_code.limited("prompt_filter", setup.settings.timeout_s, call), "prompt_filter")
        except FirstwordError as error:
            logger.error("Session %s: a prompt was dropped, since %s", self._state.session.id, error)
            raise FirstwordError("prompt_filter failed, so the prompt was dropped; the log has the cause") from None

    def filtered_reply(self, source: Stream, on_life: Callable[[], None]) -> Stream:
        """If the filter fails, the reply ends there. It may hold text back, so `on_life` tells of the LLM's work."""
        change, timeout_s = self._state.setup.hooks.reply_filter, self._state.setup.settings.timeout_s
        return _filtered(source, partial(change, self._state.session), on_life, timeout_s) if change else source

    async def finished(self) -> None:
        while self._turns:
            await self._turns[0].wait()

    async def close(self) -> None:
        """`on_session` may read the last events before it is cancelled, and other hooks get a moment to finish."""
        self._closes_at = anyio.current_time() + CLEAN_UP_S
        for scope in self._scopes:
            scope.deadline = self._closes_at
        try:
            with anyio.CancelScope(deadline=self._closes_at):
                while (stream := self._first_stream) and not stream.caught_up:  # noqa: ASYNC110
                    await anyio.sleep(0.001)
        finally:
            self._session_scope.cancel()
            for stream in self._streams:
                stream.close()

    def _observe(self, event: Event) -> None:
        for stream in self._streams:
            stream.put(event)
        if isinstance(event, AgentText) and event.response.reported and self._own.on_text and not self._text_fault:
            try:
                with contained():
                    result = self._own.on_text(event.text)
            except Exception as error:
                _log("The hook on_text", error)
                self._text_fault = f"showing the text failed: {describe(error)}"
                return
            if inspect.isawaitable(result):
                self._texts.append(result)
                if len(self._texts) == 1:
                    self._tasks.start_soon(self._finish_texts)

    async def _finish_texts(self) -> None:
        while self._texts:
            await self._finish("on_text", self._texts[0])
            self._texts.popleft()
        self._state.changed.notify()

    async def _finish_turn(self, result: object, done: anyio.Event) -> None:
        try:
            with anyio.move_on_after(self._state.runtime.settings.timeout_s):
                while self._texts:
                    await self._state.changed.wait()
        finally:
            if inspect.isawaitable(result):
                await self._finish("on_turn", result)
            self._turns.remove(done)
            done.set()

    async def _finish(self, name: str, result: Awaitable[object]) -> None:
        with anyio.CancelScope(shield=True) as scope:
            scope.deadline = self._closes_at or scope.deadline
            self._scopes.add(scope)
            try:
                await user_code.limited(f"the hook {name}", self._state.runtime.settings.timeout_s, lambda: result)
            except FirstwordError as error:
                if error.__cause__ is None:  # or else it has been logged, with its traceback
                    logger.error("Session %s: %s", self._state.session.id, error)
            finally:
                self._scopes.discard(scope)


def _log(what: str, error: Exception) -> None:
    log_fault(what, error, even_ours=True)


def _text(result: object, what: str) -> str:
    if not isinstance(result, str):
        raise FirstwordError(f"{what} returned {type(result).__name__}; return text")
    return result


async def _filtered(
    source: Stream, change: Callable[[AsyncIterator[str]], Any], on_life: Callable[[], None], timeout_s: float
) -> Stream:
    calls: list[ToolCall] = []
    llm_error: Exception | None = None
    filtering_since = anyio.current_time()  # infinite while the filter waits for the LLM

    async def texts() -> AsyncIterator[str]:
        nonlocal llm_error, filtering_since
        filtering_since = math.inf
        try:
            async for item in source:
                if shows_life(item):
                    on_life()
                if isinstance(item, ToolCall):
                    calls.append(item)
                elif item:
                    filtering_since = anyio.current_time()
                    yield item
                    filtering_since = math.inf
                else:
                    await anyio.lowlevel.checkpoint()
            filtering_since = anyio.current_time()
        except Exception as error:
            llm_error = error
            raise

    async with closing(source), closing(texts()) as unfiltered:
        try:
            with contained():
                async with closing(aiter(change(unfiltered))) as stream:
                    async for text in stream:
                        yield _text(text, "reply_filter") or BUSY
                        filtering_since = max(filtering_since, anyio.current_time())
        except anyio.get_cancelled_exc_class():
            # The reply's watchdog, which was set a moment before the filter began, would blame the LLM.
            if anyio.current_time() - filtering_since < 0.9 * timeout_s:
                raise
            logger.error("reply_filter gave nothing for %g s, so a reply was cut off", timeout_s)
            raise FirstwordError(
                f"reply_filter gave nothing for {timeout_s:g} s; check it, or raise timeout_s"
            ) from None
        except Exception as error:
            if error is not llm_error:
                _log("reply_filter", error)
                raise FirstwordError("reply_filter failed, so the reply was cut off; the log has the cause") from None
    if llm_error:
        raise llm_error
    for call in calls:
        yield call
