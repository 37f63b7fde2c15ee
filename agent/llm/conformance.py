"""What the agent needs of a language model, as checks that run under any test runner.

Each of `CHECKS` takes a backend that has not been entered, and raises AssertionError if it falls short.
The backend must answer a plain question with some text.
"""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

import anyio

from firstword.pipeline.contracts import LanguageModel, Message, Prepares, ToolCall

__all__ = ["CHECKS"]

_PATIENCE_S = 60  # for a whole check, after loading


async def streams_text(llm: LanguageModel) -> None:
    async with _entered(llm):
        await _answer(llm, _question())


async def takes_an_interrupted_history_and_leaves_it_unchanged(llm: LanguageModel) -> None:
    messages: list[Message] = [
        {"role": "user", "content": "Who is Zoë? 你好 🙂"},
        {"role": "assistant", "content": "She is the"},
        {"role": "user", "content": "Wait."},  # interrupted before any word was heard
        _question()[-1],
    ]
    original = copy.deepcopy(messages)
    async with _entered(llm):
        await _answer(llm, messages)
    assert messages == original, "it changed the messages that it was given"


async def yields_outside_cancel_scopes(llm: LanguageModel) -> None:
    async with _entered(llm), _stream(llm, _question()) as stream:
        scope = anyio.CancelScope().__enter__()
        try:
            await anext(stream, None)
        finally:
            try:
                scope.__exit__(None, None, None)
            except RuntimeError:  # the backend's own scope is still open inside this one
                await _close(stream)
                scope.__exit__(None, None, None)
                raise AssertionError("it yielded from inside a cancel scope, timeout or task group") from None


async def answers_after_an_interruption(llm: LanguageModel) -> None:
    async with _entered(llm):
        with anyio.CancelScope() as reply:
            async with _stream(llm, _question()) as stream:
                await anext(stream, None)
                reply.cancel()
        await _answer(llm, _question())


async def answers_after_a_cancel_before_the_first_token(llm: LanguageModel) -> None:
    async with _entered(llm):
        with anyio.move_on_after(0.001):
            await _answer(llm, _question())
        await _answer(llm, _question())


async def answers_after_preparing_and_after_a_cancelled_prepare(llm: LanguageModel) -> None:
    async with _entered(llm):
        if isinstance(llm, Prepares):
            with anyio.move_on_after(0.001):
                await llm.prepare(_question()[:1])
            await _answer(llm, _question())
            await llm.prepare([])
            await llm.prepare(_question()[:1])
        await _answer(llm, _question())


async def answers_two_at_once(llm: LanguageModel) -> None:
    async with _entered(llm), anyio.create_task_group() as tasks:
        tasks.start_soon(_answer, llm, _question())
        tasks.start_soon(_answer, llm, _question("Name a fruit."))


async def leaves_no_task_running(llm: LanguageModel) -> None:
    before = {task.id for task in anyio.get_running_tasks()}
    async with _entered(llm):
        if isinstance(llm, Prepares):
            await llm.prepare(_question()[:1])
        await _answer(llm, _question())
    await anyio.wait_all_tasks_blocked()
    left = [task.name for task in anyio.get_running_tasks() if task.id not in before]
    assert not left, f"it left tasks running: {left}"


CHECKS: tuple[Callable[[LanguageModel], Awaitable[None]], ...] = (
    streams_text,
    takes_an_interrupted_history_and_leaves_it_unchanged,
    yields_outside_cancel_scopes,
    answers_after_an_interruption,
    answers_after_a_cancel_before_the_first_token,
    answers_after_preparing_and_after_a_cancelled_prepare,
    answers_two_at_once,
    leaves_no_task_running,
)


def _question(text: str = "What is the capital of France?") -> list[Message]:
    return [{"role": "system", "content": "Answer in one short sentence."}, {"role": "user", "content": text}]


async def _answer(llm: LanguageModel, messages: list[Message]) -> None:
    async with _stream(llm, messages) as stream:
        items = [item async for item in stream]
    for item in items:
        assert isinstance(item, str | ToolCall), f"it yielded {item!r}, which is neither a string nor a ToolCall"
    assert any(isinstance(item, str) and item.strip() for item in items), "it gave no text"


@asynccontextmanager
async def _entered(llm: LanguageModel) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if isinstance(llm, AbstractAsyncContextManager):
            await stack.enter_async_context(llm)
        with anyio.move_on_after(_PATIENCE_S) as patience:
            yield
        assert not patience.cancelled_caught, f"it did not finish in {_PATIENCE_S} seconds"


@asynccontextmanager
async def _stream(llm: LanguageModel, messages: list[Message]) -> AsyncIterator[AsyncIterator[object]]:
    stream = aiter(llm(messages))
    try:
        yield stream
    finally:
        await _close(stream)


async def _close(stream: object) -> None:
    if close := getattr(stream, "aclose", None):
        await close()
