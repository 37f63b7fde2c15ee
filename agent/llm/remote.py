"""A language model behind any OpenAI-compatible server, with a connection that is kept warm."""

import json
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import anyio

from firstword.agent.llm.chunks import BrokenReply, ChunkReader
from firstword.agent.llm.messages import alternating
from firstword.agent.llm.services import LLMService
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import Refused
from firstword.pipeline.net.background import background_tasks, http_client
from firstword.pipeline.net.retries import resending_if_stale

if TYPE_CHECKING:
    from httpx2 import Response

    from firstword.pipeline.net.http import HttpClient

LISTING_S = 3
STAY_WARM_S = 15 * 60  # after the latest turn
PRELOAD_S = 60
TAIL_S = 0.1  # the wait for the end of a finished response, which saves its connection
UNNAMED_MODEL = "default"  # a server that lists no model ignores the name


class RemoteLLM(anyio.AsyncContextManagerMixin):
    def __init__(self, service: LLMService, *, max_tokens: int | None = None, temperature: float | None = None) -> None:
        self._service = service
        self._model = service.model
        options = {
            service.limit_parameter: max_tokens,
            "temperature": temperature,
            "reasoning_effort": service.reasoning_effort,
        }
        self._options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        self._entered: HttpClient | None = None
        self._warm_until = -math.inf

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with await http_client(self._service, self._service.bearer) as client, background_tasks() as tasks:
            self._entered, self._warm_until = client, -math.inf
            tasks.start_soon(self._keep_warm, client)
            try:
                yield self
            finally:
                self._entered = None

    async def prepare(self, messages: list[Message], /) -> None:
        """Open a connection, and from now on keep one open. A fault is left for the next turn to report."""
        self._warm_until = anyio.current_time() + STAY_WARM_S
        if not self._client.is_open:
            await self._warm()

    async def check(self) -> None:
        """Raise if the server does not answer or refuses the key. It sends no chat request."""
        try:
            models = await self._list_models()
        except Refused as error:
            if error.status == 401:
                raise
            if error.status not in (429, 502, 503, 504):  # it has no list, as opposed to none just now
                self._model = self._model or UNNAMED_MODEL
        else:
            self._model = self._model or next(iter(models), UNNAMED_MODEL)

    async def __call__(
        self, messages: list[Message], /, tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncIterator[str | ToolCall]:
        reader, ends_open = ChunkReader(), False
        async with AsyncExitStack() as stack:
            response = await self._request(stack, messages, tools)
            body = await stack.enter_async_context(aclosing(response.aiter_bytes()))
            try:
                while reader.finish_reason is None:
                    data = await _next_bytes(body)
                    for text in reader.feed(data or b"\n"):  # the last line may lack its end
                        yield text
                        ends_open = not text[-1].isspace()
                    if tools and ends_open and reader.calling:
                        ends_open = False
                        yield "\n\n"  # ends the sentence, so that it is spoken while the arguments are written
                    if not data:
                        break
                with anyio.move_on_after(TAIL_S):
                    while await _next_bytes(body):
                        pass
                calls = reader.finish()
            except BrokenReply as error:
                raise self._service.failure(str(error), "try again, or check the server and its settings") from None
        for call in calls:
            yield call

    @property
    def _client(self) -> "HttpClient":
        if self._entered is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        return self._entered

    async def _list_models(self) -> list[str]:
        with anyio.move_on_after(LISTING_S):
            listing = await resending_if_stale(partial(self._client.fetch, "GET", "/models"))
            try:
                return [str(model["id"]) for model in listing["data"]]
            except (KeyError, TypeError):
                return []
        raise self._service.unreachable(f"does not answer within {LISTING_S} s")

    async def _request(
        self, stack: AsyncExitStack, messages: list[Message], tools: Sequence[dict[str, Any]]
    ) -> "Response":
        if not self._model:
            with suppress(FirstwordError):  # the request itself will say what is wrong
                await self.check()
        while True:
            options = self._options
            body = {"model": self._model or UNNAMED_MODEL, "messages": messages, "stream": True, **options}
            if tools:
                body["tools"] = list(tools)
            try:
                response = await resending_if_stale(partial(self._post, stack, body))
            except Refused as error:
                if "alternat" in error.detail and (merged := alternating(messages)) != messages:
                    messages = merged
                    continue
                if error.status != 400 or (accepted := _without_objection(options, error.detail)) == options:
                    raise
                self._options = accepted
            else:
                self._model = body["model"]  # it worked, so later turns need not look for another
                return response

    async def _post(self, stack: AsyncExitStack, body: dict[str, Any]) -> "Response":
        content = json.dumps(body, separators=(",", ":")).encode()  # as ASCII, which half of a character survives
        headers = {"Content-Type": "application/json"}
        request = self._client.stream("POST", "/chat/completions", content=content, headers=headers)
        return await stack.enter_async_context(request)

    async def _warm(self) -> None:
        with suppress(FirstwordError):
            await self.check()
            if url := self._service.preload_url:
                with anyio.move_on_after(PRELOAD_S):
                    await self._client.fetch("POST", url, json={"model": self._model, "stream": False})

    async def _keep_warm(self, client: "HttpClient") -> None:
        while True:
            await client.until_cold()
            if anyio.current_time() < self._warm_until:
                await self._warm()


async def _next_bytes(body: AsyncIterator[bytes]) -> bytes:
    """Empty at the response's end, whether that was clean or not: the reader knows if the reply is whole."""
    from httpx2 import RequestError

    try:
        return await anext(body, b"")
    except RequestError:
        return b""


def _without_objection(options: dict[str, Any], objection: str) -> dict[str, Any]:
    """The options, changed as a server's 400 asks. A base URL does not say which dialect is behind it."""
    options = dict(options)
    if "max_tokens" in options and "max_completion_tokens" in objection:
        options["max_completion_tokens"] = options.pop("max_tokens")
    elif "think" in objection or "reasoning" in objection:
        options.pop("reasoning_effort", None)
    return options
