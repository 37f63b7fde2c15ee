"""A language model behind any OpenAI-compatible server, with a connection that is kept warm."""

import json
import math
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import anyio

from firstword.agent.llm.chunks import BrokenReply, ChunkReader
from firstword.agent.llm.listing import context_of, contexts_in
from firstword.agent.llm.messages import alternating
from firstword.agent.llm.parameters import Parameters
from firstword.agent.llm.services import LLMService
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import Refused
from firstword.pipeline.net.background import background_tasks, http_client
from firstword.pipeline.net.retries import RetryAfter, may_retry, resending_if_stale
from firstword.pipeline.streams import BUSY
from firstword.pipeline.trace.marks import add_usage, stage

if TYPE_CHECKING:
    from httpx2 import Response

    from firstword.pipeline.net.http import HttpClient

LISTING_S = 3
STAY_WARM_S = 15 * 60  # after the latest turn
PRELOAD_S = 60
BUSY_EVERY_S = 0.1  # while chunks come that hold nothing to speak
TAIL_S = 2.0  # the wait for the end of a finished response, which holds the usage and saves the connection
TAIL_IN_REPLY_S = 0.003  # the part of that wait that the reply shares; a tool's result may need the connection next
REPLY_TOKENS = 512  # the room that is kept for a reply with no `max_tokens`
UNNAMED_MODEL = "default"  # a server that lists no model ignores the name
TOO_LONG = re.compile(
    r"context[ _](length|size|window)|context is full|(prompt|input) is too long|reduce the length|input token count",
    re.IGNORECASE,
)
TEMPLATE_FAILED = re.compile(r"template|jinja|\brole|alternat|system message|user query", re.IGNORECASE)


class PromptTooLong(Refused):
    """The fault is the request's, and the server is as well as it was."""


class RemoteLLM(anyio.AsyncContextManagerMixin):
    def __init__(
        self,
        service: LLMService,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self._service = service
        self._model = service.model
        self._parameters = Parameters(service, parameters or {}, max_tokens, temperature)
        self._strict_roles = service.strict_roles
        self._context: int | None = None
        self._retry_after = RetryAfter()
        self._entered: HttpClient | None = None
        self._warm_until = -math.inf

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        headers = {**self._service.bearer, **self._service.own_headers}
        async with await http_client(self._service, headers) as client, background_tasks() as self._tasks:
            self._entered, self._warm_until = client, -math.inf
            self._tasks.start_soon(self._keep_warm, client)
            try:
                yield self
            finally:
                self._entered = None

    @property
    def context_tokens(self) -> int | None:
        """What the server said when it was last warmed, less the room for a reply."""
        if self._context is None:
            return None
        sent = self._parameters.for_request(with_tools=False)
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens")
        return self._context - min(limit if isinstance(limit, int) else REPLY_TOKENS, self._context // 2)

    async def prepare(self, messages: list[Message], /) -> None:
        """Open a connection, and from now on keep one open. A fault is left for the next turn to report."""
        self._warm_until = anyio.current_time() + STAY_WARM_S
        if not self._client.is_open:
            await self._warm()

    async def check(self) -> None:
        """Raise if the server does not answer or refuses the key. It sends no chat request."""
        try:
            contexts = await self._list("/models")
        except Refused as error:
            if error.status == 401:
                raise
            if error.status not in (429, 502, 503, 504):  # it has no list, as opposed to none just now
                self._model = self._model or UNNAMED_MODEL
        else:
            self._model = self._model or next(iter(contexts), UNNAMED_MODEL)
            self._context = context_of(self._model, contexts) or self._context

    async def __call__(
        self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncIterator[str | ToolCall]:
        for is_retry in (False, True):
            await self._retry_after.wait()
            has_spoken = False
            try:
                async with aclosing(self._answer(messages, tools)) as answer:
                    async for item in answer:
                        has_spoken = has_spoken or item is not BUSY
                        yield item
                return
            except Refused as refusal:
                if _is_too_long(refusal):
                    fix = "shorten the prompt, lower history_tokens, or give the model a larger context"
                    failure = self._service.failure(f"has no room for this prompt ({refusal.detail})", fix)
                    raise PromptTooLong(str(failure), None, refusal.detail) from None
                self._retry_after.note(refusal)
                if is_retry or has_spoken or not may_retry(refusal):
                    raise

    @property
    def _client(self) -> "HttpClient":
        if self._entered is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        return self._entered

    async def _answer(self, messages: list[Message], tools: Sequence[dict[str, Any]]) -> AsyncGenerator[str | ToolCall]:
        reader, ends_open, busy_at = ChunkReader(), False, anyio.current_time()
        async with AsyncExitStack() as stack:
            response = await self._request(stack, messages, tools)
            body = await stack.enter_async_context(aclosing(response.aiter_bytes()))
            stack.callback(lambda: add_usage(**reader.usage))
            try:
                with ExitStack() as reasoning:
                    while reader.finish_reason is None:
                        data, was_reasoning, unspoken = await _next_bytes(body), reader.reasoning, reader.unspoken
                        for text in reader.feed(data or b"\n"):  # the last line may lack its end
                            reasoning.close()
                            was_reasoning = False
                            yield text
                            ends_open = not text[-1].isspace()
                        if not reader.reasoning:
                            reasoning.close()
                        elif not was_reasoning:
                            reasoning.enter_context(stage("reasoning"))
                        if tools and ends_open and reader.calling:
                            ends_open = False
                            yield "\n\n"  # ends the sentence, so that it is spoken while the arguments are written
                        if reader.unspoken > unspoken and anyio.current_time() > busy_at + BUSY_EVERY_S:
                            busy_at = anyio.current_time()
                            yield BUSY
                        if not data:
                            break
                calls = reader.finish()
            except BrokenReply as error:
                failure = self._service.failure(str(error), "try again, or check the server and its settings")
                raise Refused(str(failure), error.status, str(error)) from None
            self._tasks.start_soon(_read_tail, stack.pop_all(), body, reader, closed := anyio.Event())
        with anyio.move_on_after(TAIL_IN_REPLY_S):
            await closed.wait()
        for call in calls:
            yield call

    async def _request(
        self, stack: AsyncExitStack, messages: list[Message], tools: Sequence[dict[str, Any]]
    ) -> "Response":
        """Sends it again for as long as a refusal shows something of ours that can be put another way."""
        if not self._model:
            with suppress(FirstwordError):  # the request itself will say what is wrong
                await self.check()
        # llama.cpp would take an assistant's message at the end for the start of its own answer.
        strict = self._strict_roles or not messages or messages[-1]["role"] == "assistant"
        refused_for_roles = False
        while True:
            parameters = self._parameters.for_request(with_tools=bool(tools))
            sent = self._service.adapt_calls(alternating(messages) if strict else messages)
            body = {"model": self._model or UNNAMED_MODEL, "messages": sent, "stream": True, **parameters}
            if tools:
                body["tools"] = list(tools)
            try:
                response = await resending_if_stale(partial(self._post, stack, body))
            except Refused as error:
                if not _is_objection(error):
                    raise
                if parameters == self._parameters.for_request(with_tools=bool(tools)):  # or another turn has seen to it
                    self._parameters.give_way(error.detail)
                if parameters == self._parameters.for_request(with_tools=bool(tools)):
                    if strict or alternating(messages) == messages:
                        raise
                    strict = refused_for_roles = True
            else:
                self._model = body["model"]  # it worked, so later turns need not look for another
                self._strict_roles = self._strict_roles or refused_for_roles
                return response

    async def _post(self, stack: AsyncExitStack, body: dict[str, Any]) -> "Response":
        content = json.dumps(body, separators=(",", ":")).encode()  # as ASCII, which half of a character survives
        headers = {"Content-Type": "application/json"}
        request = self._client.stream("POST", "/chat/completions", content=content, headers=headers)
        return await stack.enter_async_context(request)

    async def _list(self, path: str) -> dict[str, int | None]:
        with anyio.move_on_after(LISTING_S):
            return contexts_in(await resending_if_stale(partial(self._client.fetch, "GET", path)))
        raise self._service.unreachable(f"does not answer within {LISTING_S} s")

    async def _warm(self) -> None:
        with suppress(FirstwordError):
            await self.check()
            if api := self._service.ollama_api:
                with anyio.move_on_after(PRELOAD_S):
                    await self._client.fetch("POST", f"{api}/generate", json={"model": self._model, "stream": False})
                loaded = await self._list(f"{api}/ps")
                self._context = loaded.get(self._model) or loaded.get(f"{self._model}:latest") or self._context

    async def _keep_warm(self, client: "HttpClient") -> None:
        while True:
            await client.until_cold()
            if anyio.current_time() < self._warm_until:
                await self._warm()


def _is_objection(refusal: Refused) -> bool:
    """Whether the request's form may be at fault. Some servers answer 500 when a chat template raises."""
    in_template = refusal.status == 500 and bool(TEMPLATE_FAILED.search(refusal.detail))
    return (refusal.status in (400, 422) or in_template) and not _is_too_long(refusal)


def _is_too_long(refusal: Refused) -> bool:
    return refusal.status != 429 and bool(TOO_LONG.search(refusal.detail))


async def _read_tail(
    response: AsyncExitStack, body: AsyncIterator[bytes], reader: ChunkReader, closed: anyio.Event
) -> None:
    async with response:
        with anyio.move_on_after(TAIL_S), suppress(BrokenReply):
            while data := await _next_bytes(body):
                for _ in reader.feed(data):
                    pass
    closed.set()


async def _next_bytes(body: AsyncIterator[bytes]) -> bytes:
    """Empty at the response's end, whether that was clean or not: the reader knows if the reply is whole."""
    from httpx2 import RequestError

    try:
        return await anext(body, b"")
    except (RequestError, OSError):
        return b""
