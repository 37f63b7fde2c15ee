"""The embedded language model."""

from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Self

from firstword.agent.llm.convert import cache_entry, converted
from firstword.pipeline.contracts import Message
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from firstword.agent.llm.writer import Writer

DEFAULT_MAX_TOKENS = 200  # about a minute of speech


class LocalLLM:
    """A Llama-architecture model from the Hugging Face hub or a folder, run on ONNX Runtime."""

    def __init__(self, source: str, *, max_tokens: int | None = None, temperature: float | None = None) -> None:
        self._source = source
        self._max_tokens = max_tokens or DEFAULT_MAX_TOKENS
        self._temperature = temperature or 0.0
        self._loaded: Writer | None = None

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
        writer = self._writer
        await workers.run_spare_step(partial(writer.expect, messages))
        while await workers.run_spare_step(writer.read_ahead):
            pass

    async def chance_of_ending(self, messages: list[Message], /) -> float:
        """Reading the words is most of the work, and the reply to them need not do it again."""
        with self._writer.decoder() as decoder:
            steps = self._writer.chance_of_ending(decoder, messages)
            while (chance := await workers.run_spare_step(lambda: next(steps))) is None:
                pass
            return float(chance)

    async def __call__(self, messages: list[Message], /) -> AsyncIterator[str]:
        with self._writer.decoder() as decoder:
            steps = self._writer.reply(decoder, messages, self._temperature)
            while (text := await workers.run_spare_step(lambda: next(steps, None))) is not None:
                if text:
                    yield text

    @property
    def _writer(self) -> "Writer":
        if self._loaded is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        return self._loaded

    def _load(self) -> "Writer":
        from firstword.agent.llm.writer import Writer

        return Writer(converted(self._source), self._max_tokens)
