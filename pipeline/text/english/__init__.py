"""Spoken forms for English. Each file reads one kind of text; this one says in what order they are tried."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.english import (
    abbreviations,
    addresses,
    codes,
    dates,
    durations,
    labels,
    numbers,
    quantities,
    ratios,
    roman,
    streets,
    symbols,
    times,
)
from firstword.pipeline.text.english.formulas import WORDS
from firstword.pipeline.text.english.symbols import SYMBOLS

__all__ = ["SYMBOLS", "WORDS", "amount", "say", "say_british"]

_Rule = Callable[[Cursor], Spoken | None]
_WORD_RULES = (
    streets.say_word,
    labels.say_signed,
    abbreviations.say,
    dates.say_name,
    roman.say,
    quantities.say,
    addresses.say,
    symbols.say_sign,
)
_NUMBER_RULES = (
    times.say,
    ratios.say_subtraction,
    codes.say,
    streets.say_number,
    labels.say_number,
    durations.say,
    ratios.say,
    quantities.say,
    abbreviations.say_with_number,
    addresses.say,
)
# The rule that waits longest goes first, so that the others do not run again on each token.
_AMERICAN_RULES = (codes.say_before_cue, dates.say, *_NUMBER_RULES)
_BRITISH_RULES = (codes.say_before_cue, partial(dates.say, day_first=True), *_NUMBER_RULES)
_WANTS_AND = re.compile(
    r"\b(hundred|thousand|million) +(?=(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty"
    r"|first|second|third|\w+th)\b(?! hundred)(?<!month))"
)
_PLAIN_NUMBER = re.compile(numbers.DECIMAL)
_FIGURE = re.compile(rf"[\d{numbers.VULGAR_FRACTIONS}]")
# The voice reads these well as they are: "mother-in-law", "isn't", "U.S".
_ORDINARY = re.compile(r"[a-zA-ZÀ-ÖØ-öø-ž]+(?:[-'’][a-zA-ZÀ-ÖØ-öø-ž]+)*|[A-Za-z](?:\.[A-Za-z])+(?:['’]s)?")


def say(cursor: Cursor) -> Spoken:
    return _with_link(_say_token(cursor, _AMERICAN_RULES))


def say_british(cursor: Cursor) -> Spoken:
    """With the day before the month, and "one hundred and five"."""
    spoken = _say_token(cursor, _BRITISH_RULES)
    return _with_link(spoken._replace(text=_WANTS_AND.sub(r"\1 and ", spoken.text)))


def amount(written: str) -> str:
    return numbers.amount(written) if _PLAIN_NUMBER.fullmatch(written) else ""


def _with_link(spoken: Spoken) -> Spoken:
    if spoken.last.token.trail and (link := symbols.say_link(spoken.last)):
        return Spoken(f"{spoken.text} {link}", spoken.last, flows_on=True)
    return spoken


def _say_token(cursor: Cursor, number_rules: Sequence[_Rule]) -> Spoken:
    core = cursor.token.core
    for rule in number_rules if _FIGURE.search(core) else _WORD_RULES:
        if spoken := rule(cursor):
            return spoken
    if core.isdecimal():
        named = codes.say_whole_number(cursor)
        return Spoken(named or (numbers.in_pairs(core) if dates.is_year(cursor) else numbers.cardinal(core)), cursor)
    word = core.replace("’", "'").replace("(s)", "s")
    return Spoken(word if _ORDINARY.fullmatch(word) else symbols.spell_out(word), cursor)
