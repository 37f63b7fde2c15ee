"""Spoken forms for English. Each file reads one kind of text; this one says in what order they are tried."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.english import (
    abbreviations,
    addresses,
    codes,
    dates,
    numbers,
    quantities,
    ratios,
    roman,
    symbols,
    times,
)
from firstword.pipeline.text.english.symbols import SYMBOLS

__all__ = ["SYMBOLS", "say"]

_WORD_RULES = (abbreviations.say, dates.say_name, roman.say, quantities.say, addresses.say, symbols.say_sign)
_NUMBER_RULES = (
    dates.say,
    times.say,
    codes.say,
    ratios.say,
    quantities.say,
    abbreviations.say_with_number,
    addresses.say,
)
_FIGURE = re.compile(rf"[\d{numbers.VULGAR_FRACTIONS}]")
# The voice reads these well as they are: "mother-in-law", "isn't", "U.S".
_ORDINARY = re.compile(r"[a-zA-ZÀ-ÖØ-öø-ž]+(?:[-'’][a-zA-ZÀ-ÖØ-öø-ž]+)*|[A-Za-z](?:\.[A-Za-z])+(?:['’]s)?")


def say(cursor: Cursor) -> Spoken:
    spoken = _say_token(cursor)
    if spoken.last.token.trail and (link := symbols.say_link(spoken.last)):
        return Spoken(f"{spoken.text} {link}", spoken.last, flows_on=True)
    return spoken


def _say_token(cursor: Cursor) -> Spoken:
    core = cursor.token.core
    for rule in _NUMBER_RULES if _FIGURE.search(core) else _WORD_RULES:
        if spoken := rule(cursor):
            return spoken
    if core.isdecimal():
        named = codes.say_whole_number(cursor)
        return Spoken(named or (numbers.in_pairs(core) if dates.is_year(cursor) else numbers.cardinal(core)), cursor)
    word = core.replace("’", "'").replace("(s)", "s")
    return Spoken(word if _ORDINARY.fullmatch(word) else symbols.spell_out(word), cursor)
