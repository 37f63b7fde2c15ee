"""Polish: days, years and hours are ordinals. The CLDR has no Polish ordinals, so they are made here."""

import re
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary, table
from firstword.pipeline.text.english.roman import value_of
from firstword.pipeline.text.international.grammar import ROMAN
from firstword.pipeline.text.international.slavic import Slavic

_ONES = """zerow pierwsz drugi trzeci czwart piąt szóst siódm ósm dziewiąt dziesiąt jedenast dwunast trzynast czternast
    piętnast szesnast siedemnast osiemnast dziewiętnast"""
_TENS = "dwudziest trzydziest czterdziest pięćdziesiąt sześćdziesiąt siedemdziesiąt osiemdziesiąt dziewięćdziesiąt"
_STEMS = dict(enumerate(_ONES.split())) | dict(zip(range(20, 100, 10), _TENS.split(), strict=True))
_STEMS |= {100: "setn", 900: "dziewięćsetn", 800: "osiemsetn", 1000: "tysięczn", 2000: "dwutysięczn"}
_FEMININE_PLURAL = re.compile(
    r""".*(?:cje|sje|ści|nki|czki|ówki|żki|rie|nie)(?<!dnie)(?<!pnie)(?<!anie)(?<!enie)(?<!anki)
      | minuty|godziny|sekundy|osoby|noce|sztuki|doby|szklanki|tony|mile|gwiazdki|kawy|strony|córki|rzeczy|pizze""",
    re.VERBOSE,
)
_YEAR_WORDS = Vocabulary("r rok roku rokiem wiek wieku w")
_YEAR = re.compile(r"([12]\d{3})(r)?", re.ASCII)
_HOUR = Vocabulary("godz godzinie godziny godzina godzinę godziną")
_HOUR_BY_PREPOSITION = table("o godzinie, po godzinie, na godzinę, przed godziną, między godziną")
_PARTS_OF_DAY = Vocabulary("rano wieczorem")
_WITH_ENDING = re.compile(r"([0-9]{1,2})-(?:go|ego)")


def ordinal(number: int, ending: str) -> str:
    """`ending` is that of a hard stem: y, ego, ym, a, ej, ą, e or ych. Only the tens and the ones are declined."""
    tens = number % 100 - number % 10
    parts = [number] if number in _STEMS else [tens, number % 10]
    words = []
    for stem in (_STEMS[part] for part in parts):
        if stem.endswith("i"):  # drugi, trzeci
            stem = stem[:-1] if stem == "drugi" and ending in ("a", "ą") else stem
            words.append(stem + ending.removeprefix("y"))
        else:
            words.append(stem + ending)
    return " ".join(words)


class Polish(Slavic):
    WORDS = table(
        """+ plus, × razy, ÷ podzielić przez, / przez, = równa się, ≠ nie równa się, ≈ około, ~ około, ± plus minus,
        < mniej niż, > więcej niż, ≤ najwyżej, ≥ co najmniej, √ pierwiastek z, ² do kwadratu, ³ do sześcianu,
        ^ do potęgi, π pi, ∑ suma, ∫ całka, ∞ nieskończoność, & i, @ małpa, § paragraf, № numer, . kropka, - myślnik,
        slash ukośnik, from od, to do, per za, yes tak, no nie, up plus, down minus, rating {} na {} gwiazdek,
        score {} na {}, days {} do {}"""
    ) | {",": "przecinek", "versus": ",", "weekdays": "{}-{}"}
    ABBREVIATIONS = table(
        "np na przykład, itd i tak dalej|, itp i tym podobne|, m.in między innymi, tzn to znaczy, tj to jest, "
        "ok około#, nr numer#, tel telefon#"
    )
    NEEDS_NO_STOP = frozenset(["nr"])
    UNITS = table("ºC °C, m2 m², mkw m², km2 km², m3 m³, godz h, sek s, proc %, L l")
    WITH_STOP = frozenset(["godz"])
    CENT_SIGNS: ClassVar = {"gr": "PLN"}
    CENTS: ClassVar = {"": "cent centy centów centa", "PLN": "grosz grosze groszy grosza"}
    CODE_WORDS = Vocabulary("kod kodu pin hasło telefon telefonu tel zadzwoń dzwoń pesel nip")
    NO_NOUNS = Vocabulary("na do po za to ma oraz lub albo nie się dla przez od ale że")
    BEFORE_DATE = Vocabulary("do od dnia dniu na data")
    HOUR_WORDS = Vocabulary("")
    BEFORE_GENITIVE = Vocabulary("do od z ze około ok dla bez powyżej poniżej ciągu spośród zamiast wysokości")
    PREPOSITIONS = Vocabulary("w we na za o po przy przed między nad pod przez co")
    CASE_BY_ENDING: ClassVar = {"ami": "-instrumental", "ćmi": "-instrumental", "ach": "-locative"}

    def gender(self, number: int, noun: str, case: str) -> tuple[str, str]:
        if number != 1:
            return "feminine" if _FEMININE_PLURAL.fullmatch(noun) else "masculine", ""
        if case:
            return "feminine" if noun.endswith(("y", "i")) else "masculine", ""
        if noun.endswith(("a", "ę")) or noun in ("noc", "rzecz", "wiadomość"):
            return "feminine", "-accusative" * noun.endswith("ę")
        return "neuter" if noun.endswith(("o", "e")) else "masculine", ""

    def per(self, noun: str) -> str:
        return super().per(re.sub("a$", "ę", noun))

    def fraction(self, above: int, below: int, noun: str) -> str:
        if (above, below) == (1, 2):
            return "pół"
        ending = "a" if above == 1 else "e" if above < 5 else "ych"
        return f"{self.spell(above, 'cardinal-feminine')} {ordinal(below, ending)}"

    def day(self, day: int, cursor: Cursor) -> str:
        return ordinal(day, "y" if cursor.word_before().lower() in ("jest", "na", "mamy", "data") else "ego")

    def year(self, year: int) -> str:
        return f"{self._year(year, 'ego')} roku"

    def _year(self, year: int, ending: str) -> str:
        rest = year % 100 or year % 1000
        if year in _STEMS:
            return ordinal(year, ending)
        if (rest > 100 and rest not in _STEMS) or not rest:
            return self.spell(year)
        return f"{self.spell(year - rest) if year > rest else ''} {ordinal(rest, ending)}"

    def precedes_month(self, cursor: Cursor) -> bool:
        return super().precedes_month(cursor) and cursor.next_word() != "sie"

    def time(self, hour: int, minutes: int, cursor: Cursor) -> str:
        word = cursor.word_before(2 if cursor.word_before() in _HOUR else 1).lower()
        if word in ("na", "przed", "między") or (word == "a" and cursor.word_before(3).lower() == "między"):
            return self._clock(hour, minutes, "ą")
        return self._clock(hour, minutes, "ej" if word in ("o", "po") or word in self.BEFORE_GENITIVE else "a")

    def time_range(self, start: tuple[int, int], end: tuple[int, int], cursor: Cursor) -> str:
        opening = "" if self.preposition(cursor) == "od" else "od"
        return f"{opening} {self._clock(*start, 'ej')} do {self._clock(*end, 'ej')}"

    def _clock(self, hour: int, minutes: int, ending: str) -> str:
        said = ordinal(hour, ending) if hour else "zero"
        return f"{said} {'zero' * (minutes < 10)} {self.spell(minutes, 'cardinal-feminine')}" if minutes else said

    def is_time(self, cursor: Cursor, hour_word: str) -> bool:
        if cursor.word_before() in _HOUR or cursor.word_before() == "godzinach":
            return not cursor.word_before(2)[-1:].isdecimal() and cursor.recent(1)[0].trail in ("", ".")
        if cursor.runs_on and cursor.next_word(self.after_number):
            return False
        core, word = cursor.token.core, self.preposition(cursor)
        if re.fullmatch(r"\d\d?\.[0-5][05]", core):
            return word == "o" or (word in ("od", "do") and core.endswith(("00", "30")))
        return word == "o" and core.isdecimal() and cursor.next_word(_PARTS_OF_DAY) != ""

    def say_special(self, cursor: Cursor) -> Spoken | None:
        core, before = cursor.token.core, self.preposition(cursor)
        if core == "godz" and cursor.next_character.isdecimal():
            name = "godzinach" if before == "w" else "godziny" if before in self.BEFORE_GENITIVE else "godzina"
            return Spoken(_HOUR_BY_PREPOSITION.get(before, name), cursor, flows_on=True)
        if found := _WITH_ENDING.fullmatch(core):
            return Spoken(ordinal(int(found[1]), "ego"), cursor)
        if found := _YEAR.fullmatch(core):
            return self._say_year(cursor, int(found[1]), found[2] or "")
        if ROMAN.fullmatch(core) and cursor.runs_on and cursor.next_word(_YEAR_WORDS).startswith("wiek"):
            return Spoken(ordinal(value_of(core), _ending_before(cursor.next_word(), before)), cursor)
        if not (core.isdecimal() and len(core) <= 2) or cursor.token.place.is_marker:
            return None
        if cursor.token.trail == "." and cursor.next_character.islower() and not self.precedes_month(cursor):
            return Spoken(ordinal(int(core), _ending_before(cursor.next_word(), before)), cursor, flows_on=True)
        return None

    def _say_year(self, cursor: Cursor, year: int, attached: str) -> Spoken | None:
        word = attached or (cursor.next_word(_YEAR_WORDS) if cursor.runs_on else "")
        before = self.preposition(cursor)
        if self.follows_month(cursor):
            ending = "ego"
        elif word.startswith("r"):
            ending = _ending_before("roku" if word == "r" and before not in ("", "na", "za") else word, before)
        elif before in ("rok", "roku"):
            ending = _ending_before(before, cursor.word_before(2).lower())
        else:
            return None
        if word != "r":
            return Spoken(self._year(year, ending), cursor)
        said = f"{self._year(year, ending)} {'rok' if ending == 'y' else 'roku'}"
        return self.abbreviated(said, cursor if attached else cursor.advance())


def _ending_before(noun: str, preposition: str) -> str:
    """An ordinal's ending, guessed from its noun's."""
    if noun.endswith(("u", "ie", "rze")) and preposition in ("w", "we", "na", "o", "po", "przy"):
        return "ej" if noun.endswith(("sie", "nie", "wie")) else "ym"
    endings = {"em": "ym", "u": "ego", "a": "a", "ę": "ą", "ą": "ą", "o": "e", "e": "e", "y": "ej", "i": "ej"}
    return next((ending for written, ending in endings.items() if noun.endswith(written)), "y")
