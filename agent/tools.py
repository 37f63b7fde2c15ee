"""Plain Python functions as tools: how a model is told of them, and how its calls are run."""

import inspect
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import anyio
from anyio import to_thread

from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError, describe

LONGEST_RESULT = 20_000  # characters
UNFINISHED = "This call is still running. Do not make it again."


class Tool:
    """Its name, docstring and parameters' types are what the model is told."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import pydantic

        self.name: str = getattr(function, "__name__", "")
        if not callable(function) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise FirstwordError(f"{function!r} cannot be a tool; give a function with a plain name, made with `def`")
        self._function = function
        try:
            self._arguments = pydantic.create_model(
                self.name, __config__=pydantic.ConfigDict(extra="forbid"), **_fields(function)
            )
            schema = self._arguments.model_json_schema()
        except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
            cause = describe(error).partition(". ")[0]
            raise FirstwordError(
                f"cannot describe the tool {self.name} ({cause}); give it named parameters of types that JSON can hold"
            ) from error
        declared = {"name": self.name, "description": inspect.getdoc(function) or "", "parameters": schema}
        self.declaration = {"type": "function", "function": declared}

    async def run(self, arguments: str) -> str:
        from pydantic import ValidationError
        from pydantic_core import to_json

        try:
            checked = self._arguments.model_validate_json(arguments.strip() or "{}")
        except ValidationError as error:
            problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
            return f"Error: bad arguments ({'; '.join(problems)})"
        call = partial(self._function, **{name.removeprefix("arg_"): value for name, value in checked})
        # A thread cannot be stopped, so one that is past its time is left to finish alone.
        result = call() if inspect.iscoroutinefunction(call) else await to_thread.run_sync(call, abandon_on_cancel=True)
        if inspect.isawaitable(result):
            result = await result
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()


def _fields(function: Callable[..., Any]) -> dict[str, Any]:
    """The parameters as a model's fields. The prefix lets one have a name that pydantic keeps, such as `json`."""
    from pydantic import Field

    fields = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter} is {parameter.kind.description}")
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"arg_{name}"] = (Annotated[kind, Field(alias=name)], default)
    return fields


@dataclass
class _Run:
    done: anyio.Event = field(default_factory=anyio.Event)
    results: list[Message] = field(default_factory=list)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class Toolbox:
    """Runs calls in tasks that outlive the reply, so that an interruption neither loses a result nor repeats a call."""

    def __init__(self, functions: Iterable[Callable[..., Any]], timeout_s: float) -> None:
        self._tools: dict[str, Tool] = {}
        for tool in map(Tool, functions):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise FirstwordError(f"two tools are named {tool.name}; rename one")
        self.declarations = [tool.declaration for tool in self._tools.values()]
        self._timeout_s = timeout_s
        self._running: list[tuple[tuple[str, object], _Run]] = []

    def start(self, calls: list[ToolCall], start_soon: Callable[..., object]) -> list[tuple[Message, anyio.Event]]:
        """For each call, its result message, which is filled in later, and the event that says when.

        A call that is the same as one still running from an interrupted reply shares that one's result.
        """
        earlier, started = list(self._running), []
        for call in calls:
            key = (call.name, _parsed(call.arguments))
            run = next((run for other, run in earlier if other == key), None)
            if run is None:
                self._running.append((key, run := _Run()))
                start_soon(self._run, call, run)
            run.results.append({"role": "tool", "tool_call_id": call.id, "content": UNFINISHED})
            started.append((run.results[-1], run.done))
        return started

    def close(self) -> None:
        for _, run in self._running:
            run.scope.cancel()

    async def _run(self, call: ToolCall, run: _Run) -> None:
        content = "Error: the call was stopped, and may or may not have taken effect."
        try:
            with run.scope:
                content = await self._result(call)
        finally:  # the history outlives an agent that is cancelled
            if len(content) > LONGEST_RESULT:
                content = f"{content[:LONGEST_RESULT]}... (cut short)"
            for result in run.results:
                result["content"] = content
            self._running = [entry for entry in self._running if entry[1] is not run]
            run.done.set()

    async def _result(self, call: ToolCall) -> str:
        if call.name not in self._tools:
            return f"Error: there is no tool named {call.name}. The tools are: {', '.join(self._tools)}."
        with anyio.move_on_after(self._timeout_s):
            try:
                return await self._tools[call.name].run(call.arguments)
            except Exception as error:  # a tool may raise anything
                return f"Error: {describe(error)}"
        return f"Error: no result within {self._timeout_s:g} s. The call may still take effect."


def as_message(call: ToolCall) -> dict[str, Any]:
    """The call as the history holds it. Servers refuse a conversation with arguments that are not a JSON object."""
    arguments = call.arguments if isinstance(_parsed(call.arguments), dict) else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _parsed(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments
