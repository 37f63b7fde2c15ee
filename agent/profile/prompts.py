"""Reads prompts from text, CSV or JSON Lines, as people save them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from firstword.agent.files import read_text
from firstword.pipeline.errors import FirstwordError

BUILT_IN = Path(__file__).with_name("prompts.txt")
NAMES = ("prompt", "question", "query", "utterance", "input", "text", "message", "instruction", "content")
DELIMITERS = (",", ";", "\t", "|")
MOST_TITLE_ROWS = 20
# Joined files' BOMs, padding, DOS's end mark, a terminal's colours, and the fence around pasted text.
_LITTER = re.compile(r"[\ufeff\x00\x1a]|\x1b\[[\d;]*m|^```\w*$", re.MULTILINE)
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def read_prompts(path: Path) -> list[str]:
    text = _LITTER.sub("", read_text(path))
    suffix = path.suffix.lower()
    found: Iterator[str] | list[str]
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        found = _from_json(text, path)
    elif suffix in (".csv", ".tsv") or _header(text, "\t", columns=2):  # Excel saves tabs as .txt
        found = _from_table(text, path)
    else:
        found = text.split("\n")
    if not (prompts := [" ".join(prompt.split()) for prompt in found if prompt.strip()]):
        raise FirstwordError(f"the prompts file {path} is empty; put one prompt on each line")
    return prompts


def _named(labels: list[str]) -> int | None:
    """Which label names the prompt."""
    plain = [re.sub(r"[\W_]+", " ", label).strip().lower().removeprefix("user ").removesuffix("s") for label in labels]
    return next((plain.index(name) for name in NAMES if name in plain), None)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers and without their empty last cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        while row and not row[-1].strip():
            row.pop()
        if row:
            yield reader.line_num, row


def _header(text: str, delimiter: str, *, columns: int = 1) -> tuple[int, list[str], int] | None:
    """The header's line, its cells and the prompt's column. A title may stand above it."""
    for line, cells in _rows("\n".join(text[:50_000].split("\n")[:MOST_TITLE_ROWS]), delimiter):
        if len(cells) >= columns and (column := _named(cells)) is not None:
            return line, cells, column
    return None


def _from_table(text: str, path: Path) -> list[str]:
    text = re.sub(r'\A"?sep=."?(?=\n)', "", text)  # Excel's hint
    try:
        for columns in (2, 1):  # "Prompts" alone on a line is only a title if a wider header follows
            for delimiter in DELIMITERS:
                if header := _header(text, delimiter, columns=columns):
                    return list(_column(text, delimiter, header, path))
        return _without_header(text, path)
    except csv.Error as error:
        raise FirstwordError(f"{path} is not valid CSV ({error}); look for a quote that is never closed") from error


def _column(text: str, delimiter: str, header: tuple[int, list[str], int], path: Path) -> Iterator[str]:
    header_line, labels, column = header
    for line, cells in _rows(text, delimiter):
        if line <= header_line or cells == labels:
            continue
        if column == len(labels) - 1:
            yield f"{delimiter} ".join(cells[column:])  # typed by hand, with no quotes around its commas
        elif len(cells) > len(labels):
            raise FirstwordError(
                f"line {line} of {path} has more cells than the header; put quotes around text that holds {delimiter!r}"
            )
        elif len(cells) > column:
            yield cells[column]


def _without_header(text: str, path: Path) -> list[str]:
    for delimiter in DELIMITERS:
        # In prose a space follows the mark, so only a mark without one divides columns.
        tight = text.replace(f"{delimiter} ", " ")
        widths = Counter(len(cells) for _, cells in _rows(tight, delimiter))
        if widths and widths.most_common(1)[0][0] > 1:
            raise FirstwordError(f"{path} has several columns, and none is named prompt; give one that heading")
    return [", ".join(cells) for _, cells in _rows(text, ",")]


def _from_json(text: str, path: Path) -> Iterator[str]:
    """Values one after another, however they are laid out in lines."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
            yield from _prompts_in(value)
        except (ValueError, RecursionError, LookupError) as error:
            line = text.count("\n", 0, start) + 1
            problem = "holds no prompt" if isinstance(error, LookupError) else "is not valid JSON"
            raise FirstwordError(f'line {line} of {path} {problem}; write it as {{"prompt": "Hello!"}}') from error


def _prompts_in(value: object) -> Iterator[str]:
    match value:
        case str() | int() | float():
            yield str(value)
        case [*messages] if any(isinstance(message, dict) and "role" in message for message in messages):
            asked = [message for message in messages if isinstance(message, dict) and message.get("role") == "user"]
            yield " ".join(_prompts_in(asked[-1]))
        case [*items]:
            for item in items:
                yield from _prompts_in(item)
        case dict() if (index := _named(list(value))) is not None:
            yield from _prompts_in(list(value.values())[index])
        case _:
            raise LookupError
