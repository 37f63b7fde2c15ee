"""Dates, days, years and decades."""

import re
from functools import partial

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import codes, numbers, quantities, ratios, symbols, times

_MONTH_NAMES = "January February March April May June July August September October November December"
_DAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTH_OF = dict(enumerate(_MONTH_NAMES.split(), 1))
_MONTHS = {form: name for name in _MONTH_OF.values() for form in (name, name[:3])} | {"Sept": "September"}
_DAYS = {form: name for name in _DAY_NAMES.split() for form in (name, name[:3])}
_DAYS |= {"Tues": "Tuesday", "Weds": "Wednesday", "Thur": "Thursday", "Thurs": "Thursday"}
_CALENDAR = _MONTHS | _DAYS
_MONTH_WORDS = Vocabulary(_MONTHS)
_CALENDAR_WORDS = Vocabulary(_CALENDAR)
_ALSO_WORDS = frozenset(["Jan", "Mar", "Sat", "Sun", "Wed"])
_JOINS = Vocabulary("and or to through")
_BEFORE_DATE = Vocabulary([*_DAYS, "on", "due", "until", "till", "since", "dated", "date", "expires", "starting"])
_BEFORE_YEAR = Vocabulary([*_MONTHS, "in", "since", "until", "year", "circa", "during", "early", "late", "AD"])
_BEFORE_DECADE = Vocabulary("the my your his her their our early mid late low high upper lower and or to")
_EXPIRES = Vocabulary("expires expire expired expiring expiry expiration exp valid thru mm/yy")
_CARDS = Vocabulary("card card's cards visa mastercard amex debit credit ending mm/yy cvv")
_LASTS_DAYS = Vocabulary("coupon offer sale trial promo promotion deal voucher discount code link quote hold")
_MANY = {"10s": "tens", "100s": "hundreds", "1000s": "thousands"}
_OF = Vocabulary("of")
_ERAS = Vocabulary("AD BC BCE CE A.D B.C")

_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?:1[0-2]|0?[1-9])"
_YEAR = r"(?:1\d|20)\d\d"
_MONTH_FIRST = [
    re.compile(rf"(?P<month>{_MONTH})([-/.])(?P<day>{_DAY})\2(?P<year>{_YEAR})"),
    re.compile(rf"(?P<month>{_MONTH})/(?P<day>{_DAY})/(?P<year>\d\d)"),
]
_DAY_FIRST = [
    re.compile(rf"(?P<day>{_DAY})([-/.])(?P<month>{_MONTH})\2(?P<year>{_YEAR})"),
    re.compile(rf"(?P<day>{_DAY})/(?P<month>{_MONTH})/(?P<year>\d\d)"),
]
_OTHER_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<year>\d{{4}})([-/.])(?P<month>{_MONTH})\2(?P<day>{_DAY})",
        rf"(?P<month>{_MONTH})/(?P<year>{_YEAR})(?<!1000)",
        r"(?P<year>20[2-9]\d)-(?P<month>0[1-9]|1[0-2])",
    )
]
_TIMESTAMP = re.compile(
    rf"(?P<year>\d{{4}})-(?P<month>{_MONTH})-(?P<day>{_DAY})T(?P<hour>\d\d):(?P<minutes>\d\d)(?::[\d.]+)?Z?"
)
_SHORT_DATE = re.compile(rf"(?P<month>{_MONTH})/(?P<day>{_DAY})")
_SHORT_BRITISH_DATE = re.compile(rf"(?P<day>{_DAY})/(?P<month>{_MONTH})")
_EXPIRY = re.compile(rf"({_MONTH})/([2-4]\d)")
_DAYS_OF_MONTH = re.compile(rf"({_DAY})(?:st|nd|rd|th)?(?:[-–]({_DAY})(?:st|nd|rd|th)?)?")
_YEARS = re.compile(rf"((?:1[1-9]|20)\d\d)[-–/]({_YEAR}|\d\d)")
_DECADES = re.compile(r"(\d\d\d0)s[-–](\d\d\d0|[1-9]0)s")
_DECADE = re.compile(r"(\d0|\d\d\d0)['’]?s")


def say_name(cursor: Cursor) -> Spoken | None:
    """A shortened month or weekday, or a run of them: "Mon-Fri"."""
    core = cursor.token.core
    if core[:3] not in _CALENDAR:
        return None
    parts = re.split("[-–/]", core)
    if not all(part in _CALENDAR for part in parts):
        return None
    if core in _ALSO_WORDS and not _is_in_a_date(cursor):
        return None
    joint = " and " if "/" in core else " to " if len(parts) == 2 else ", "
    return Spoken(joint.join(_CALENDAR[part] for part in parts), cursor)


def say(cursor: Cursor, *, day_first: bool = False) -> Spoken | None:
    core = cursor.token.core
    date = partial(_british_date, cursor) if day_first else _date
    if found := _TIMESTAMP.fullmatch(core):
        time = times.clock(found["hour"], found["minutes"], None) + (" UTC" if core.endswith("Z") else "")
        return Spoken(f"{date(found['month'], found['day'], found['year'])} at {time}", cursor)
    for pattern in (*_OTHER_DATES, *_DAY_FIRST * day_first, *_MONTH_FIRST, *_DAY_FIRST):
        if found := pattern.fullmatch(core):
            return Spoken(date(**found.groupdict()), cursor)
    if (found := _EXPIRY.fullmatch(core)) and (said := _expiry(cursor, found[1], found[2])):
        return Spoken(said, cursor)
    found = (day_first and _SHORT_BRITISH_DATE.fullmatch(core)) or _SHORT_DATE.fullmatch(core)
    if found and _is_short_date(cursor, found["month"], found["day"]):
        return Spoken(date(**found.groupdict()), cursor)
    if found := _DAYS_OF_MONTH.fullmatch(core):
        days = [numbers.ordinal(day) for day in found.groups() if day]
        return _say_days(cursor, (" to the " if day_first else " to ").join(days), day_first=day_first)
    if (found := _YEARS.fullmatch(core)) and found[1][-len(found[2]) :] < found[2]:
        until = numbers.in_pairs(found[2]) if len(found[2]) == 4 else numbers.two_digits(found[2])
        return Spoken(f"{numbers.in_pairs(found[1])} to {until}", cursor)
    if found := _DECADES.fullmatch(core):
        return Spoken(" to ".join(numbers.plural(numbers.in_pairs(decade)) for decade in found.groups()), cursor)
    if core in _MANY and cursor.next_word(_OF):
        return Spoken(_MANY[core], cursor)
    if (found := _DECADE.fullmatch(core)) and _is_decade(cursor, found[1]):
        return Spoken(numbers.plural(numbers.in_pairs(found[1] if int(found[1]) else "2000")), cursor)
    return None


def is_year(cursor: Cursor) -> bool:
    """For a plain whole number."""
    core = cursor.token.core
    if len(core) not in (3, 4) or int(core) > 2100:
        return False
    if cursor.runs_on and cursor.next_word(_ERAS).isupper():
        return True
    if int(core) <= 1000:
        return False
    if cursor.word_before() in _BEFORE_YEAR or cursor.word_before(2) in _MONTHS:
        return True
    if int(core) < 1400 or symbols.in_arithmetic(cursor):
        return False
    return not quantities.counts_things(cursor)


def _date(month: str, day: str = "", year: str = "") -> str:
    said = _MONTH_OF[int(month)]
    if day:
        said += f" {numbers.ordinal(day)}{',' if year else ''}"
    if year:
        said += f" {numbers.in_pairs(year) if len(year) == 4 else numbers.two_digits(year)}"
    return said


def _british_date(cursor: Cursor, month: str, day: str = "", year: str = "") -> str:
    said = _date(month, "", year)
    return f"{_article(cursor)} {numbers.ordinal(day)} of {said}" if day else said


def _article(cursor: Cursor) -> str:
    return "" if cursor.word_before().lower() == "the" else "the"


def _expiry(cursor: Cursor, month: str, year: str) -> str:
    """A card's "08/29" is a month and a year. Where it might be a day, the figures are said as they stand."""
    recent = [token.core for token in cursor.recent()]
    if not (any(word in _EXPIRES for word in recent) or codes.precedes_cue(cursor, _EXPIRES)):
        return ""
    if int(year) > 31 or any(word in _CARDS for word in recent):
        return _date(month, "", "20" + year)
    if any(word in _LASTS_DAYS for word in recent):
        return ""
    return f"{numbers.two_digits(month) if len(month) == 2 else numbers.cardinal(month)} {numbers.cardinal(year)}"


def _say_days(cursor: Cursor, days: str, *, day_first: bool) -> Spoken | None:
    before = cursor.before()
    if cursor.word_before() in _MONTHS and cursor.runs_on and cursor.next_word(quantities.PLURALS):
        return None  # "In March 20 people left."
    if before and before.core in _MONTHS and before.trail in ("", "." * (before.core not in _MONTH_OF.values())):
        return Spoken("the " * day_first + days, cursor)
    if cursor.runs_on and cursor.next_word(_MONTH_WORDS) in _MONTHS:
        return Spoken(f"{_article(cursor)} {days} of", cursor)
    if cursor.word_before() in _JOINS and cursor.word_before(3) in _MONTHS and cursor.word_before(2)[:1].isdecimal():
        return Spoken(days, cursor)
    return None


def _is_in_a_date(cursor: Cursor) -> bool:
    if cursor.next_character.isdecimal():
        return cursor.word_before().lower() != "the"
    if any(token.core in _CALENDAR for token in cursor.recent(2)):
        return True
    if cursor.token.core in _MONTHS:
        return cursor.word_before().isdecimal()
    return cursor.word_before() in ("on", "next", "every") or bool(
        cursor.token.trail and cursor.next_word(_CALENDAR_WORDS)
    )


def _is_short_date(cursor: Cursor, month: str, day: str) -> bool:
    if cursor.token.core == "24/7":
        return False
    if "0" in (month[0], day[0]) or (int(day) > 12 and int(day) not in (16, 20) and not ratios.is_scored(cursor)):
        return True
    return cursor.word_before() in _BEFORE_DATE and not (cursor.runs_on and cursor.next_word() in ("of", "cup", "tsp"))


def _is_decade(cursor: Cursor, figures: str) -> bool:
    """Otherwise "30s" is thirty seconds."""
    return len(figures) == 4 or cursor.token.lead.endswith(("'", "’", "‘")) or cursor.word_before() in _BEFORE_DECADE
