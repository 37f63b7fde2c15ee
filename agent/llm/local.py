"""The embedded language model."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import anyio

from firstword.agent.llm.convert import cache_entry, converted
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import workers
from firstword.pipeline.streams import BUSY
from firstword.pipeline.trace.marks import add_usage

if TYPE_CHECKING:
    from firstword.agent.llm.prompt_cache import PromptCache

T = TypeVar("T")

DEFAULT_MAX_TOKENS = 200  # about a minute of speech
SPOKEN_TOKEN_S = 0.2  # few voices say a token faster
VOICES_FIRST_S = 0.5  # a voice with less than this queued goes before any writing

TOOL_LLM = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
"""The one to name where a model cannot call tools."""
_CALLS_TOOLS = {
    r"HuggingFaceTB/SmolLM2-(135|360)M-Instruct": False,
    r"HuggingFaceTB/SmolLM2-1\.7B-Instruct|Qwen/Qwen3-[\d.]+B(-Instruct-\d+)?|Qwen/Qwen2\.5-[\d.]+B-Instruct": True,
}

_forks: "ContextVar[dict[PromptCache, PromptCache] | None]" = ContextVar("forks", default=None)


@contextmanager
def own_cache() -> Iterator[None]:
    """Inside this, and in tasks started there, an embedded model keeps one conversation apart from all others."""
    forks: dict[PromptCache, PromptCache] = {}
    token = _forks.set(forks)
    try:
        yield
    finally:
        _forks.reset(token)
        forks.clear()


class LocalLLM:
    """A Llama or Qwen model from the Hugging Face hub or a folder, run on ONNX Runtime."""

    def __init__(self, source: str, *, max_tokens: int | None = None, temperature: float | None = None) -> None:
        self._source = source
        self._max_tokens = max_tokens or DEFAULT_MAX_TOKENS
        self._temperature = temperature or 0.0
        self._loaded: PromptCache | None = None
        self._replies = 0

    @property
    def is_cached(self) -> bool:
        return cache_entry(self._source).is_dir()

    @property
    def calls_tools(self) -> bool | None:
        """None for a model that is not known by name, until it is entered."""
        if self._loaded:
            return self._loaded.model.call_syntax is not None
        return next((can for name, can in _CALLS_TOOLS.items() if re.fullmatch(name, self._source, re.I)), None)

    @property
    def context_tokens(self) -> int | None:
        return self._room if self._loaded else None

    async def __aenter__(self) -> Self:
        self._loaded = await workers.load(self._load)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loaded = None

    async def prepare(self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()) -> None:
        """Read the conversation so far, so that the next request has only its newest words to read.

        A last message from the user may be the draft of a question that is still being spoken.
        """
        from firstword.pipeline.inference.decoder import SHORT_STEP_TOKENS, STEP_TOKENS

        cache, declared, room = self._cache, self._declared(tools), self._room
        model = cache.model

        def expect() -> None:
            if declared:  # both take a while the first time
                model.call_grammar.start(declared)
                _ = model.unspeakable
            cache.expected = model.prompts.opening(messages, room, declared)

        await workers.run_spare_step(expect)
        drafting = bool(messages) and messages[-1].get("role") == "user"  # so the transcriber needs the cores often
        step = partial(cache.read_ahead, SHORT_STEP_TOKENS if drafting or model.is_large else STEP_TOKENS)
        while await workers.run_spare_step(step):
            pass

    async def chance_of_ending(self, messages: list[Message], /) -> float:
        if self._cache.model.is_large:
            return 0.0  # its opinion would take longer than the wait that it could save
        steps = self._cache.chance_of_ending(messages[-1], self._room)
        while (chance := await workers.run_spare_step(lambda: next(steps))) is None:
            pass
        return float(chance)

    async def __call__(
        self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncIterator[str | ToolCall]:
        from firstword.agent.llm.generation import Generation

        cache, declared = self._cache, self._declared(tools)
        with cache.decoder() as decoder:
            generation = Generation(cache.model, decoder, cache.model.context - self._room, self._temperature)
            step = partial(next, generation.steps(messages, declared), None)
            lasts_until: float | None = None  # when the text so far will have been spoken
            read = written = 0
            self._replies += 1
            try:
                while (item := await self._run(step, lasts_until)) is not None:
                    add_usage(
                        input_tokens=len(generation.prompt) - read, output_tokens=len(generation.written) - written
                    )
                    read, written = len(generation.prompt), len(generation.written)
                    if item:
                        lasts_until = (lasts_until or anyio.current_time()) + SPOKEN_TOKEN_S
                    if item or item is BUSY:
                        yield item
            finally:
                self._replies -= 1

    async def _run(self, step: Callable[[], T], lasts_until: float | None) -> T:
        """Among many conversations, the reply that is shortest of words goes first. A lone one yields to voices."""
        if _forks.get() is None or (lasts_until and self._replies == 1):
            return await workers.run_spare_step(step)
        async with workers.cores().claim(max(anyio.current_time(), lasts_until or 0.0) + VOICES_FIRST_S, spare=True):
            return await anyio.to_thread.run_sync(step)

    def _declared(self, tools: Sequence[dict[str, Any]] | None) -> list[dict[str, Any]]:
        """The declarations, with the parts that a client may leave out filled in."""
        if tools and not self.calls_tools:
            raise FirstwordError(f"{self._source} cannot call tools; use one that can, such as --llm {TOOL_LLM}")
        declared = []
        for function in (tool["function"] for tool in tools or ()):
            parameters = function.get("parameters") or {"type": "object", "properties": {}}
            whole = {"name": function["name"], "description": function.get("description") or ""}
            declared.append({"type": "function", "function": {**whole, "parameters": parameters}})
        return declared

    @property
    def _room(self) -> int:
        """The tokens that the reply leaves for the prompt."""
        context = self._entered.model.context
        return context - min(self._max_tokens, context // 2)

    @property
    def _entered(self) -> "PromptCache":
        if self._loaded is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        return self._loaded

    @property
    def _cache(self) -> "PromptCache":
        shared = self._entered
        if (forks := _forks.get()) is None:
            return shared
        if shared not in forks:
            forks[shared] = shared.fork()
        return forks[shared]

    def _load(self) -> "PromptCache":
        import firstword.agent.llm.generation  # noqa: F401  (here, and not during the first reply)
        from firstword.agent.llm.embedded_model import EmbeddedModel
        from firstword.agent.llm.prompt_cache import PromptCache

        return PromptCache(EmbeddedModel(converted(self._source)))
