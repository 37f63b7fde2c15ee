"""The tools of an MCP server, over its standard input or over HTTP. All sessions share one connection."""

import json
import os
import shlex
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import takewhile
from typing import Any, Self

import anyio
from anyio.abc import TaskStatus

from firstword.agent.tools.function import BadArguments, Tool
from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.inference import workers
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import Signal
from firstword.pipeline.trace.records import without_credentials

logger = get_logger(__name__)

KEYS = {"command": (str, list), "url": (str,), "tools": (list,), "env": (dict,), "headers": (dict,)}
START_S = 60.0  # a launcher such as npx may first download the server
FIRST_REST_S, LONGEST_REST_S = 0.1, 30.0
MOST_PAGES = 100


class McpServer(anyio.AsyncContextManagerMixin):
    """`spec` is a command line, a URL, or a table with `command` or `url` and perhaps `tools`, `env` or `headers`."""

    def __init__(self, spec: str | dict[str, Any]) -> None:
        if isinstance(spec, str):
            spec = {"url" if spec.strip().lower().startswith(("http://", "https://")) else "command": spec.strip()}
        wrong = [key for key, value in spec.items() if not isinstance(value, KEYS.get(key, ()))]
        if wrong or ("command" in spec) == ("url" in spec):
            raise FirstwordError(
                f"an entry of mcp_servers has {f'a bad key or value, {wrong[0]!r}' if wrong else 'no one address'}; "
                "give `command` or `url`, and perhaps a list `tools` and a table `env` or `headers`"
            )
        self.tools: list[Tool] = []
        # A port or a version is a number in TOML.
        tables = {
            key: {name: str(each) for name, each in spec[key].items()} for key in ("env", "headers") if key in spec
        }
        self._spec: dict[str, Any] = spec | tables
        self._command = _words(spec["command"]) if "command" in spec else []
        # An option's value may be a key, so only the program and its script or package are named.
        plain = [word for word in self._command if word not in ("-y", "-m")]
        shown = [*takewhile(lambda word: not word.startswith("-") and "=" not in word, plain)][:2]
        self.name = f"the MCP server {without_credentials(spec.get('url') or ' '.join(shown))}"
        self._client: Any = None
        self._changed = Signal()

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        await workers.load(partial(import_module, "mcp"))
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                await tasks.start(self._keep_connected)
                try:
                    yield self
                finally:
                    tasks.cancel_scope.cancel()

    async def _keep_connected(self, *, task_status: TaskStatus[None]) -> None:
        started, rest_s = False, FIRST_REST_S
        while True:
            cause, began = "it closed the connection", anyio.current_time()
            try:
                with anyio.move_on_after(START_S) as starting:
                    async with self._connected() as client:
                        if not started:
                            self.tools = self._allowed(await _listed(client))
                            started = True
                            task_status.started()
                        starting.deadline, self._client = float("inf"), client
                        self._changed.notify()
                        while self._client:
                            await self._changed.wait()
                cause = f"no answer in {START_S:g} s" if starting.cancelled_caught else cause
            except Exception as error:
                cause = self._without_keys(describe(error))
            self._client = None
            if not started:
                raise FirstwordError(f"cannot start {self.name} ({cause}); check its entry in mcp_servers")
            rest_s = FIRST_REST_S if anyio.current_time() > began + LONGEST_REST_S else min(2 * rest_s, LONGEST_REST_S)
            logger.warning("Starting %s again in %.1f s (%s)", self.name, rest_s, cause)
            await anyio.sleep(rest_s)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        import httpx2
        import mcp
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        async with AsyncExitStack() as stack:
            if self._command:
                program, *arguments = self._command
                child = mcp.StdioServerParameters(command=program, args=arguments, env=self._spec.get("env"))
                transport = stdio_client(child, sys.__stderr__ or sys.stderr)
            else:
                http = httpx2.AsyncClient(headers=self._spec.get("headers"), timeout=httpx2.Timeout(10, read=300))
                await stack.enter_async_context(http)
                transport = streamable_http_client(self._spec["url"], http_client=http, keep_open_on_network_error=True)
            yield await stack.enter_async_context(mcp.Client(_until_closed(transport, self._lose)))

    def _lose(self) -> None:
        self._client = None
        self._changed.notify()

    def _allowed(self, listed: list[Any]) -> list[Tool]:
        names = [tool.name for tool in listed]
        wanted = self._spec.get("tools", names)
        if missing := [name for name in wanted if name not in names]:
            raise FirstwordError(f"it has no tool {missing[0]!r}, but only {', '.join(names)}")
        return [
            Tool(
                _plain(tool.name), tool.description or "", tool.input_schema, partial(self._call, tool.name), self.name
            )
            for tool in listed
            if tool.name in wanted
        ]

    async def _call(self, name: str, arguments: str, session: object) -> str:
        """A call that meets a dying server is not made again, since it may have taken effect."""
        import mcp

        try:
            values = {**json.loads(arguments.strip() or "{}")}
        except (ValueError, TypeError):
            raise BadArguments("bad arguments (they are not a JSON object)") from None
        while not (client := self._client):
            await self._changed.wait()
        try:
            result = await client.call_tool(name, values)
        except mcp.MCPError as error:
            if isinstance(error, mcp.ConnectionClosedError | mcp.SessionNotFoundError) and client is self._client:
                self._lose()
            raise FirstwordError(f"the tool's server failed ({self._without_keys(describe(error))})") from None
        text = "\n".join(map(_as_text, result.content)) or json.dumps(result.structured_content)
        return f"Error: {text}" if result.is_error else text

    def _without_keys(self, text: str) -> str:
        url = self._spec.get("url", "")
        for secret in (*self._spec.get("headers", {}).values(), *self._spec.get("env", {}).values()):
            text = text.replace(secret, "[key]") if len(secret) > 7 else text
        return text.replace(url, without_credentials(url))


@asynccontextmanager
async def _until_closed(transport: Any, on_close: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
    """The package notices a dead child only at the next call. This sees the end of its output."""

    async def forward() -> None:
        with send, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for message in read:
                await send.send(message)
        on_close()

    send, receive = anyio.create_memory_object_stream[Any]()
    async with transport as (read, write), anyio.create_task_group() as tasks:
        tasks.start_soon(forward)
        with receive:
            yield receive, write
        tasks.cancel_scope.cancel()


async def _listed(client: Any) -> list[Any]:
    tools, cursor = [], None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _words(command: str | list[Any]) -> list[str]:
    try:
        words = command if isinstance(command, list) else shlex.split(command, posix=os.name != "nt")
    except ValueError as error:
        raise FirstwordError(f"cannot read a command in mcp_servers ({error}); close its quotes") from None
    if not words:
        raise FirstwordError("a command in mcp_servers is empty; give a command line, or a URL")
    return [os.path.expanduser(str(word).strip('"')) for word in words]  # noqa: PTH111


def _plain(name: str) -> str:
    """MCP allows dots and slashes in a name, and LLM services do not."""
    return "".join(each if (each.isascii() and each.isalnum()) or each == "-" else "_" for each in name)[:64]


def _as_text(part: Any) -> str:
    inner = getattr(part, "resource", part)
    text: str | None = getattr(inner, "text", None)
    return text if text is not None else f"[{part.type}: {getattr(inner, 'uri', 'not shown')}]"
