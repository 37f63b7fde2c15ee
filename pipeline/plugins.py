"""Finds a user's own backend, by `module:attribute` or by the name of an entry point."""

import importlib
import sys
from collections.abc import Iterable
from functools import reduce
from pathlib import Path

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.trace.records import without_credentials


def installed(group: str) -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=group).names)


def import_from(folder: Path) -> None:
    """A console script's path lacks the working folder. It goes last, so that it hides no library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def load(spec: str, group: str, kind: str, built_in: Iterable[str]) -> object:
    """The plug-in that `spec` names. The error for any other name lists all the choices."""
    if (found := find(spec, group)) is None:
        raise FirstwordError(
            f"unknown {kind} {without_credentials(spec)!r}; choose {', '.join([*built_in, *installed(group)])}, "
            "a base URL such as http://localhost:8000/v1, or module:attribute for a module that Python can import"
        )
    return found


def find(spec: str, group: str) -> object | None:
    """The backend that `spec` names, or None if it names no plug-in. A class is called with no arguments."""
    from importlib.metadata import entry_points

    module, _, attribute = spec.partition(":")
    module = module.removesuffix(".py")
    points = entry_points(group=group, name=spec)
    try:
        if points:
            found = next(iter(points)).load()
        elif all(part.isidentifier() for part in [*module.split("."), *attribute.split(".")]):
            import_from(Path.cwd())
            found = reduce(getattr, attribute.split("."), importlib.import_module(module))
        else:
            return None
        backend: object = found() if isinstance(found, type) else found
    except (Exception, SystemExit) as error:  # the user's module may raise anything, or be a script that exits
        if not points and isinstance(error, ModuleNotFoundError) and error.name == module.partition(".")[0]:
            return None
        raise FirstwordError(f"cannot load {spec} ({describe(error)}); check that name and its module") from error
    return backend
