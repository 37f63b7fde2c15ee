"""Numbers with a slash, a colon or a hyphen between them that are no plain fraction, range, date or time."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers, quantities, symbols

_IDIOMS = frozenset(["24/7", "24-7", "24/7/365", "9/11", "20/20", "50/50", "60/40", "70/30", "80/20", "50-50"])
_RATING_WORDS = Vocabulary("rated rating rate score scored scores got give gave grade step question page stars")
_RATING = re.compile(r"(\d{1,3}(?:\.\d)?)/(\d{1,3})")
_RATIO = re.compile(r"\d+(?:\.\d+)?(?::\d+(?:\.\d+)?)+")
_FRACTION_WITH_SUFFIX = re.compile(
    rf"(?:(\d+)-)?(\d{{1,3}}[/⁄]\d[\d,]{{0,8}}|[{numbers.VULGAR_FRACTIONS}])-?(?:st|nd|rd|th)s?"
)
_OPERAND = rf"[$€£]?{numbers.DECIMAL}%?"
_DIFFERENCE = re.compile(rf"{_OPERAND}(?:[-–]{_OPERAND}){{1,4}}")
_CALCULATE = Vocabulary(
    "calculate calculating compute solve solving evaluate simplify subtract subtracting subtraction"
)
_ABOUT_SUMS = Vocabulary("question problem sum equation expression difference math maths arithmetic try do minus")
_BEFORE_RESULT = Vocabulary("and to you we you'll will that which")
_GETS = Vocabulary("get gives equal equals leaves")
_ASKS = re.compile(
    r"(?:what is|what['’]s|how much is|work(?:ing|ed|s)? out|(?:answer|solution) (?:to|for)|(?:result|value) of)$"
)
_GIVES = Vocabulary("is gives makes leaves equals = ≈")
_COMMON_DENOMINATORS = (2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 32, 64)


def say(cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    if core in _IDIOMS:
        return Spoken(" ".join(map(numbers.in_pairs, re.split("[-/]", core))), cursor)
    if found := _FRACTION_WITH_SUFFIX.fullmatch(core):
        whole = found[1] or cursor.word_before() * cursor.word_before().isdecimal()
        part = numbers.fraction(found[2].replace(",", ""), after_whole=bool(whole))
        return Spoken(f"{numbers.cardinal(found[1]) if found[1] else ''} {'and' * bool(whole)} {part}", cursor)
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


def say_subtraction(cursor: Cursor) -> Spoken | None:
    """ "17-9" is a range or a score, unless the words around it make it a sum."""
    core = cursor.token.core
    if not _DIFFERENCE.fullmatch(core) or re.search(r"(?<![\d.,])0\d", core):
        return None
    operands = re.split("[-–]", core)
    first, second = (float(re.sub(r"[^\d.]", "", operand)) for operand in operands[:2])
    if not (symbols.in_arithmetic(cursor) and cursor.word_before() not in ("x", "plus", "times") and _has_sign(cursor)):
        if any(token.core in symbols.SCORE_WORDS for token in cursor.recent(4)):
            return None
        # A range runs upward, and so do most hours once the afternoon is counted: "9-5".
        if not (_is_asked(cursor, descends=first > second) or (first > second and _is_worked_out(cursor))):
            return None
    return Spoken(" minus ".join(map(symbols.spell_out, operands)), cursor)


def _has_sign(cursor: Cursor) -> bool:
    """ "3-5 times a day" and "time = 3-5 days" hold ranges."""
    return cursor.next_word(_GIVES) in ("=", "equals", "≈") or not (cursor.runs_on and cursor.next_character.isalpha())


def _is_asked(cursor: Cursor, *, descends: bool) -> bool:
    before = " ".join(token.core.lower() for token in reversed(cursor.recent(3)))
    if not (_ASKS.search(before) or any(token.core in _CALCULATE for token in cursor.recent(2))):
        return False
    if not cursor.runs_on:
        return descends or "?" in cursor.token.trail or not before.endswith(" of")
    return descends and not quantities.counts_things(cursor)


def _is_worked_out(cursor: Cursor) -> bool:
    if any(token.core in _ABOUT_SUMS for token in cursor.recent(3)):
        return cursor.token.core != "9-5" and not quantities.counts_things(cursor)
    if cursor.runs_on and cursor.next_word(_GIVES) and cursor.advance().next_character in tuple("0123456789$€£"):
        return True
    for _ in range(3):  # "and you get"
        if cursor.token.trail not in ("", ",") or not cursor.next_word(_BEFORE_RESULT):
            break
        cursor = cursor.advance()
    return cursor.runs_on and bool(cursor.next_word(_GETS))


def _is_rating(cursor: Cursor) -> bool:
    if not cursor.token.core.endswith(("/5", "/10", "/100")):
        return False
    return is_scored(cursor) or bool(cursor.next_word(_RATING_WORDS))


def is_scored(cursor: Cursor) -> bool:
    return any(token.core in _RATING_WORDS for token in cursor.recent(3))
