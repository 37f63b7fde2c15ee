"""The TOML file that describes a two-stage voice."""

import json
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from firstword.pipeline.errors import FirstwordError
from firstword.tts.local import text_of

# What each graph's inputs can be filled with, besides numbers. The first is its main input.
FILLERS = {"acoustic": ("ids", "length", "speed", "1/speed"), "vocoder": ("frames", "length")}

Symbols: TypeAlias = dict[str, int]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Text(_Table):
    symbols: Any
    units: Literal["phonemes", "characters"] = "phonemes"
    start: str | None = None
    end: str | None = None
    blank: str | None = None


class Graph(_Table):
    model: str
    inputs: dict[str, Any] = {}
    output: str | None = None


class Acoustic(Graph):
    durations: str | None = None


class Description(_Table):
    language: str
    sample_rate: Annotated[int, Field(ge=8_000, le=96_000)]
    text: Text
    acoustic: Acoustic
    vocoder: Graph


def read(path: Path) -> Description:
    """The description, with its symbols as a table and its models as whole paths."""
    try:
        description = Description.model_validate(tomllib.loads(text_of(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FirstwordError(f"{path} is not TOML ({error}); correct it") from error
    except ValidationError as error:
        faults = ", ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg'].lower()}" for each in error.errors()[:3])
        raise FirstwordError(f"{path} does not describe a voice ({' '.join(faults.split())}); correct it") from error
    text = description.text
    text.symbols = _symbols(text.symbols, path)
    for key in ("start", "end", "blank"):
        if (symbol := getattr(text, key)) is not None and symbol not in text.symbols:
            raise FirstwordError(f"text.{key} in {path} is {symbol!r}, which is not a symbol; add it or leave it out")
    for part, fillers in FILLERS.items():
        graph = getattr(description, part)
        graph.model = str(path.parent / Path(graph.model).expanduser())
        if not Path(graph.model).is_file():
            raise FirstwordError(f"{graph.model} is missing; correct {part}.model in {path}")
        for name, value in graph.inputs.items():
            values = value if isinstance(value, list) else [value]
            if not all(isinstance(each, int | float) or each in fillers[isinstance(value, list) :] for each in values):
                choices = ", ".join(map(repr, fillers))
                raise FirstwordError(f"the {part} input {name!r} in {path} is {value!r}; give numbers, or {choices}")
    return description


def _symbols(given: Any, description: Path) -> Symbols:
    """A table of ids, a list in the order of its ids, or the name of a file with either."""
    source = description
    if isinstance(given, str):
        source = description.parent / Path(given).expanduser()
        text = text_of(source)
        try:
            given = json.loads(text) if source.suffix.lower() == ".json" else _listed(text)
        except (ValueError, RecursionError) as error:
            raise FirstwordError(f"{source} is not JSON ({error}); correct it") from error
    if isinstance(given, list) and all(isinstance(symbol, str) for symbol in given):
        given = {symbol: index for index, symbol in enumerate(given)}
    if not isinstance(given, dict) or not any(given) or not all(type(each) is int for each in given.values()):
        raise FirstwordError(f"{source} has no usable symbols; give a list of them, or a table of their ids")
    return given


def _listed(text: str) -> Symbols | list[str]:
    """A symbol on each line, with or without its id after it."""
    lines = re.split(r"\r\n|\r|\n", text.rstrip("\r\n"))
    numbered = [re.fullmatch(r"(.*)[ \t](\d+)\s*", line) for line in lines if line.strip()]
    return {line[1] or " ": int(line[2]) for line in numbered if line} if all(numbered) else lines
