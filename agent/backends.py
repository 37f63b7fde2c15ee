"""Makes the backends that the settings name, and keeps them open for as long as the runtime is."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import cache, partial
from typing import TypeVar, cast

import anyio
from anyio.abc import TaskGroup, TaskStatus

from firstword.agent.llm import choose_llm
from firstword.agent.settings import Settings
from firstword.pipeline.chain import Chain, Link
from firstword.pipeline.clock import refine_loop_clock
from firstword.pipeline.contracts import LanguageModel, Voice
from firstword.pipeline.errors import FirstwordError, contained, describe, ungrouped
from firstword.pipeline.inference import workers
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.trace.records import without_credentials
from firstword.tts.choose import DEFAULT_VOICE, choose_voice

T = TypeVar("T")

CLOSE_S = 5.0


def llm_for(settings: Settings, given: LanguageModel | Sequence[LanguageModel | str] | None = None) -> LanguageModel:
    """One LLM, or a chain of them. `given` stands in place of `settings.llm`."""
    links = llm_links(settings, given)
    if len(links) == 1:
        return links[0].make()
    from firstword.agent.llm.fallback import FallbackLLM

    return FallbackLLM(links, deadline_s=settings.llm_deadline_ms / 1000, timeout_s=settings.timeout_s)


def llm_links(
    settings: Settings, given: LanguageModel | Sequence[LanguageModel | str] | None = None
) -> list[Link[LanguageModel]]:
    choose = partial(choose_llm, max_tokens=settings.max_tokens, temperature=settings.temperature)
    first, *rest = listed(given or settings.llm)
    choose_first = partial(
        choose, model=settings.model, parameters=settings.llm_parameters, headers=settings.llm_headers
    )
    return [_link(first, choose_first), *(_link(llm, choose) for llm in rest)]


def voice_for(settings: Settings, given: Voice | Sequence[Voice | str] | None = None) -> Voice:
    """One voice, or a chain of them that ends in espeak-ng. `given` stands in place of `settings.voice`."""
    links = voice_links(settings, given)
    if settings.phrase_cache_mb:
        from firstword.tts.cache import CachedVoice, Store

        store = Store(settings.phrase_cache_mb)

        def cached(link: Link[Voice]) -> Link[Voice]:
            return Link(link.name, lambda: CachedVoice(link.make(), store, link))

        links = [*map(cached, links)]
    if len(links) == 1:
        return links[0].make()
    from firstword.tts.fallback import FallbackVoice

    deadline_s = settings.voice_deadline_ms / 1000
    chain = FallbackVoice(links, deadline_s=deadline_s, timeout_s=settings.timeout_s, speed=settings.speed)
    if not any(link.name.partition(":")[0] == "espeak" for link in links):
        chain.last_resort = Link("espeak", lambda: choose_voice(f"espeak:{chain.language}", speed=settings.speed))
    return chain


def voice_links(settings: Settings, given: Voice | Sequence[Voice | str] | None = None) -> list[Link[Voice]]:
    if not given and settings.language and settings.voice == DEFAULT_VOICE:
        from firstword.tts.catalogue import voices_for_language

        given = voices_for_language(settings.language)
    return [_link(voice, partial(choose_voice, speed=settings.speed)) for voice in listed(given or settings.voice)]


def listed(backends: T | Sequence[T | str]) -> list[T | str]:
    return list(backends) if isinstance(backends, list | tuple) else [cast(T, backends)]


def members(backend: T) -> list[T]:
    """The backends of a chain that can be made, or else the one backend."""
    if not isinstance(backend, Chain):
        return [backend]
    made = []
    for link in backend.links:
        with suppress(FirstwordError):  # the chain reports it when it opens
            made.append(link.make())
    return made


def _link(backend: T | str, choose: Callable[[str], T]) -> Link[T]:
    if isinstance(backend, str):
        return Link(label(backend), cache(partial(choose, backend)))
    return Link(label(backend), lambda: backend)


class Backends:
    """Each lives in a task of its own, so that it may have a task group, and so that they load side by side."""

    def __init__(self, tasks: TaskGroup, settings: Settings) -> None:
        self._tasks, self._settings = tasks, settings
        self._opened: list[object] = []
        self._closing = anyio.Event()

    async def open(self, *backends: object) -> None:
        """Enter those that are context managers and are not open yet."""
        refine_loop_clock()
        if self._settings.device not in ("auto", "cpu"):  # or a chain would go on without a device that is missing
            from firstword.pipeline.inference.sessions import device_to_use

            with placed(self._settings.device):
                await workers.load(device_to_use)
        with ungrouped():
            async with anyio.create_task_group() as opening:
                for backend in {id(each): each for each in backends}.values():  # one may be listed twice
                    if isinstance(backend, AbstractAsyncContextManager) and backend not in self._opened:
                        opening.start_soon(self._tasks.start, self._hold, backend)

    def close(self) -> None:
        self._closing.set()

    async def _hold(self, backend: AbstractAsyncContextManager[object], *, task_status: TaskStatus[None]) -> None:
        is_ours = type(backend).__module__.startswith("firstword.")  # and so may be downloading a model
        with (
            blaming(backend),
            placed(self._settings.device, self._settings.precision),
            anyio.move_on_after(None if is_ours else self._settings.load_timeout_s) as limit,
        ):
            async with backend:
                await anyio.lowlevel.checkpoint_if_cancelled()  # or a cancelled `open` would wait on the shield below
                self._opened.append(backend)
                limit.deadline = math.inf
                task_status.started()
                with anyio.CancelScope(shield=True):  # a cancelled reply still uses it while it unwinds
                    await self._closing.wait()
                limit.deadline = anyio.current_time() + CLOSE_S
        if limit.cancelled_caught and backend not in self._opened:
            raise FirstwordError(
                f"the backend {label(backend)} did not load in {self._settings.load_timeout_s:g} s; "
                "check it, or raise load_timeout_s"
            )


def label(backend: object) -> str:
    """What to call a backend in traces and messages."""
    if isinstance(backend, str):
        return without_credentials(backend.strip())
    return f"<{getattr(backend, '__qualname__', type(backend).__qualname__)}>"


@contextmanager
def blaming(backend: object) -> Iterator[None]:
    """Turn whatever a plug-in raises outside a turn into one line that names it."""
    try:
        with contained():
            yield
    except FirstwordError:
        raise
    except Exception as error:
        raise FirstwordError(f"the backend {label(backend)} failed ({describe(error)}); check its set-up") from error
