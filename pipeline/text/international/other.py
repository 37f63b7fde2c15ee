"""A language without a grammar keeps its figures, which the voice reads. The signs that a voice may drop become words.

espeak-ng drops a minus sign in most languages, and a decimal mark in many.
"""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

from babel.numbers import get_decimal_symbol
from babel.units import format_unit
from unicode_rbnf.engine import RbnfSpecialRule

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.international import cldr

_NOT_SPOKEN = re.compile(r"""[*_`~|\\<>()\[\]{}"“”„«»‹›「」『』（）【】《》〈〉]+""")
_FIGURES = r"\d+(?:[.,٫]\d+)*"
# In scripts without spaces a sign follows a letter. After a letter of a script with capitals, it is a hyphen.
_MINUS = re.compile(r"(?:(?<![\w%°)])|(?<=[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]))[-–－](?=[.,$€£]?\d)|−")
_PERCENT = re.compile(rf"[%％]({_FIGURES})|({_FIGURES}(?:[-–]{_FIGURES})?)[%％٪]")
_DECIMAL = re.compile(r"(?<![\d.,])(\d+(?:[.,]\d{3})*?)([.,٫])(\d+)(?![.,]?\d)")


class Essentials(NamedTuple):
    minus: str
    decimal_mark: str
    decimal_word: str
    percent: str
    """With "{}" for the number."""

    @property
    def words(self) -> dict[str, str]:
        return {"−": self.minus}


def essentials(language: str, region: str) -> Essentials:
    """Where the libraries have no word, the sign stays, in the form that voices most often read."""
    minus, mark, point, percent = "−", "", "", "{}%"
    if engine := cldr.engine_for(language):
        minus = cldr.sign_word(engine, RbnfSpecialRule.NEGATIVE_NUMBER) or minus
        point = cldr.sign_word(engine, RbnfSpecialRule.IMPROPER_FRACTION)
    if locale := cldr.locale_for(language, region):
        mark = get_decimal_symbol(locale)
        with suppress(ValueError):
            named = format_unit(7, "concentr-percent", "long", locale=locale)
            percent = named.replace("7", "{}") if "7" in named and "%" not in named else percent
    return Essentials(minus, mark, point, percent)


def say(language: Essentials, cursor: Cursor) -> Spoken:
    token = cursor.token
    text = _signs(token.lead) + token.core + _signs(token.trail)
    if any(map(str.isdecimal, text)):
        text = _MINUS.sub(f" {language.minus} " if language.minus[0].isalpha() else language.minus, text)
        text = _PERCENT.sub(lambda found: language.percent.format(found[1] or found[2]), text)
        text = _DECIMAL.sub(lambda found: _decimal(language, *found.groups()) or found[0], text)
    return Spoken(" ".join(_glued(_NOT_SPOKEN.sub(" ", text).split())), cursor)


def _decimal(language: Essentials, whole: str, mark: str, decimals: str) -> str:
    if mark in whole or (len(decimals) == 3 and mark != language.decimal_mark and len(whole) <= 3 and int(whole[0])):
        return ""  # It parts the thousands.
    if not language.decimal_word:
        return ""
    one_by_one = not int(decimals[0]) or len(decimals) > 2 or language.decimal_mark == "."
    return f"{whole} {language.decimal_word} {' '.join(decimals) if one_by_one else decimals}"


def _signs(punctuation: str) -> str:
    return "".join(sign for sign in punctuation if sign in "%％٪‰°℃+−=&×÷±§" or unicodedata.category(sign) == "Sc")


def _glued(parts: list[str]) -> list[str]:
    """A word needs a letter or a digit, so a sign by itself joins its neighbour."""
    words: list[str] = []
    for part in parts:
        if words and not (any(map(str.isalnum, part)) and any(map(str.isalnum, words[-1]))):
            words[-1] += part
        else:
            words.append(part)
    return words
