"""Times of day, ranges of them, and durations."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers

_HALF_OF_DAY = Vocabulary("am pm a.m p.m a.m. p.m.", joiners="-–")
_TIME = r"(2[0-4]|[01]?\d)(?:[:.]([0-5]\d)(?::00)?)?(?:([ap])\.?m\.?)?"
_TIMES = re.compile(rf"{_TIME}(?:[-–]{_TIME})?", re.IGNORECASE | re.ASCII)
_DURATION = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d)")


def say(cursor: Cursor) -> Spoken | None:
    written, last = cursor.token.core, cursor
    if found := _DURATION.fullmatch(written):
        return _say_with_seconds(cursor, *found.groups())
    # "9 AM-5 PM" is read as "9AM-5PM".
    while _TIMES.fullmatch(written) and written[-1].isdecimal() and last.runs_on:
        half = last.next_word(_HALF_OF_DAY)
        if not half or not _TIMES.fullmatch(written + half):
            break
        written, last = written + half, last.advance()
    found = _TIMES.fullmatch(written)
    if not found or not (":" in written or found[3] or found[6]):
        return None
    said = clock(found[1], found[2], found[3], bare=bool(found[6]))
    if found[4]:
        said += f" to {clock(found[4], found[5], found[6])}"
    return Spoken(said, last)


def clock(hour: str, minutes: str | None, half: str | None, *, bare: bool = False) -> str:
    said = numbers.cardinal(int(hour))
    if minutes and int(minutes):
        said += f" {numbers.two_digits(minutes)}"
    elif minutes and not half and not bare:
        said = "midnight" if int(hour) in (0, 24) else said + (" o'clock" if int(hour) <= 12 else " hundred")
    return f"{said} {half.upper()}M" if half else said


def _say_with_seconds(cursor: Cursor, hours: str, minutes: str, seconds: str) -> Spoken:
    if len(hours) == 2 or cursor.word_before() == "at" or (cursor.runs_on and cursor.next_word(_HALF_OF_DAY)):
        said = clock(hours, minutes, None)
        return Spoken(f"{said} and {_count(seconds, 'second')}" if int(seconds) else said, cursor)
    return Spoken(f"{_count(hours, 'hour')} {_count(minutes, 'minute')} and {_count(seconds, 'second')}", cursor)


def _count(figures: str, unit: str) -> str:
    return f"{numbers.cardinal(int(figures))} {unit}{'' if int(figures) == 1 else 's'}"
