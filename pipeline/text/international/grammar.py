"""What the libraries do not know of a language: which form of a number its neighbours call for, and a few words."""

import re
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.international.cldr import Cldr, Noun

MOST_DIGITS = 15
"""Nobody follows a longer number as an amount."""
_AGREEING = ("numbering", "cardinal-masculine", "cardinal-feminine")
ROMAN = re.compile(r"(?=[IVX])X{0,3}(?:I[XV]|V?I{0,3})")


class Grammar(ABC):
    """A `case` is the end of the name of a set of rules in unicode-rbnf, such as "-genitive", or empty."""

    WORDS: ClassVar[dict[str, str]]
    """For signs, formulas and pictures, with the keys of the English table. "," and "." are the decimal marks."""
    ABBREVIATIONS: ClassVar[dict[str, str]] = {}
    """Without their last stop, and without spaces. One whose words end in "|" may also end a sentence, and one whose
    words end in "#" needs a number after it."""
    NEEDS_NO_STOP: ClassVar[frozenset[str]] = frozenset()
    UNITS: ClassVar[dict[str, str]] = {}
    """Common ways to write a unit or a scale, and the one that the libraries know."""
    WITH_STOP: ClassVar[frozenset[str]] = frozenset()
    """Units that are written with a stop, and that another number often follows."""
    CENT_SIGNS: ClassVar[dict[str, str]] = {}
    CURRENCY_SIGNS: ClassVar[dict[str, str]] = {}
    CENTS: ClassVar[dict[str, str]]
    """By currency, or "" for any: the forms after 1, 2 and 5, and then that after 1.5 if it differs from the second."""
    CODE_WORDS: ClassVar[Vocabulary]
    """Near one of these, a number is said figure by figure."""
    NO_NOUNS: ClassVar[Vocabulary] = Vocabulary("")
    """Words that often follow a number, and that it does not count."""
    BEFORE_DATE: ClassVar[Vocabulary]
    HOUR_WORDS: ClassVar[Vocabulary]
    """Those that may follow a time of day, and that `time` says if it needs them."""
    DATE_ENDS_IN_A_STOP: ClassVar[bool] = False
    FRACTION_TAKES_GENITIVE: ClassVar[bool] = False
    SCORE_CASE: ClassVar[str] = ""
    """Of the second number in "four out of five"."""

    def __init__(self, language: str, region: str) -> None:
        self.cldr = cldr = Cldr(language, region)
        self.spell = cldr.spell
        self.words = {"−": cldr.minus} | self.WORDS
        self.units = cldr.units | {new: cldr.units[old] for new, old in self.UNITS.items() if old in cldr.units}
        self.units |= {sign: self.cents(code) for sign, code in self.CENT_SIGNS.items()}
        self.scales = cldr.scales | {new: cldr.scales[old] for new, old in self.UNITS.items() if old in cldr.scales}
        self.currency_signs = cldr.currency_signs | self.CURRENCY_SIGNS
        # The libraries' pounds are left out, since they are also weighed.
        codes = {*self.currency_signs.values()} - {"GBP"}
        self.currency_words = {
            self.currency_noun(cldr.currencies[code](Decimal(count))): code
            for code in sorted(codes)
            for count in (1, 2, 5)
        }
        written = [*self.currency_words, *self.units, *self.scales, *self.currency_signs, *cldr.currencies]
        written += [scale + sign for scale in self.scales for sign in "€$"]
        self.after_number = Vocabulary([re.split("[./ ]", each)[0] for each in written], joiners="/.")
        self.spaced_units = [each for each in self.units if " " in each]
        self.thousand = cldr.thousand
        self.abbreviation_ends = Vocabulary(key.partition(".")[2] for key in self.ABBREVIATIONS if "." in key)

    # Numbers

    def digits(self, written: str) -> str:
        return " ".join(self.spell(int(digit)) for digit in written if digit.isdecimal())

    def number(self, figures: str) -> str:
        """A whole number that counts nothing."""
        if len(figures) > MOST_DIGITS or (len(figures) > 1 and not int(figures[0])):
            return self.digits(figures)
        return self.count(int(figures), "", "")

    @abstractmethod
    def count(self, number: int, noun: str, case: str) -> str:
        """The number as it stands before a noun, which may be empty."""

    def decimal(self, whole: int, mark: str, decimals: str, case: str) -> str:
        tail = self.number(decimals) if len(decimals) <= 2 else self.digits(decimals)
        return f"{self.count(whole, '', case)} {self.words[mark]} {tail}"

    @abstractmethod
    def fraction(self, above: int, below: int, noun: str) -> str:
        """For a denominator of at most ten."""

    def agrees(self, count: Decimal) -> bool:
        """Whether the noun after a number can change it. Other numbers do not wait for their noun."""
        whole = int(count)
        return whole == count and len({self.spell(whole, rules) for rules in _AGREEING}) > 1

    def case(self, cursor: Cursor, noun: str, *, is_unit: bool = False) -> str:
        """The case of the number at the cursor. A unit is given in the form after five, and `inflect` changes it."""
        return ""

    def per(self, noun: str) -> str:
        return f"{self.words['per']} {noun}"

    def inflect(self, noun: Noun, count: Decimal, case: str) -> str:
        return noun(count)

    def noun_after(self, cursor: Cursor) -> str:
        if not (cursor.runs_on and cursor.next_character.isalpha()):
            return ""
        word = cursor.next_word()
        return word if word[0].islower() and len(word) > 1 and word not in self.NO_NOUNS else ""

    def range(self, low: str, high: str, cursor: Cursor) -> str:
        return f"{low} {self.words['to']} {high}"

    def range_case(self, cursor: Cursor, case: str) -> str:
        return case

    # Money

    def currency_noun(self, name: str) -> str:
        """Without its country: a sign is read "dollars", and not "US dollars"."""
        return name.split()[0]

    def cents(self, currency: str) -> Noun:
        forms = (self.CENTS.get(currency) or self.CENTS[""]).split()
        return lambda count: [*forms, forms[1]][self.cldr.plural_index(count)]

    def after_million(self, noun: str) -> str:
        return noun

    def with_cents(self, whole: str, cents: str, name: str, *, clear: bool) -> str:
        """`clear` says that the cents cannot be misheard without their name."""
        return f"{whole} {cents} {'' if clear else name}"

    # Dates and times

    def day(self, day: int, cursor: Cursor) -> str:
        return self.spell(day)

    def year(self, year: int) -> str:
        """After a month."""
        return self.spell(year)

    def date(self, day: int, month: int, year: int | None, cursor: Cursor) -> str:
        return f"{self.day(day, cursor)} {self.cldr.months[month]} {self.year(year) if year is not None else ''}"

    @abstractmethod
    def time(self, hour: int, minutes: int, cursor: Cursor) -> str: ...

    @abstractmethod
    def is_time(self, cursor: Cursor, hour_word: str) -> bool:
        """For figures with no colon: "14", "14.30", "9-17"."""

    def time_range(self, start: tuple[int, int], end: tuple[int, int], cursor: Cursor) -> str:
        return f"{self.time(*start, cursor)} {self.words['to']} {self.time(*end, cursor)}"

    # Everything else

    @abstractmethod
    def say_special(self, cursor: Cursor) -> Spoken | None:
        """Ordinals, years and whatever else only this language writes."""

    def goes_on(self, cursor: Cursor) -> bool:
        """Whether the stop after an abbreviation ends no sentence."""
        lead, character = cursor.following()
        if cursor.token.trail != "." or lead in ("¿", "¡"):
            return False
        core = cursor.token.core
        is_a_symbol = core in self.units or core in self.currency_signs or not core.replace(".", "").isalnum()
        has_a_stop = core in self.WITH_STOP or not is_a_symbol
        return character.islower() or (character.isdecimal() and has_a_stop)

    def abbreviated(self, said: str, last: Cursor) -> Spoken:
        return Spoken(said, last, flows_on=self.goes_on(last))

    def follows_month(self, cursor: Cursor) -> bool:
        return cursor.word_before() in self.cldr.month_words

    def precedes_month(self, cursor: Cursor) -> bool:
        return cursor.token.trail in ("", ".") and bool(cursor.next_word(self.cldr.month_words))
