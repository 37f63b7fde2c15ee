"""The embedded language model."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Self

import anyio

from firstword.agent.llm.convert import cache_entry, converted
from firstword.pipeline.contracts import Message
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from firstword.agent.llm.generator import TextGenerator

DEFAULT_MAX_TOKENS = 200  # about a minute of speech
SPOKEN_TOKEN_S = 0.2  # few voices say a token faster
VOICES_FIRST_S = 0.5  # a voice with less than this queued goes before any writing

_forks: "ContextVar[dict[TextGenerator, TextGenerator] | None]" = ContextVar("forks", default=None)


@contextmanager
def own_cache() -> Iterator[None]:
    """Inside this, and in tasks started there, an embedded model keeps one conversation apart from all others."""
    forks: dict[TextGenerator, TextGenerator] = {}
    token = _forks.set(forks)
    try:
        yield
    finally:
        _forks.reset(token)
        forks.clear()


class LocalLLM:
    """A Llama-architecture model from the Hugging Face hub or a folder, run on ONNX Runtime."""

    def __init__(self, source: str, *, max_tokens: int | None = None, temperature: float | None = None) -> None:
        self._source = source
        self._max_tokens = max_tokens or DEFAULT_MAX_TOKENS
        self._temperature = temperature or 0.0
        self._loaded: TextGenerator | None = None
        self._replies = 0

    @property
    def is_cached(self) -> bool:
        return cache_entry(self._source).is_dir()

    async def __aenter__(self) -> Self:
        self._loaded = await workers.load(self._load)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loaded = None

    async def prepare(self, messages: list[Message], /) -> None:
        """Read the conversation so far, so that the next turn has only its own words to read."""
        generator = self._generator
        await workers.run_spare_step(partial(generator.expect, messages))
        while await workers.run_spare_step(generator.read_ahead):
            pass

    async def chance_of_ending(self, messages: list[Message], /) -> float:
        steps = self._generator.chance_of_ending(messages[-1])
        while (chance := await workers.run_spare_step(lambda: next(steps))) is None:
            pass
        return float(chance)

    async def __call__(self, messages: list[Message], /) -> AsyncIterator[str]:
        with self._generator.decoder() as decoder:
            step = partial(next, self._generator.reply(decoder, messages, self._temperature), None)
            lasts_until: float | None = None  # when the text so far will have been spoken
            self._replies += 1
            try:
                while (text := await self._run(step, lasts_until)) is not None:
                    if text:
                        lasts_until = (lasts_until or anyio.current_time()) + SPOKEN_TOKEN_S
                        yield text
            finally:
                self._replies -= 1

    async def _run(self, step: Callable[[], str | None], lasts_until: float | None) -> str | None:
        """Among many conversations, the reply that is shortest of words goes first. A lone one yields to voices."""
        if _forks.get() is None or (lasts_until and self._replies == 1):
            return await workers.run_spare_step(step)
        async with workers.cores().claim(max(anyio.current_time(), lasts_until or 0.0) + VOICES_FIRST_S, spare=True):
            return await anyio.to_thread.run_sync(step)

    @property
    def _generator(self) -> "TextGenerator":
        if self._loaded is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        if (forks := _forks.get()) is None:
            return self._loaded
        if self._loaded not in forks:
            forks[self._loaded] = self._loaded.fork()
        return forks[self._loaded]

    def _load(self) -> "TextGenerator":
        from firstword.agent.llm.generator import TextGenerator

        return TextGenerator(converted(self._source), self._max_tokens)
