"""What an agent is made of, and whose choices win when flags or a hand-over are involved. Nothing is loaded here."""

from __future__ import annotations

import inspect
import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from firstword.agent.backends import listed
from firstword.agent.settings import Settings, chosen_settings, overridden
from firstword.agent.tools import Tool
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Turn

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.session import Session

T = TypeVar("T")
MaybeAwaited: TypeAlias = T | Awaitable[T]

OBJECTS = ("llm", "voice", "transcriber", "sink")
NOT_INHERITED = ("system", "greeting", "mcp_servers")


@dataclass(frozen=True, kw_only=True)
class Hooks:
    on_text: Callable[[str], object] | None = None
    on_turn: Callable[[Turn], object] | None = None
    on_session: Callable[[Session], object] | None = None
    context: Callable[[Session, str], MaybeAwaited[str | None]] | None = None
    prompt_filter: Callable[[Session, str], MaybeAwaited[str]] | None = None
    reply_filter: Callable[[Session, AsyncIterator[str]], AsyncIterable[str]] | None = None

    def __post_init__(self) -> None:
        for name, hook in vars(self).items():
            if hook is not None and not callable(hook):
                raise FirstwordError(f"{name} is {type(hook).__name__}, not a function; give the function, uncalled")


@dataclass(frozen=True)
class Choices:
    """What someone has named, as opposed to left at its default: settings, and backends given as objects."""

    settings: dict[str, Any] = field(default_factory=dict)
    objects: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, config: str | os.PathLike[str] | None = None, **given: Any) -> Choices:
        objects, named = split(given)
        return cls(chosen_settings(config, **named), objects)


def split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The backends that are objects, and the rest, which are settings."""
    given = {name: value for name, value in given.items() if value is not None}
    objects = {
        name: value
        for name, value in given.items()
        if name in OBJECTS and not all(isinstance(one, str) for one in listed(value))
    }
    return objects, {name: value for name, value in given.items() if name not in objects}


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    agent: Agent
    """The user's own object, which a copy under other flags still answers to."""
    settings: Settings
    objects: dict[str, Any]
    choices: Choices
    tools: dict[str, Tool]
    functions: tuple[Callable[..., Any], ...]
    hooks: Hooks
    hand_overs: tuple[Agent, ...]
    flags: Choices = Choices()

    def overridden(self, flags: Choices) -> Description:
        together = Choices(self.flags.settings | flags.settings, self.flags.objects | flags.objects)
        return replace(self._with(flags), flags=together)

    def after(self, first: Description) -> Description:
        """This agent in a session that began with `first`. It has the other's settings where it names none."""
        own = {name: getattr(self.settings, name) for name in NOT_INHERITED}
        hooks = replace(
            first.hooks,
            context=self.hooks.context,
            prompt_filter=self.hooks.prompt_filter or first.hooks.prompt_filter,  # a mask must outlast a hand-over
            reply_filter=self.hooks.reply_filter or first.hooks.reply_filter,
        )
        inherited = replace(self, settings=first.settings, objects=first.objects, hooks=hooks)
        return inherited._with(self.choices)._with(first.flags)._with(Choices(own))

    def colleagues(self) -> Iterator[Agent]:
        """The agents that it may hand over to: those that it lists, and those that its tools and hooks refer to."""
        yield from self.hand_overs
        hooks = filter(None, vars(self.hooks).values())
        yield from _referred_to([*self.functions, *hooks], type(self.agent).__mro__)

    def _with(self, choices: Choices) -> Description:
        objects = {name: value for name, value in self.objects.items() if name not in choices.settings}
        return replace(self, settings=overridden(self.settings, choices.settings), objects=objects | choices.objects)


def _referred_to(functions: list[Any], classes: Iterable[type]) -> Iterator[Any]:
    """Follows globals and closures, into small collections and into other functions of the same modules."""
    agent_class = next(each for each in classes if each.__module__.startswith("firstword."))
    modules = {getattr(function, "__module__", None) for function in functions}
    unvisited, seen = list(functions), dict[int, object]()
    while unvisited:
        if id(value := unvisited.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, agent_class):
            yield value
        elif isinstance(value, dict | list | tuple) and len(value) <= 100:
            unvisited += value.values() if isinstance(value, dict) else value
        elif isinstance(value, partial):
            unvisited += [value.func, value.args, value.keywords]
        elif inspect.ismethod(value):
            unvisited += [value.__func__, getattr(value.__self__, "__dict__", None)]
        elif inspect.isfunction(value) and value.__module__ in modules:
            names = list(_names_in(value.__code__))
            unvisited += (used := [value.__globals__.get(name) for name in names])
            holders = [vars(each) for each in used if issubclass(type(each), ModuleType | type)]
            unvisited += [holder.get(name) for holder in holders for name in names]  # such as `desks.manager`
            for cell in value.__closure__ or ():
                try:
                    unvisited.append(cell.cell_contents)
                except ValueError:  # a variable that is not yet assigned
                    continue


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
