"""Dates, times of day, and the short names of months and weekdays. The day comes before the month."""

import re
from decimal import Decimal

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.international.grammar import Grammar

_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_FULL_DATES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})-{_MONTH}-{_DAY}",
        rf"{_DAY}([-/.]){_MONTH}\2(?P<year>[12]\d\d\d)",
        rf"{_DAY}(/|\.(?=\d\d\.)){_MONTH}\2(?P<year>\d\d)",
        rf"{_MONTH}/{_DAY}/(?P<year>[12]\d\d\d)",
    )
]
_SHORT_DATE = re.compile(rf"{_DAY}[/.]{_MONTH}", re.ASCII)
_DAYS = re.compile(r"(3[01]|[12]\d|0?[1-9])(?:\.?[-–](3[01]|[12]\d|0?[1-9]))?", re.ASCII)
_TIME = r"(2[0-4]|[01]?\d)(?:[:.h]([0-5]\d)(?::[0-5]\d)?|h)?"
_TIMES = re.compile(rf"{_TIME}(?:[-–]{_TIME})?h?", re.ASCII)
_HOURS = Vocabulary("std stunden")
_MINUTES = Vocabulary("min mn")
_YEAR_WORDS = Vocabulary("г года r roku")


def say_date(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    for pattern in _FULL_DATES:
        if found := pattern.fullmatch(core):
            year = int(found["year"]) + 2000 * (len(found["year"]) == 2)
            said = grammar.date(int(found["day"]), int(found["month"]), year, cursor)
            if cursor.runs_on and cursor.next_word(_YEAR_WORDS):  # The date has said it already.
                return grammar.abbreviated(said, cursor.advance())
            return Spoken(said, cursor)
    if (found := _SHORT_DATE.fullmatch(core)) and _is_short_date(grammar, cursor, found["month"]):
        return grammar.abbreviated(grammar.date(int(found["day"]), int(found["month"]), None, cursor), cursor)
    if (found := _DAYS.fullmatch(core)) and grammar.precedes_month(cursor):
        days = [grammar.day(int(day), cursor) for day in found.groups() if day]
        return Spoken(grammar.words["days"].format(*days) if len(days) == 2 else days[0], cursor, flows_on=True)
    return None


def say_time(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    core, last = cursor.token.core, cursor
    if not (found := _TIMES.fullmatch(core)):
        return None
    hour_word = cursor.next_word(grammar.HOUR_WORDS) if cursor.runs_on else ""
    has_minutes = ":" in core or bool(re.search(r"h\d", core))
    if not (has_minutes or grammar.is_time(cursor, hour_word)):
        return None
    start = int(found[1]), int(found[2] or 0)
    if found[2] and not found[3] and not hour_word and cursor.runs_on and cursor.next_word(_HOURS):  # "1:30 Std."
        parts = [(count, grammar.units[unit](Decimal(count))) for count, unit in zip(start, ("h", "min"), strict=True)]
        said = " ".join(f"{grammar.count(count, unit, '')} {unit}" for count, unit in parts if count)
        return grammar.abbreviated(said or grammar.spell(0), cursor.advance())
    if hour_word:
        last = cursor.advance()
        is_open = not (found[2] or found[3]) and hour_word == "h" and last.runs_on and last.next_character.isdecimal()
        if is_open and re.fullmatch(r"[0-5]\d", minutes := last.next_word()):  # "14 h 30"
            start, last = (start[0], int(minutes)), last.advance()
            if last.runs_on and last.next_word(_MINUTES):  # a length of time, whose parts are amounts
                return None
    if found[3]:
        said = grammar.time_range(start, (int(found[3]), int(found[4] or 0)), cursor)
    elif last.token.trail in (" -", " –") and last.next_character.isdecimal() and _is_clock(end := last.advance()):
        hour, minutes = re.split("[:h]", end.token.core)[:2]
        said = grammar.time_range(start, (int(hour), int(minutes or 0)), cursor)
        last = end.advance() if end.runs_on and end.next_word(grammar.HOUR_WORDS) else end
    else:
        said = grammar.time(*start, cursor)
    return grammar.abbreviated(said, last) if last.token.core in ("h", "ч", "hs", "hrs") else Spoken(said, last)


def say_name(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    """A short month after its day, or short weekdays before a date or in a run."""
    core, cldr = cursor.token.core.lower(), grammar.cldr
    day = cursor.word_before(2 if cursor.word_before() == "de" else 1)
    month = cldr.month_numbers.get(core) if len(core) <= 4 else None
    if month and cldr.months[month].lower() != core and _DAYS.fullmatch(day.removesuffix("er")):
        return grammar.abbreviated(cldr.months[month], cursor)
    if len(core) > 12:
        return None
    parts = re.split(r"\.?[-–]", core)
    if not all(part in cldr.weekdays for part in parts) or len(parts) > 2:
        return None
    names = [cldr.weekdays[part] for part in parts]
    if len(parts) == 2:
        return grammar.abbreviated(grammar.words["weekdays"].format(*names), cursor)
    if cursor.token.trail in (".", ".,", ",") and cursor.next_character.isdecimal() and core not in ("mar", "so"):
        return grammar.abbreviated(names[0], cursor)
    return None


def _is_clock(cursor: Cursor) -> bool:
    return bool(re.fullmatch(r"(?:2[0-4]|[01]?\d)(?::[0-5]\d|h(?:[0-5]\d)?)", cursor.token.core, re.ASCII))


def _is_short_date(grammar: Grammar, cursor: Cursor, month: str) -> bool:
    """Otherwise "3.05" is a decimal or a time, and "1/2" a fraction."""
    if re.fullmatch(r"\d\d/0\d", cursor.token.core):
        return True
    if cursor.word_before() not in grammar.BEFORE_DATE or cursor.token.core == "24/7":
        return False
    if cursor.runs_on and (cursor.next_word(grammar.after_number) or cursor.next_word(grammar.HOUR_WORDS)):
        return False
    day = cursor.token.core[: -len(month) - 1]
    if "/" in cursor.token.core:
        return len(month) == 2 or int(day) > int(month) or not grammar.noun_after(cursor)
    return len(month) == 2 or (cursor.token.trail.startswith(".") and grammar.DATE_ENDS_IN_A_STOP)
