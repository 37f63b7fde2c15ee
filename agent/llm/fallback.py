"""A chain of language models: when one fails or falls silent, the next carries on from what has been written."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import anyio

from firstword.agent.llm.capabilities import ASSUMED_CONTEXT_TOKENS, prepare, stated_context, takes_tools
from firstword.agent.llm.remote import PromptTooLong
from firstword.agent.llm.running import DeadlineMissed, RunningRequest
from firstword.agent.llm.seam import Seam
from firstword.agent.llm.text_calls import without_text_calls
from firstword.pipeline.chain import Chain, Link
from firstword.pipeline.contracts import JudgesEndings, LanguageModel, Message, Prepares, ToolCall
from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.net import Refused
from firstword.pipeline.net.retries import can_wait, without_retries
from firstword.pipeline.streams import BUSY, checked, closing, shows_life
from firstword.pipeline.text import ReasoningFilter
from firstword.pipeline.trace.marks import write_off

logger = get_logger(__name__)

CONTINUE = "Your answer was cut off. Go on from exactly where it stopped. Repeat nothing, and do not mention this."
CHARACTERS_A_SECOND = 20  # brisk speech, to tell when the listener may run out of text


class FallbackLLM(Chain[LanguageModel]):
    kind = "LLM"

    @property
    def context_tokens(self) -> int | None:
        """The least room among its LLMs, since any of them may be asked. None if none of them states it."""
        stated = [stated_context(link.backend) for link in self.links if link.is_open]
        return min(tokens or ASSUMED_CONTEXT_TOKENS for tokens in stated) if any(stated) else None

    async def prepare(self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()) -> None:
        """All get ready, since a stand-in is needed at no notice."""

        async def quietly(llm: Prepares) -> None:
            try:
                with contained():
                    await prepare(llm, messages, tools)
            except Exception as error:  # if it matters, a turn meets it too, and reports it
                logger.debug("an LLM could not prepare: %s", describe(error))

        async with anyio.create_task_group() as tasks:
            for link in self.links:
                if link.ready and isinstance(link.backend, Prepares):
                    tasks.start_soon(quietly, link.backend)

    async def chance_of_ending(self, messages: list[Message], /) -> float:
        llm = self.first
        with contained():
            return await llm.chance_of_ending(messages) if isinstance(llm, JudgesEndings) else 0.0

    async def __call__(
        self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncIterator[str | ToolCall]:
        written, problem, dry_at = "", "", -math.inf
        retry_at: dict[Link[LanguageModel], float] = {}
        for link, has_deadline in self._attempts(retry_at):
            if link in retry_at:
                since = anyio.current_time()
                await anyio.sleep_until(retry_at[link])
                write_off("fallback", since)
            asked = [dict(message) for message in messages]
            if written.strip():
                asked += [{"role": "assistant", "content": written.strip()}, {"role": "user", "content": CONTINUE}]
            # Each has its own filter, or one that broke off while reasoning would hide all that the next one wrote.
            reasoning, seam = ReasoningFilter(), Seam(written)
            calls: list[ToolCall] = []  # kept until it has finished, or the next one would make them again
            longest_s = self._deadline_s if has_deadline else math.inf
            since, patience_s = anyio.current_time(), longest_s
            try:
                async with self._ask(link.backend, asked, tools) as request:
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
            except DeadlineMissed:
                problem = self._silence(patience_s)
            except PromptTooLong as error:  # it need not rest, since the next prompt may fit
                problem = describe(error)
                write_off("fallback", since)
                continue
            except Exception as error:  # a plug-in may raise anything
                problem = describe(error)
                if isinstance(error, Refused) and error.is_temporary:
                    retry_at[link] = anyio.current_time() + error.retry_after_s
            else:
                self._worked(link)
                yield seam.feed(reasoning.close()) + seam.close()
                for call in calls:
                    yield call
                return
            self._failed(link, problem, since)
            yield BUSY
        raise FirstwordError(f"every LLM failed; the last: {problem}")

    def _attempts(self, retry_at: dict[Link[LanguageModel], float]) -> Iterator[tuple[Link[LanguageModel], bool]]:
        """Each LLM in turn. Only then, once more, those whose refusal was temporary."""
        yield from self._in_turn()
        again = sorted(retry_at, key=retry_at.__getitem__)
        for link in again:
            if link.is_open and can_wait(retry_at[link] - anyio.current_time()):
                yield link, link is not again[-1]

    def _ask(self, llm: LanguageModel, messages: list[Message], tools: Sequence[dict[str, Any]]) -> RunningRequest:
        options = {"tools": tools} if tools and takes_tools(llm) else {}
        with without_retries():  # calls are taken out first, since the filter for reasoning would drop gpt-oss's
            return RunningRequest(lambda: without_text_calls(llm(messages, **options), tools), self._tasks.start_soon)

    async def _try_out(self, backend: LanguageModel) -> None:
        with without_retries():
            async with closing(checked(backend([{"role": "user", "content": "Hi!"}]))) as stream:
                async for item in stream:
                    if shows_life(item):
                        return
                    await anyio.lowlevel.checkpoint()
