"""Finds the user's own agent by `module:attribute`, and puts the command's flags over it."""

import difflib
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from firstword.agent.agent import Agent, flags_may_follow
from firstword.agent.settings import Settings, load_settings
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import log_fault
from firstword.pipeline.plugins import import_from


def agent_with(agent: Agent | str | None = None, **flags: Any) -> Agent:
    """`agent`, or a plain one. `flags` are keywords of `Agent`'s that replace backends and settings."""
    if agent is None:
        return Agent(**flags)
    if not isinstance(agent, Agent | str):
        raise FirstwordError(f"the agent is {type(agent).__name__}; give an Agent, or its module:attribute")
    return (load_agent(agent) if isinstance(agent, str) else agent).overridden(**flags)


def settings_of(flags: dict[str, Any]) -> Settings:
    """Those that `agent_with` would give."""
    return agent_with(**flags).settings if flags.get("agent") else load_settings(**flags)


def load_agent(spec: str) -> Agent:
    name, _, attribute = spec.strip().rpartition(":")
    if not name or not all(part.isidentifier() for part in attribute.split(".")):
        example = f"{Path(name or attribute or 'luigi').stem}:agent"
        raise FirstwordError(f"the agent {spec!r} is not written as module:attribute; write it like {example}")
    found: object = (module := _imported(name))
    for part in attribute.split("."):
        if not hasattr(found, part):
            agents = [each for each, value in vars(module).items() if isinstance(value, Agent)]
            close = difflib.get_close_matches(part, agents, 1)
            fix = f"its agents are {', '.join(agents)}" if agents else "it holds no Agent, so make one there"
            raise FirstwordError(
                f"the module {name} has no attribute {attribute!r}; {f'did you mean {close[0]!r}?' if close else fix}"
            )
        found = getattr(found, part)
    if not isinstance(found, Agent):
        raise FirstwordError(f"{spec} is of type {type(found).__name__}, not an Agent; name one that Agent(...) made")
    return found


def _imported(name: str) -> ModuleType:
    """`name` may also be a file's path."""
    path = Path(name).expanduser()
    is_path = path.suffix == ".py" or len(path.parts) > 1
    folder, module = (path.parent.resolve(), path.name.removesuffix(".py")) if is_path else (Path.cwd(), name)
    if not all(module.split(".")):
        raise FirstwordError(f"{name!r} is not a module's name; write it like luigi, or like shop.luigi")
    import_from(folder)
    importlib.invalidate_caches()
    try:
        with unchecked():
            imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise FirstwordError(f"there is no module {module} in {folder}; run this where its file is") from None
        log_fault(f"Importing {module}", error, even_ours=True)
        raise FirstwordError(f"the module {module} raised {describe(error)}; its traceback is above") from error
    own = folder / f"{module}.py"
    if own.is_file() and own.resolve() != Path(getattr(imported, "__file__", None) or "").resolve():
        raise FirstwordError(f"Python has another module named {module}, which hides {own.name}; rename the file")
    return imported


@contextmanager
def unchecked() -> Iterator[None]:
    token = flags_may_follow.set(True)
    try:
        yield
    finally:
        flags_may_follow.reset(token)
