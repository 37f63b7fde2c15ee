"""Spoken forms for languages other than English and Arabic, from the Unicode CLDR's data in babel and unicode-rbnf.

Five languages have a `Grammar`, and get words for all that the rules here know. The others keep their figures.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.international import amounts, calendar, codes, other, signs
from firstword.pipeline.text.international.grammar import Grammar
from firstword.pipeline.text.tokens import Gap, Token

_GRAMMARS = {"es": "Spanish", "fr": "French", "de": "German", "ru": "Russian", "pl": "Polish"}
_FIGURE = re.compile(r"[\d¼-¾⅐-⅞]")
_SAMPLE = "1.234,50€ y -2,5°C y 14:30 y 03.05.2024 y 1/2 y 1-2km y 2 xy 1 xy A4"
_WORD_RULES = (signs.say_abbreviation, calendar.say_name, amounts.say)
_NUMBER_RULES = (calendar.say_date, calendar.say_time, codes.say, amounts.say_fraction, amounts.say)


def rules_for(language: str, region: str) -> tuple[Callable[[Cursor], Spoken], frozenset[str], Mapping[str, str]]:
    """The parts of a `Language`."""
    if not (name := _GRAMMARS.get(language)):
        essentials = other.essentials(language, region)
        return partial(other.say, essentials), frozenset(), essentials.words
    grammar: Grammar = getattr(import_module(f"{__name__}.{name.lower()}"), name)(language, region)
    # Patterns and plural rules are compiled on first use, and no listener should wait for that.
    tokens = [Token("", core, "", 0, 0, Gap.SPACE) for core in _SAMPLE.split()]
    for index in range(len(tokens)):
        _say(grammar, Cursor(tokens, index, None, final=True))
    return partial(_say, grammar), signs.SYMBOLS, grammar.words


def _say(grammar: Grammar, cursor: Cursor) -> Spoken:
    rules = _NUMBER_RULES if _FIGURE.search(cursor.token.core) else _WORD_RULES
    spoken = grammar.say_special(cursor) or next(filter(None, (rule(grammar, cursor) for rule in rules)), None)
    spoken = spoken or Spoken(signs.spell_out(grammar, cursor.token.core), cursor)
    if spoken.last.token.trail and (link := signs.say_link(grammar, spoken.last)):
        return Spoken(f"{spoken.text} {link}", spoken.last, flows_on=True)
    return spoken
