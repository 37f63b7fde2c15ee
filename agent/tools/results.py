"""Shortens a tool's result that would not fit the model."""

import json
import math
from typing import Any

NOTE = "This result was too long, and has been shortened. Ask for less if you need the rest."
DEEPEST = 12
MOST_DIGITS = 40


def shortened(result: str, most_bytes: int) -> str:
    """`result` within about `most_bytes`, with a note that says so. JSON stays valid JSON."""
    most_bytes = max(most_bytes, 2 * len(NOTE))
    if _size(result) <= most_bytes:
        return result
    try:
        value = json.loads(result, parse_int=_whole, parse_float=_real)
    except (ValueError, RecursionError):
        start = result.encode(errors="replace")[: most_bytes - len(NOTE) - 6].decode(errors="ignore")
        return f"{start}... ({NOTE})"
    if isinstance(value, dict) and value.get("note") == NOTE:
        value = value.get("result")

    def fitted(items: int, characters: int) -> str:
        cut = {"note": NOTE, "result": _cut(value, items, characters, DEEPEST)}
        text = json.dumps(cut, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace").decode()  # half of a character stays an escape

    # The most items of each list that fit, with strings in proportion.
    low, high = 0, most_bytes // 2
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if _size(fitted(middle, 40 * middle)) <= most_bytes else (low, middle - 1)
    return fitted(low, 40 * low)


def _whole(digits: str) -> int | str:
    """A long number becomes text, which can be cut."""
    return int(digits) if len(digits) <= MOST_DIGITS else digits


def _real(digits: str) -> float | str:
    """One that is too large would be written back as Infinity, which is not JSON."""
    return number if math.isfinite(number := float(digits)) else digits


def _cut(value: Any, items: int, characters: int, depth: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= characters else f"{value[:characters]}..."
    if not isinstance(value, list | dict):
        return value
    keep = items if depth else 0
    if isinstance(value, list):
        rest = [f"... {len(value) - keep} more"] if len(value) > keep else []
        return [*(_cut(item, items, characters, depth - 1) for item in value[:keep]), *rest]
    keep *= 8  # a record loses its meaning sooner than a list does
    kept = {
        key: _cut(item, items, characters, depth - 1)
        for (key, item), _ in zip(value.items(), range(keep), strict=False)
    }
    return kept | ({"...": f"{len(value) - keep} more"} if len(value) > keep else {})


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
