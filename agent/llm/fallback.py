"""A chain of language models: when one fails or falls silent, the next carries on from what has been written."""

import math
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from firstword.agent.llm.capabilities import takes_tools
from firstword.pipeline.chain import Chain
from firstword.pipeline.contracts import JudgesEndings, LanguageModel, Message, Prepares, ToolCall
from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import BUSY, CLEAN_UP_S, checked, closing, shows_life
from firstword.pipeline.text import ReasoningFilter

logger = get_logger(__name__)

CONTINUE = "Your answer was cut off. Go on from exactly where it stopped. Repeat nothing, and do not mention this."
CHARACTERS_A_SECOND = 20  # brisk speech, to tell when the listener may run out of text
LONG_MATCH = 12  # letters; fewer may be the same by chance
WORD = re.compile(r"(?=\w)[\u3040-\u9fff]|[^\W_]+")  # Chinese and Japanese have no spaces, so each sign is one
SENTENCE_END = re.compile(r"[.!?]\W*\s|[。！？\n]")


class FallbackLLM(Chain[LanguageModel]):
    kind = "LLM"

    async def prepare(self, messages: list[Message], /) -> None:
        """All get ready, since a stand-in is needed at no notice."""

        async def prepare(llm: Prepares) -> None:
            try:
                with contained():
                    await llm.prepare([dict(message) for message in messages])
            except Exception as error:  # if it matters, a turn meets it too, and reports it
                logger.debug("an LLM could not prepare: %s", describe(error))

        async with anyio.create_task_group() as tasks:
            for link in self.links:
                if link.ready and isinstance(link.backend, Prepares):
                    tasks.start_soon(prepare, link.backend)

    async def chance_of_ending(self, messages: list[Message], /) -> float:
        llm = self.first
        with contained():
            return await llm.chance_of_ending(messages) if isinstance(llm, JudgesEndings) else 0.0

    async def __call__(
        self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncIterator[str | ToolCall]:
        written, problem, dry_at = "", "", -math.inf
        for link, has_deadline in self._in_turn():
            asked = [dict(message) for message in messages]
            if written.strip():
                asked += [{"role": "assistant", "content": written.strip()}, {"role": "user", "content": CONTINUE}]
            # Each has its own filter, or one that broke off while reasoning would hide all that the next one wrote.
            reasoning, seam = ReasoningFilter(), Seam(written)
            calls: list[ToolCall] = []  # kept until it has finished, or the next one would make them again
            longest_s = self._deadline_s if has_deadline else math.inf
            since, patience_s = anyio.current_time(), longest_s
            try:
                async with _RunningRequest(link.backend, asked, tools, self._tasks.start_soon) as request:
                    while (item := await request.next(since + patience_s)) is not None:
                        text = seam.feed(reasoning.feed(item)) if isinstance(item, str) else ""
                        calls += [item] if isinstance(item, ToolCall) else []
                        written += text
                        dry_at = max(dry_at, anyio.current_time()) + len(text) / CHARACTERS_A_SECOND
                        yield text or (BUSY if shows_life(item) else "")
                        if shows_life(item):
                            since, patience_s = anyio.current_time(), longest_s
                            if text and not tools:  # a call's arguments take a while, and are not seen arriving
                                patience_s = min(longest_s, max(longest_s / 3, dry_at - since))
            except _DeadlineMissed:
                problem = self._silence(patience_s)
            except Exception as error:  # a plug-in may raise anything
                problem = describe(error)
            else:
                self._worked(link)
                yield seam.feed(reasoning.close()) + seam.close()
                for call in calls:
                    yield call
                return
            self._failed(link, problem, since)
            yield BUSY
        raise FirstwordError(f"every LLM failed; the last: {problem}")

    async def _try_out(self, backend: LanguageModel) -> None:
        async with closing(checked(backend([{"role": "user", "content": "Hi!"}]))) as stream:
            async for item in stream:
                if shows_life(item):
                    return
                await anyio.lowlevel.checkpoint()


class _DeadlineMissed(Exception):
    pass


class _RunningRequest:
    """Reads an LLM in a task of its own: a deadline around one item would cross the scopes inside its generator."""

    def __init__(
        self,
        llm: LanguageModel,
        messages: list[Message],
        tools: Sequence[dict[str, Any]],
        start_soon: Callable[..., object],
    ) -> None:
        options = {"tools": tools} if tools and takes_tools(llm) else {}
        self._scope, self._done = anyio.CancelScope(), anyio.Event()
        self._error: Exception | None = FirstwordError("it was stopped")
        send, self._items = anyio.create_memory_object_stream[str | ToolCall](1)
        start_soon(self._read, lambda: llm(messages, **options), send)

    async def __aenter__(self) -> "_RunningRequest":
        return self

    async def __aexit__(self, *_: object) -> None:
        self._scope.cancel()
        with self._items, anyio.move_on_after(CLEAN_UP_S, shield=True):
            await self._done.wait()

    async def next(self, deadline: float) -> str | ToolCall | None:
        with anyio.CancelScope(deadline=deadline):
            try:
                return await self._items.receive()
            except anyio.EndOfStream:
                if self._error:
                    raise self._error from None
                return None
        raise _DeadlineMissed

    async def _read(
        self, ask: Callable[[], AsyncIterable[object]], send: MemoryObjectSendStream[str | ToolCall]
    ) -> None:
        try:
            with send, self._scope:
                try:
                    with contained():
                        async with closing(checked(ask())) as stream:
                            async for item in stream:
                                if not isinstance(item, str | ToolCall | None):
                                    raise FirstwordError(f"it yielded {type(item).__name__}, not text; yield strings")
                                await send.send("" if item is None else item)
                    self._error = None
                except Exception as error:  # it must not bring the chain down
                    self._error = FirstwordError(describe(error))
        finally:
            self._done.set()


class Seam:
    """Joins one model's text to another's. Asked to go on, many begin the sentence or the whole answer again."""

    def __init__(self, written: str) -> None:
        self._written, self._held, self._joined = written, "", not written.strip()
        self._letters = ""
        self._words: list[tuple[int, int]] = []  # where each starts, in the text and in its letters
        for word in WORD.finditer(written):
            self._words.append((word.start(), len(self._letters)))
            self._letters += _letters(word[0])

    def feed(self, text: str) -> str:
        """The new text, held back for as long as it may be a repeat."""
        if self._joined:
            return text
        self._held += text
        held = _letters(self._held)
        if not held or any(self._letters.startswith(held, offset) for _, offset in self._words):
            return ""
        return self._join(held)

    def close(self) -> str:
        held = _letters(self._held)
        if self._joined or len(held) >= LONG_MATCH:
            return ""
        return self._join(held) if held else self._held

    def _join(self, held: str) -> str:
        self._joined = True
        alike = [(start, offset) for start, offset in self._words if self._letters[offset] == held[0]]
        repeated = max((self._repeat(start, self._letters[offset:], held) for start, offset in alike), default=0)
        rest, written = self._held[repeated:], self._written
        if repeated and not written[-1].isalnum():  # the marks after the last word have been written too
            gap, rest = re.split(r"(?=[^\W_]|\Z)", rest, maxsplit=1)
            return (" " if re.search(r"\s", gap) and not written[-1].isspace() else "") + rest
        return f" {rest}" if not repeated and rest[:1].isalnum() and not written[-1].isspace() else rest

    def _repeat(self, start: int, ending: str, held: str) -> int:
        """How many of the held characters say again what was written from `start`."""
        same = next((count for count, (a, b) in enumerate(zip(ending, held, strict=False)) if a != b), None)
        places = [index for index, character in enumerate(self._held) if character.isalnum()]
        if same is None:
            return places[len(ending) - 1] + 1 if len(ending) <= len(held) else 0
        text = self._held[: places[same]]
        if ends := [*SENTENCE_END.finditer(text)]:  # whole sentences, and then something new
            return ends[-1].start()
        in_last_sentence = not SENTENCE_END.search(self._written[start:] + " ")
        return len(re.sub(r"\W*\w*\Z", "", text)) if in_last_sentence and same >= LONG_MATCH else 0


def _letters(text: str) -> str:
    return "".join(character.lower()[0] for character in text if character.isalnum())
