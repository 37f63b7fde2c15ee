"""Lengths of time in several units, where "m" is no meter: "1h 45m", "12m30s", "2 d 4 h"."""

import re
from itertools import pairwise

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers

# Longest first. "m" after years is months.
_UNITS = {
    "year": "y yr yrs",
    "month": "mo mos",
    "week": "w wk wks",
    "day": "d day days",
    "hour": "h hr hrs hour hours",
    "minute": "m mn min mins",
    "second": "s sec secs",
    "millisecond": "ms",
}
_NAMES = {written: name for name, forms in _UNITS.items() for written in forms.split()}
_ORDER = list(_UNITS)
_WORDS = Vocabulary(_NAMES)
_PART = re.compile(r"(\d{1,3}(?:\.\d{1,3})?)([a-z]{0,5})", re.IGNORECASE | re.ASCII)
_PARTS = re.compile(r"(?:\d{1,3}(?:\.\d{1,3})?[a-z]{1,5}:?){0,4}\d{1,3}(?:\.\d{1,3})?[a-z]{0,5}", re.I | re.ASCII)
_MOST_MINUTES = 90
_BEFORE_MINUTES = Vocabulary("takes took lasts lasted wait timer eta delay delayed duration snooze")
_FILLERS = Vocabulary("about around roughly only just another for of is by to approx set")
_AFTER_MINUTES = Vocabulary("ago late later early earlier remaining delay timer nap break")


def say(cursor: Cursor) -> Spoken | None:
    first = cursor.token.core
    about, first = first[0] == "~", first.removeprefix("~")
    parts, last = _read(cursor, first)
    while parts and parts[-1][1] and len(parts) < len(_ORDER) and _goes_on(last):
        more, further = _read(last.advance(), last.next_word())
        if not (more and more[0][1] and _descends(parts + more)):
            break
        parts, last = parts + more, further
    if len(parts) == 1:
        if (
            parts[0][1] != "minute"
            or first[-1] != "m"
            or float(parts[0][0]) > _MOST_MINUTES
            or not _counts_minutes(cursor)
        ):
            return None
    elif not parts or not _descends(parts):
        return None
    adjective = cursor.word_before().lower() in ("a", "an")
    said = [f"{numbers.amount(count)} {unit}{'s' * (count != '1' and not adjective)}" for count, unit in _named(parts)]
    return Spoken("about " * about + " ".join(said), last)


def _goes_on(cursor: Cursor) -> bool:
    return cursor.token.trail in ("", ",") and cursor.following()[0] == "" and cursor.next_character.isdecimal()


def _read(cursor: Cursor, written: str) -> tuple[list[tuple[str, str]], Cursor]:
    """The counts and units that start at one token."""
    if not _PARTS.fullmatch(written):
        return [], cursor
    if written.isdecimal():
        if not (cursor.runs_on and cursor.next_word(_WORDS).islower()):
            return [], cursor
        written, cursor = written + cursor.next_word(), cursor.advance()
    parts = [(count.lstrip("0") or "0" if count.isdecimal() else count, unit) for count, unit in _PART.findall(written)]
    if any(unit and unit.lower() not in _NAMES for _, unit in parts):
        return [], cursor
    return [(count, _NAMES.get(unit.lower(), "")) for count, unit in parts], cursor


def _named(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    named: list[tuple[str, str]] = []
    for count, unit in parts:
        above = named[-1][1] if named else ""
        if not unit:  # "1h45"
            unit = {"hour": "minute", "minute": "second"}.get(above, "") if len(count) <= 2 else ""
        named.append((count, "month" if (above, unit) == ("year", "minute") else unit))
    return named


def _descends(parts: list[tuple[str, str]]) -> bool:
    units = [unit for _, unit in _named(parts)]
    if not all(units) or (parts[0][1] == "minute" and not parts[-1][1]):  # "1m80" is a height
        return False
    ranks = [_ORDER.index(unit) for unit in units]
    return all(0 < lower - higher <= 2 for higher, lower in pairwise(ranks))


def _counts_minutes(cursor: Cursor) -> bool:
    cue = next((token.core for token in cursor.recent(4) if token.core not in _FILLERS), "")
    return cue in _BEFORE_MINUTES or bool(cursor.runs_on and cursor.next_word(_AFTER_MINUTES))
