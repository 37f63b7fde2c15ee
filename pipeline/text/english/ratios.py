"""Two numbers with a slash or a colon between them that are not a fraction, a date or a time."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers

_IDIOMS = frozenset(["24/7", "24/7/365", "9/11", "20/20", "50/50", "60/40", "70/30", "80/20", "50-50"])
_RATING_WORDS = Vocabulary("rated rating rate score scored scores got give gave grade step question page stars")
_RATING = re.compile(r"(\d{1,3}(?:\.\d)?)/(\d{1,3})")
_RATIO = re.compile(r"\d+(?:\.\d+)?(?::\d+(?:\.\d+)?)+")
_COMMON_DENOMINATORS = (2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 32, 64)


def say(cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    if core in _IDIOMS:
        return Spoken(" ".join(map(numbers.in_pairs, re.split("[-/]", core))), cursor)
    if _RATIO.fullmatch(core):
        return Spoken(" to ".join(map(numbers.amount, core.split(":"))), cursor)
    if not (found := _RATING.fullmatch(core)):
        return None
    above, below = found.groups()
    if float(above) > int(below):
        joint = "over"
    elif _is_rating(cursor) or "." in above or above == below:
        joint = "out of"
    elif int(below) in _COMMON_DENOMINATORS or above == "1":
        return None
    else:
        joint = "out of"
    return Spoken(f"{numbers.amount(above)} {joint} {numbers.cardinal(below)}", cursor)


def _is_rating(cursor: Cursor) -> bool:
    if not cursor.token.core.endswith(("/5", "/10", "/100")):
        return False
    return is_scored(cursor) or bool(cursor.next_word(_RATING_WORDS))


def is_scored(cursor: Cursor) -> bool:
    return any(token.core in _RATING_WORDS for token in cursor.recent(3))
