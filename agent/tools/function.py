"""Plain Python functions as tools."""

import inspect
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Annotated, Any, TypeVar, cast, get_args, overload

from firstword.agent import user_code
from firstword.pipeline.errors import FirstwordError, describe

F = TypeVar("F", bound=Callable[..., Any])

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OPTIONS = "__firstword_tool__"


@dataclass(frozen=True)
class ToolOptions:
    say: str | None = None
    after_s: float = 0.7
    timeout_s: float | None = None
    background: bool = False
    confirm: str | bool = False


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[str, object], Awaitable[str]]
    """Takes the arguments as JSON, and the session."""
    origin: str = "a function"
    options: ToolOptions = ToolOptions()
    check: Callable[[str], dict[str, Any]] | None = None
    """Gives the arguments as values, or raises `BadArguments`."""

    @property
    def declaration(self) -> dict[str, Any]:
        declared = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": declared}


class BadArguments(FirstwordError):
    pass


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    say: str | None = None,
    after_s: float = 0.7,
    timeout_s: float | None = None,
    background: bool = False,
    confirm: str | bool = False,
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    say: str | None = None,
    after_s: float = 0.7,
    timeout_s: float | None = None,
    background: bool = False,
    confirm: str | bool = False,
) -> F | Callable[[F], F]:
    """Says how a tool is run. The function itself is returned, and can be called as before.

    `say` is spoken if the tool is still running after `after_s`. `timeout_s` replaces the setting `tool_timeout_s`.
    With `background`, the reply goes on at once, and the result is told when the caller is silent.
    With `confirm`, it runs only once the caller has said yes to that question, in which `{name}` is an argument.
    """
    if not after_s >= 0 or not (timeout_s is None or timeout_s > 0):
        raise FirstwordError("a tool's after_s must be 0 or more, and its timeout_s above 0; give them in seconds")

    def decorate(function: F) -> F:
        if not callable(function):
            raise FirstwordError(f'{function!r} cannot be a tool; name each option, as in @tool(say="Let me look.")')
        if inspect.ismethod(function):  # it takes no attribute, and its function is every instance's
            function = cast(F, update_wrapper(partial(function), function))
        setattr(function, _OPTIONS, ToolOptions(say, after_s, timeout_s, background, confirm))
        return function

    return decorate(function) if function else decorate


def function_tool(function: Callable[..., Any], session_type: type) -> Tool:
    """Its name, docstring and parameters' types are what the model is told, but for those of `session_type`."""
    import pydantic
    from pydantic_core import to_json

    name = getattr(function, "__name__", "")
    if not callable(function) or not NAME.fullmatch(name):
        raise FirstwordError(f"{function!r} cannot be a tool; give a function with a plain name, made with `def`")
    if inspect.isasyncgenfunction(function):
        raise FirstwordError(f"the tool {name} yields, so it would never run; return its result")
    try:
        fields, hidden = _parameters(function, session_type)
        model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema()
    except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = describe(error).partition(". ")[0]
        raise FirstwordError(
            f"cannot describe the tool {name} ({cause}); give it named parameters of types that JSON can hold"
        ) from error
    options = getattr(function, _OPTIONS, ToolOptions())
    _check_question(name, options, schema)

    def check(arguments: str) -> dict[str, Any]:
        try:
            values = model.model_validate_json(arguments.strip() or "{}")
        except pydantic.ValidationError as error:
            problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
            raise BadArguments(f"bad arguments ({'; '.join(problems)})") from None
        return {field.removeprefix("arg_"): value for field, value in values}

    async def run(arguments: str, session: object) -> str:
        result = await user_code.call(function, **check(arguments), **dict.fromkeys(hidden, session))
        return result if isinstance(result, str) else to_json(result, fallback=_plain).decode()

    return Tool(name, inspect.getdoc(function) or "", schema, run, options=options, check=check)


def _plain(value: Any) -> object:
    """For what pydantic cannot write. The `str` of a database's row has none of its values."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, Collection):
        return str(value)
    return {key: value[key] for key in value.keys()} if hasattr(value, "keys") else list(value)  # type: ignore[index]  # noqa: SIM118


def _parameters(function: Callable[..., Any], session_type: type) -> tuple[dict[str, Any], list[str]]:
    """A pydantic model's fields, and the names that get the session. A prefix allows a name such as `json`."""
    from pydantic import Field

    fields, hidden = {}, []
    known = {session_type.__name__: session_type}  # it may have been imported only for type checkers
    for name, parameter in inspect.signature(function, eval_str=True, locals=known).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter} is {parameter.kind.description}")
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        if session_type in (kind, *get_args(kind)):
            hidden.append(name)
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"arg_{name}"] = (Annotated[kind, Field(alias=name)], default)
    return fields, hidden


def _check_question(name: str, options: ToolOptions, schema: dict[str, Any]) -> None:
    if isinstance(options.confirm, str):
        for field in re.findall(r"(?<!\{)\{(\w*)", options.confirm):
            if field not in schema.get("properties", ()):
                raise FirstwordError(f"the question of the tool {name} has {{{field}}}; name one of its parameters")
