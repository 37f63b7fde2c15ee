"""German: a stop makes an ordinal, whose ending follows the word before it, and nouns have capitals."""

import re
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary, table
from firstword.pipeline.text.international.grammar import Grammar

_FEMININE = re.compile(
    r"(?!Name|Käse|Ende|Kunde|Junge).*(?:e|ung|heit|keit|ion|schaft|tät|[Nn]acht|[Pp]erson|zahl|[Ff]ahrt|Mail|Nachricht)"
)
_MASCULINE = re.compile(r".*(?:[Tt]ag|Monat|Euro|Cent|Dollar|[Mm]eter|[Ll]iter|Platz|Tisch|Termin|Gast|löffel|Punkt)")
_DATIVE = Vocabulary("in mit nach vor seit von bei zu ab aus")
_ACCUSATIVE = Vocabulary("für um ohne gegen kostet dauert")
# What an ordinal ends in after each of these.
_ENDINGS = {
    word: ending
    for ending, words in {
        "-n": "am im vom zum zur beim dem den des einem einen einer seinem seinen seiner ihrem ihren ihrer meinem "
        "meinen meiner unserem unseren unserer deinem deinen jeden jedem ab bis seit",
        "": "der die das ins eine ihre seine meine unsere deine jede jeder",
        "-r": "ein ihr sein mein unser dein",
    }.items()
    for word in words.split()
}
_PREPOSITIONS = Vocabulary("in an auf mit nach vor seit von bei zu ab aus während")
_OPENING_WORDS = Vocabulary(
    "der die das ein eine ich du er sie es wir ihr man dann danach dort da dies diese dieser bitte und aber oder "
    "wenn wie was wo wann warum im am in für mit bei nach vielen danke möchten soll kann können ist sind haben "
    "außerdem alternativ dazu damit so hier jetzt heute morgen ihre gibt passt"
)
_YEAR = re.compile(r"(1[1-9]\d\d)(?:[-–/](1[1-9]\d\d|20\d\d))?", re.ASCII)
_DECADE = re.compile(r"(\d0|1\d\d0|20\d0)(ern?)(-\w+)?", re.ASCII)
_TIMES = re.compile(r"(\d{1,3})(?:x|-?mal)", re.ASCII)


class German(Grammar):
    WORDS = table(
        """+ plus, × mal, ÷ geteilt durch, / durch, = gleich, ≠ ungleich, ≈ ungefähr, ~ etwa, ± plus minus,
        < kleiner als, > größer als, ≤ kleiner gleich, ≥ größer gleich, √ Wurzel aus, ² Quadrat, ³ hoch drei, ^ hoch,
        π Pi, ∑ die Summe, ∫ das Integral, ∞ unendlich, & und, @ ät, § Paragraf, № Nummer, . Punkt, - Bindestrich,
        slash Schrägstrich, of von, from von, to bis, per pro, yes ja, no nein, up plus, down minus, star Stern,
        stars Sterne, rating {} von {} Sternen, score {} von {}, days {} bis {}, weekdays {} bis {}"""
    ) | {",": "Komma", "versus": " zu"}
    ABBREVIATIONS = table(
        """z.b zum Beispiel, d.h das heißt, u.a unter anderem, usw und so weiter|, etc et cetera|, bzw beziehungsweise,
        ca circa, ggf gegebenenfalls, evtl eventuell, inkl inklusive, zzgl zuzüglich, dr Doktor, prof Professor,
        nr Nummer#, tel Telefon#, str Straße|, mwst Mehrwertsteuer|, max maximal#, mind mindestens"""
    )
    UNITS = table("ºC °C, m2 m², qm m², km2 km², m3 m³, Std h, Sek s, sek s, L l, Mill Mio, Tsd Tausend")
    CURRENCY_SIGNS: ClassVar = {"Fr": "CHF"}
    WITH_STOP = frozenset(["Std"])
    CENT_SIGNS: ClassVar = {"ct": "EUR", "Ct": "EUR"}
    CENTS: ClassVar = {"": "Cent Cent Cent", "CHF": "Rappen Rappen Rappen", "GBP": "Penny Pence Pence"}
    CODE_WORDS = Vocabulary(
        "code pin tan plz postleitzahl bestätigungscode sicherheitscode telefon tel telefonnummer rufnummer durchwahl "
        "bestellnummer kundennummer buchungsnummer"
    )
    BEFORE_DATE = Vocabulary("am vom zum den dem der bis ab seit")
    HOUR_WORDS = Vocabulary("uhr")
    DATE_ENDS_IN_A_STOP = True

    def count(self, number: int, noun: str, case: str) -> str:
        if not noun or number % 100 != 1:
            return self.spell(number)
        if _FEMININE.fullmatch(noun):
            return self.spell(number, "cardinal-r" if case == "-dative" else "cardinal-feminine")
        ending = "m" if case == "-dative" else "n" if case and _MASCULINE.fullmatch(noun) else "masculine"
        return self.spell(number, f"cardinal-{ending}")

    def case(self, cursor: Cursor, noun: str, *, is_unit: bool = False) -> str:
        before = cursor.word_before()
        return "-dative" if before in _DATIVE else "-accusative" if before in _ACCUSATIVE else ""

    def decimal(self, whole: int, mark: str, decimals: str, case: str) -> str:
        return f"{self.spell(whole)} {self.words[mark]} {self.digits(decimals)}"

    def fraction(self, above: int, below: int, noun: str) -> str:
        if (above, below) == (1, 2):
            return "eine halbe" if _FEMININE.fullmatch(noun) else "ein halber" if noun else "einhalb"
        return f"{self.spell(above, 'cardinal-neuter')} {self.spell(below, 'ordinal').title()}l"

    def noun_after(self, cursor: Cursor) -> str:
        return cursor.next_word() if cursor.runs_on and cursor.next_character.isupper() else ""

    def currency_noun(self, name: str) -> str:
        return re.split("[ -]", name)[-1]

    def day(self, day: int, cursor: Cursor) -> str:
        return self._ordinal(day, self._ending(cursor))

    def year(self, year: int) -> str:
        return self.spell(year, "numbering-year")

    def time(self, hour: int, minutes: int, cursor: Cursor) -> str:
        return f"{self.spell(hour, 'cardinal-neuter')} Uhr {self.spell(minutes) if minutes else ''}"

    def time_range(self, start: tuple[int, int], end: tuple[int, int], cursor: Cursor) -> str:
        return f"{self.time(*start, cursor) if start[1] else self.spell(start[0])} bis {self.time(*end, cursor)}"

    def is_time(self, cursor: Cursor, hour_word: str) -> bool:
        return bool(hour_word)

    def goes_on(self, cursor: Cursor) -> bool:
        token = cursor.token
        if token.trail != "." or not cursor.next_character.isupper():
            return super().goes_on(cursor)
        # A noun may follow "3." or "Std.", but "km" and "€" have no stop of their own.
        has_a_stop = token.core[-1].isdecimal() or (token.core[0].isupper() and token.core[-1].islower())
        return has_a_stop and not cursor.next_word(_OPENING_WORDS)

    def say_special(self, cursor: Cursor) -> Spoken | None:
        core = cursor.token.core
        if not core[0].isdecimal():
            return Spoken(core[:-1] + "raße", cursor, self.goes_on(cursor)) if _is_street(cursor) else None
        if core.isdecimal() and len(core) <= 3 and cursor.token.trail.startswith(".") and self._is_ordinal(cursor):
            if cursor.token.trail in (". -", ". –"):
                return Spoken(f"{self.day(int(core), cursor)} bis", cursor, flows_on=True)
            return Spoken(self.day(int(core), cursor), cursor, flows_on=self.goes_on(cursor))
        if re.fullmatch(r"\d{5}", core) and cursor.word_before()[:1].isdecimal() and cursor.next_character.isupper():
            return None if cursor.next_word(self.after_number) else Spoken(self.digits(core), cursor)  # a postcode
        if (found := _YEAR.fullmatch(core)) and self._is_year(cursor):
            return Spoken(" bis ".join(self.year(int(year)) for year in found.groups() if year), cursor)
        if found := _DECADE.fullmatch(core):
            return Spoken(self.year(int(found[1])) + found[2] + (found[3] or ""), cursor)
        if found := _TIMES.fullmatch(core):
            return Spoken(self.spell(int(found[1]), "cardinal-neuter") + "mal", cursor)
        return None

    def _ordinal(self, number: int, ending: str | None) -> str:
        return self.spell(number, "ordinal" + ("-r" if ending is None else ending))

    def _ending(self, cursor: Cursor) -> str | None:
        before = [token.core.lower() for token in cursor.recent(4)]
        while len(before) > 2 and before[0] in ("und", "oder") and before[1].isdecimal():  # "am 3. und 4. Mai"
            before = before[2:]
        if before[:1] == ["der"] and before[1:] and before[1] in _PREPOSITIONS:
            return "-n"
        if len(before) > 1 and before[0].isdecimal() and cursor.recent(1)[0].trail in (". -", ". –"):
            return _ENDINGS.get(before[1])
        if len(before) > 1 and before[0].title() in self.cldr.weekdays.values():  # "am Montag, 3. Mai"
            return _ENDINGS.get(before[1])
        return _ENDINGS.get(before[0]) if before else None

    def _is_ordinal(self, cursor: Cursor) -> bool:
        if cursor.next_word(self.cldr.month_words):
            return True
        if cursor.token.place.is_marker or self._ending(cursor) is None:
            return False
        # "Kinder ab 12. Danach..." ends in a plain number.
        return cursor.word_before().lower() not in ("ab", "bis", "seit") or self.goes_on(cursor)

    def _is_year(self, cursor: Cursor) -> bool:
        if not cursor.runs_on:
            return not any(token.core in self.CODE_WORDS for token in cursor.recent(4))
        if cursor.next_word(self.after_number) or cursor.next_character.isdecimal():
            return False
        before = cursor.word_before().lower()
        return before in ("jahr", "jahre", "seit") or self.follows_month(cursor) or cursor.next_character.islower()


def _is_street(cursor: Cursor) -> bool:
    return cursor.token.core.endswith("str") and cursor.token.core.istitle() and cursor.token.trail.startswith(".")
