"""What the libraries know of a language: number words, and the names of units, currencies, months and days."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Literal

from babel import Locale, UnknownLocaleError
from babel.numbers import format_compact_decimal, get_currency_name, get_decimal_symbol, get_territory_currencies
from babel.units import format_unit
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfSpecialRule, TextRulePart

from firstword.pipeline.text.cursor import Vocabulary

Noun = Callable[[Decimal], str]
"""Gives the form that goes with a count."""

# Units that are written after a number and seldom mean anything else. The first to claim an abbreviation keeps it.
_UNITS = {
    "length": "kilometer meter centimeter millimeter micrometer nanometer mile",
    "area": "square-meter square-kilometer square-centimeter hectare",
    "volume": "liter milliliter centiliter deciliter cubic-meter cubic-centimeter tablespoon teaspoon",
    "mass": "kilogram gram milligram microgram tonne pound ounce",
    "duration": "hour minute second millisecond month",
    "speed": "kilometer-per-hour meter-per-second mile-per-hour",
    "temperature": "celsius fahrenheit generic",
    "concentr": "percent permille",
    "digital": "kilobyte megabyte gigabyte terabyte megabit gigabit",
    "power": "watt kilowatt megawatt gigawatt horsepower",
    "energy": "kilowatt-hour kilocalorie kilojoule",
    "electric": "volt milliampere",
    "frequency": "hertz kilohertz megahertz gigahertz",
    "pressure": "hectopascal millibar millimeter-ofhg",
    "consumption": "liter-per-100-kilometer",
}
_CURRENCY_SIGNS = {"€": "EUR", "$": "USD", "£": "GBP", "¥": "JPY", "₽": "RUB", "₴": "UAH", "₹": "INR", "zł": "PLN"}
_CURRENCY_CODES = "EUR USD GBP CHF JPY CNY RUB PLN UAH CZK SEK NOK DKK CAD AUD MXN ARS COP CLP PEN BRL INR TRY KZT BYN"
_SCALES = (10**3, 10**6, 10**9, 10**12)
_COUNTS = tuple(map(Decimal, ("1", "2", "5", "1.5")))  # between them, they take every plural form
_ALIASES = {"cmn": "zh", "nb": "no"}


def locale_for(language: str, region: str) -> Locale | None:
    language = _ALIASES.get(language, language)
    for name in (f"{language}_{region}", language):
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(name)
    return None


@cache
def _supported() -> frozenset[str]:
    return frozenset(RbnfEngine.get_supported_languages())


def engine_for(language: str) -> RbnfEngine | None:
    language = _ALIASES.get(language, language)
    with suppress(ValueError):  # it cannot parse the rules of a few languages
        return RbnfEngine.for_language(language) if language in _supported() else None
    return None


def sign_word(engine: RbnfEngine, kind: RbnfSpecialRule) -> str:
    """The word for a minus sign or a decimal mark, which the library gives only inside its rules."""
    for name, rules in engine.rulesets.items():
        if name.startswith(("spellout-numbering", "spellout-cardinal")) and (rule := rules.special_rules.get(kind)):
            text = " ".join(part.text for part in rule.parts if isinstance(part, TextRulePart))
            if (word := text.replace("\xad", "").strip()) and word[0].isalpha():
                return word
    return ""


def _without_count(text: str) -> str:
    return " ".join(re.sub(r"\A[\d.,\s]+", "", text).split())  # spaces part the thousands in some languages


class Cldr:
    def __init__(self, language: str, region: str) -> None:
        # Names come from the language as a whole, since some regions have only a sign for a unit.
        locale, local, engine = locale_for(language, ""), locale_for(language, region), engine_for(language)
        assert locale and local and engine
        self._locale, self._engine = locale, engine
        self.minus = sign_word(engine, RbnfSpecialRule.NEGATIVE_NUMBER)
        self.decimal_mark = get_decimal_symbol(local)
        self.spell = lru_cache(maxsize=1024)(self._spell)

        self.units: dict[str, Noun] = {}
        for kind, names in _UNITS.items():
            for unit in (f"{kind}-{name}" for name in names.split()):
                for writer in (locale, "en", "root"):
                    written = _without_count(format_unit(2, unit, "short", locale=writer))
                    self.units.setdefault(written.rstrip("."), self.unit(unit))
        self.units |= {f"l{name[1:]}": noun for name, noun in self.units.items() if name.startswith("L/")}
        self.units["℃"] = self.units["°C"]

        self.currencies = {code: self._currency(code) for code in _CURRENCY_CODES.split()}
        self.currency_signs = _CURRENCY_SIGNS | {"US$": "USD"}
        for code in get_territory_currencies(local.territory or ""):
            if (sign := local.currency_symbols.get(code, code).rstrip(".")) != code:  # Mexico's "$" is the peso
                self.currency_signs[sign] = code
                self.currencies[code] = self._currency(code)

        self.scales: dict[str, Noun] = {}
        for size in _SCALES:
            noun = partial(self._scale, size, "long")
            if size == _SCALES[0]:
                self.thousand: Noun = noun
            for written in {self._scale(size, "short", Decimal(2)), *map(noun, _COUNTS)}:
                if written and " " not in written:
                    self.scales.setdefault(written.rstrip("."), noun)

        self.months = dict(locale.months["format"]["wide"])
        self.month_numbers = {
            name.rstrip(".").lower(): number
            for context in ("format", "stand-alone")
            for width in ("abbreviated", "wide")
            for number, name in locale.months[context][width].items()
        }
        self.month_words = Vocabulary(self.month_numbers)
        days = locale.days["format"]
        self.weekdays = {days["abbreviated"][number].rstrip(".").lower(): name for number, name in days["wide"].items()}

    def unit(self, unit: str) -> Noun:
        return lambda count: _without_count(format_unit(count, unit, "long", locale=self._locale))

    def plural_index(self, count: Decimal) -> int:
        """Which of 1, 2, 5 and 1.5 is the first to take the same form of a noun."""
        forms = [self._locale.plural_form(each) for each in _COUNTS]
        form = self._locale.plural_form(count)
        return forms.index(form) if form in forms else 2

    def _currency(self, code: str) -> Noun:
        return lambda count: get_currency_name(code, count, self._locale)

    def _scale(self, size: int, length: Literal["short", "long"], count: Decimal) -> str:
        alike = _COUNTS[self.plural_index(count)]
        text = format_compact_decimal(alike * size, format_type=length, locale=self._locale, fraction_digits=1)
        return _without_count(text)

    def _spell(self, number: int, rules: str = "numbering") -> str:
        return self._engine.format_number(number, ruleset_names=[f"spellout-{rules}"]).text
