"""Keeps backends open for as long as the agent is."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

import anyio
from anyio.abc import TaskGroup, TaskStatus

from firstword.agent.llm import choose_llm
from firstword.agent.settings import Settings
from firstword.pipeline.contracts import LanguageModel, Voice
from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.inference.placement import placed
from firstword.tts import choose_voice


def llm_for(settings: Settings) -> LanguageModel:
    return choose_llm(
        settings.llm, model=settings.model, max_tokens=settings.max_tokens, temperature=settings.temperature
    )


def voice_for(settings: Settings) -> Voice:
    return choose_voice(settings.voice, speed=settings.speed)


class Backends:
    """Each lives in a task of its own, so that it may have a task group, and so that they load side by side."""

    def __init__(self, tasks: TaskGroup, settings: Settings) -> None:
        self._tasks, self._settings = tasks, settings
        self._opened: list[object] = []
        self._closing = anyio.Event()

    async def open(self, *backends: object) -> None:
        """Enter those that are context managers and are not open yet."""
        with ungrouped():
            async with anyio.create_task_group() as opening:
                for backend in backends:
                    if isinstance(backend, AbstractAsyncContextManager) and backend not in self._opened:
                        opening.start_soon(self._tasks.start, self._hold, backend)

    def close(self) -> None:
        self._closing.set()

    async def _hold(self, backend: AbstractAsyncContextManager[object], *, task_status: TaskStatus[None]) -> None:
        with blaming(backend), placed(self._settings.device, self._settings.precision):
            async with backend:
                self._opened.append(backend)
                task_status.started()
                with anyio.CancelScope(shield=True):  # a cancelled reply still uses it while it unwinds
                    await self._closing.wait()


def label(backend: object) -> str:
    """What to call a backend that was given as an object."""
    return f"<{getattr(backend, '__qualname__', type(backend).__qualname__)}>"


@contextmanager
def blaming(backend: object) -> Iterator[None]:
    """Turn whatever a plug-in raises outside a turn into one line that names it."""
    try:
        yield
    except FirstwordError:
        raise
    except Exception as error:
        raise FirstwordError(f"the backend {label(backend)} failed ({describe(error)}); check its set-up") from error
