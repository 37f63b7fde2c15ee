"""The ways to say a number. The other files decide which one applies."""

import re
import unicodedata
from functools import lru_cache

from unicode_rbnf import RbnfEngine

_ENGINE = RbnfEngine.for_language("en")
_MOST_DIGITS = 15
"""Nobody follows a longer number as an amount."""

VULGAR_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
DECIMAL = r"(?:(?:\d{1,3}(?:,\d\d)*(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
FRACTION = rf"(?:\d{{1,2}}[/⁄]\d{{1,3}}(?!\d)|[{VULGAR_FRACTIONS}])"
AMOUNT = rf"(?:(?:\d+-|\d+(?=[{VULGAR_FRACTIONS}]))?{FRACTION}|{DECIMAL})"
_MIXED = re.compile(rf"(?:(\d+)-?)??({FRACTION})")
_DENOMINATORS = {2: ("half", "halves"), 4: ("quarter", "quarters")}


@lru_cache(maxsize=1024)
def _spell(number: int, rules: str) -> str:
    return _ENGINE.format_number(number, ruleset_names=[rules]).text.replace("-", " ").replace(",", "")


def cardinal(written: str | int) -> str:
    figures = str(written).replace(",", "")
    if len(figures) > _MOST_DIGITS or (len(figures) > 1 and figures[0] == "0"):
        return digits(figures)
    return _spell(int(figures), "spellout-numbering")


def ordinal(written: str | int) -> str:
    figures = str(written).replace(",", "")
    return digits(figures) if len(figures) > _MOST_DIGITS else _spell(int(figures), "spellout-ordinal")


def digits(written: str) -> str:
    return " ".join(cardinal(int(digit)) for digit in written if digit.isdecimal())


def two_digits(written: str) -> str:
    """As in a time or a year: "oh five"."""
    number = int(written)
    return cardinal(number) if number >= 10 else f"oh {cardinal(number)}"


def in_pairs(written: str) -> str:
    """As years, rooms and models are said: "nineteen sixty seven", "three oh five"."""
    if len(written) > 4 or written[0] == "0":
        return digits(written)
    if len(written) < 3 or (len(written) == 4 and int(written) % 1000 < 10):
        return cardinal(written)
    return f"{cardinal(written[:-2])} {two_digits(written[-2:]) if int(written[-2:]) else 'hundred'}"


def plural(said: str) -> str:
    return said[:-1] + "ies" if said.endswith("y") else said + ("es" if said.endswith("x") else "s")


def fraction(written: str, *, after_whole: bool = False) -> str:
    above, below = map(int, re.split("[/⁄]", unicodedata.normalize("NFKC", written)))
    if not 0 < above < below:
        return f"{cardinal(above)} over {cardinal(below)}"
    name = ordinal(below).removeprefix("one ")
    one, many = _DENOMINATORS.get(below, (name, name + "s"))
    if above > 1:
        return f"{cardinal(above)} {many}"
    return with_article(one) if after_whole else f"one {one}"


def amount(written: str) -> str:
    """Anything that matches `AMOUNT`."""
    if mixed := _MIXED.fullmatch(written):
        whole, part = mixed.groups()
        return f"{cardinal(whole)} and {fraction(part, after_whole=True)}" if whole else fraction(part)
    whole, _, decimals = written.partition(".")
    said = cardinal(whole) if whole else ""
    return f"{said} point {digits(decimals)}".lstrip() if decimals else said


def with_article(noun: str) -> str:
    return ("an " if noun.startswith(("a", "eig", "el", "i", "o", "hour")) else "a ") + noun
