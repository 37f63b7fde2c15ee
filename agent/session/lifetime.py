"""Opens and closes a session. Every task belongs to one of two task groups here, so none outlives it.

hook tasks: on_session, and other hooks that are awaited
└─ the session's tasks, cancelled when it closes:
   ├─ the transport's `run`, or the body of `async with Agent(...)`
   ├─ the response queue, which runs each `Reply` in that reply's own task group
   ├─ the listener's: drafts, a transcription, and silence for frames that have stopped
   ├─ one for each running tool
   └─ the timers, the LLM's `prepare`, and the recording
"""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import anyio

from firstword.agent.llm.local import own_cache
from firstword.agent.runtime import Runtime
from firstword.agent.session.events import Event
from firstword.agent.session.history import History
from firstword.agent.session.session import Session
from firstword.agent.session.transport import Transport
from firstword.pipeline.contracts import Sink
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.logs import get_logger, session_id

logger = get_logger(__name__)

SET_UP_S = 1.0

# Weak, since worker threads and timers keep a copy of their context long after.
_current: ContextVar[Callable[[], Session | None]] = ContextVar("current_session", default=lambda: None)


def current_session() -> Session | None:
    """The one whose task this is, as in its tools and hooks."""
    return _current.get()()


async def run_session(
    runtime: Runtime,
    transport: Transport,
    *,
    observer: Callable[[Event], None] | None = None,
    until: Sequence[Callable[[Session], Awaitable[None]]] = (),
) -> None:
    """Returns when the caller has left, the session has hung up, or one of `until` has returned."""
    with own_cache():
        async with open_session(runtime, transport.sink, transport=transport, observer=observer) as session:
            with _within(session):
                await session.until_ended(*(partial(work, session) for work in (transport.run, *until)))


@asynccontextmanager
async def open_session(
    runtime: Runtime,
    sink: Sink,
    *,
    history: History | None = None,
    transport: Transport | None = None,
    observer: Callable[[Event], None] | None = None,
) -> AsyncIterator[Session]:
    session = None
    with ungrouped(), ExitStack() as files:
        async with anyio.create_task_group() as hook_tasks:
            try:
                async with anyio.create_task_group() as tasks:
                    session = Session(
                        runtime, sink, History() if history is None else history, tasks, hook_tasks, transport
                    )
                    state = session.state
                    state.events.observers += [observer] if observer else []
                    try:
                        with _within(session):
                            logger.info("Session %s began", session.id)
                            if runtime.settings.record:
                                from firstword.agent.session.records import recording

                                files.enter_context(recording(state, runtime.settings.record))
                            tasks.start_soon(
                                state.queue.run, getattr(transport, "set_up_s", SET_UP_S) if transport else 0
                            )
                            await hook_tasks.start(state.hooks.on_session)
                        yield session
                    finally:
                        state.queue.close()
                        session.forget_speech()
                        tasks.cancel_scope.cancel()
            finally:
                if session:
                    session.ended = True
                    await session.state.hooks.close()
                    logger.info("Session %s ended", session.id)


@contextmanager
def _within(session: Session) -> Iterator[None]:
    tokens: list[Any] = [_current.set(weakref.ref(session)), session_id.set(session.id)]
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)
