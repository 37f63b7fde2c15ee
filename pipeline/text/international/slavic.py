"""What Russian and Polish share: a number and its unit take the case that a preposition calls for."""

from abc import abstractmethod
from decimal import Decimal
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Vocabulary
from firstword.pipeline.text.international.cldr import Noun
from firstword.pipeline.text.international.grammar import Grammar

GENITIVE = "-genitive"


class Slavic(Grammar):
    FRACTION_TAKES_GENITIVE = True
    BEFORE_GENITIVE: ClassVar[Vocabulary]
    PREPOSITIONS: ClassVar[Vocabulary]
    CASE_BY_ENDING: ClassVar[dict[str, str]]
    """The endings of plural nouns that show their case."""

    def agrees(self, count: Decimal) -> bool:
        return True

    def preposition(self, cursor: Cursor) -> str:
        """The one that governs the number, across a sign: "до минус 5"."""
        distance = 2 if cursor.word_before() in (self.words["−"], self.words["+"]) else 1
        before = cursor.before(distance)
        return (
            before.core.lower() if before and before.trail in ("", "." * (before.core.lower() in ("ok", "ок"))) else ""
        )

    def case(self, cursor: Cursor, noun: str, *, is_unit: bool = False) -> str:
        word = self.preposition(cursor)
        if not is_unit and (word in self.PREPOSITIONS or word in self.BEFORE_GENITIVE):
            for ending, case in self.CASE_BY_ENDING.items():
                if noun.endswith(ending) and len(noun) > len(ending) + 1:
                    return case
        return GENITIVE if word in self.BEFORE_GENITIVE else ""

    def inflect(self, noun: Noun, count: Decimal, case: str) -> str:
        """The libraries have only the forms after a number, but two of those are genitives."""
        if case != GENITIVE or count != count.to_integral() or count.as_tuple().exponent:
            return noun(count)
        return noun(Decimal("1.5") if self.cldr.plural_index(count) == 0 else Decimal(5))

    def range_case(self, cursor: Cursor, case: str) -> str:
        return case if self._is_governed(cursor) else GENITIVE

    def range(self, low: str, high: str, cursor: Cursor) -> str:
        """After a preposition, the two numbers simply stand side by side."""
        if self.preposition(cursor) == self.words["from"]:
            return f"{low} {self.words['to']} {high}"
        return (
            f"{low}, {high}" if self._is_governed(cursor) else f"{self.words['from']} {low} {self.words['to']} {high}"
        )

    def _is_governed(self, cursor: Cursor) -> bool:
        word = self.preposition(cursor)
        return word in self.PREPOSITIONS or word in self.BEFORE_GENITIVE

    def with_cents(self, whole: str, cents: str, name: str, *, clear: bool) -> str:
        return f"{whole} {cents} {name}"

    def count(self, number: int, noun: str, case: str) -> str:
        gender, shown_case = self.gender(number, noun, case)
        return self.spell(number, f"cardinal-{gender}{case or shown_case}")

    @abstractmethod
    def gender(self, number: int, noun: str, case: str) -> tuple[str, str]:
        """With the accusative, if the noun shows that."""
