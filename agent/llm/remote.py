"""A language model behind any OpenAI-compatible server, with a connection that is kept warm."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

import anyio

from firstword.agent.llm.chunks import BrokenReply, ChunkReader
from firstword.agent.llm.messages import alternating
from firstword.agent.llm.services import Service
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from httpx2 import Response

    from firstword.agent.llm.connection import Connection

WATCH_S = 0.2  # how often to look at the idle socket, which sends nothing
REFRESH_S = 45  # routers and load balancers forget a silent connection, often after a minute
STAY_WARM_S = 15 * 60  # after the latest turn
PRELOAD_S = 60
TAIL_S = 0.1  # the wait for the end of a finished response, which saves its connection
UNNAMED_MODEL = "default"  # a server that lists no model ignores the name


class RemoteLLM:
    def __init__(self, service: Service, *, max_tokens: int | None = None, temperature: float | None = None) -> None:
        self._service = service
        self._model = service.model
        options = {
            service.limit_parameter: max_tokens,
            "temperature": temperature,
            "reasoning_effort": service.reasoning_effort,
        }
        self._options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        self._entered: Connection | None = None
        self._busy = 0  # requests under way
        self._last_request = 0.0
        self._left_open = False
        self._warm_until = -math.inf

    async def __aenter__(self) -> Self:
        self._entered = await workers.load(self._make_connection)
        self._warm_until = -math.inf
        self._tasks = await anyio.create_task_group().__aenter__()
        self._tasks.start_soon(self._keep_warm)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._connection.close_after(self._tasks)
        finally:
            self._entered = None

    async def prepare(self, messages: list[Message], /) -> None:
        """Open a connection, and from now on keep one open. A fault is left for the next turn to report."""
        self._warm_until = anyio.current_time() + STAY_WARM_S
        if not self._connection.is_open:
            await self._warm()

    async def check(self) -> None:
        """Raise if the server does not answer or refuses the key. It sends no chat request."""
        from firstword.agent.llm.connection import Refused

        try:
            models = await self._connection.list_models()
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
        connection = self._connection
        reader, ends_open = ChunkReader(), False
        with self._in_use():
            response = await self._request(messages, tools)
            body = response.aiter_bytes()
            try:
                while reader.finish_reason is None:
                    data = await connection.read(body)
                    for text in reader.feed(data or b"\n"):  # the last line may lack its end
                        yield text
                        ends_open = not text[-1].isspace()
                    if tools and ends_open and reader.calling:
                        ends_open = False
                        yield "\n\n"  # ends the sentence, so that it is spoken while the arguments are written
                    if not data:
                        break
                with anyio.move_on_after(TAIL_S):
                    while await connection.read(body):
                        pass
                calls = reader.finish()
            except BrokenReply as error:
                raise connection.failure(str(error), "try again, or check the server and its settings") from None
            finally:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
                    await body.aclose()
        for call in calls:
            yield call

    @property
    def _connection(self) -> "Connection":
        if self._entered is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        return self._entered

    def _make_connection(self) -> "Connection":
        from firstword.agent.llm.connection import Connection

        return Connection(self._service)

    async def _request(self, messages: list[Message], tools: Sequence[dict[str, Any]]) -> "Response":
        from firstword.agent.llm.connection import Refused

        if self._model is None:
            with suppress(FirstwordError):  # the request itself will say what is wrong
                await self.check()
        while True:
            options = self._options
            body = {"model": self._model or UNNAMED_MODEL, "messages": messages, "stream": True, **options}
            if tools:
                body["tools"] = list(tools)
            try:
                response = await self._connection.post("/chat/completions", body, stream=True)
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

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        connection = self._connection
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self._last_request = anyio.current_time()
            self._left_open = connection.is_open

    async def _warm(self) -> None:
        with self._in_use(), suppress(FirstwordError):
            await self.check()
            if url := self._service.preload_url:
                with anyio.move_on_after(PRELOAD_S):
                    await self._connection.post(url, {"model": self._model, "stream": False})

    async def _keep_warm(self) -> None:
        """Between turns, replace a connection that the server drops, and refresh one that has long been silent."""
        while True:
            await anyio.sleep(WATCH_S)
            now = anyio.current_time()
            if self._busy or now > self._warm_until:
                continue
            # A server that is down, or that closes every connection at once, is only tried at each refresh.
            if (self._left_open and not self._connection.is_open) or now > self._last_request + REFRESH_S:
                await self._warm()


def _without_objection(options: dict[str, Any], objection: str) -> dict[str, Any]:
    """The options, changed as a server's 400 asks. A base URL does not say which dialect is behind it."""
    options = dict(options)
    if "max_tokens" in options and "max_completion_tokens" in objection:
        options["max_completion_tokens"] = options.pop("max_tokens")
    elif "think" in objection or "reasoning" in objection:
        options.pop("reasoning_effort", None)
    return options
