"""Russian: days, years and numbers with an ending are ordinals, and decimals are read as fractions."""

import re
from decimal import Decimal
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary, table
from firstword.pipeline.text.english.roman import value_of
from firstword.pipeline.text.international.cldr import Noun
from firstword.pipeline.text.international.grammar import ROMAN
from firstword.pipeline.text.international.slavic import GENITIVE, Slavic

_ACCUSATIVE = "-accusative"
_YEAR_WORDS = Vocabulary("г гг год года году годом годах годов годы век века веке веку веков")
_CASE_OF = {"год": "", "года": GENITIVE, "году": "-locative", "годом": "-ablative", "век": "", "века": GENITIVE}
_CASE_OF |= {"веке": "-locative", "веку": "-dative", "годах": "-locative", "годов": GENITIVE, "веков": GENITIVE}
_YEARS = re.compile(r"([12]\d{3})(?:[-–]([12]\d{3}))?(г)?", re.ASCII)
_WITH_ENDING = re.compile(r"([0-9]{1,4})-([а-яё]+)")
# The first of these that fits the written ending is meant.
_ORDINALS = """masculine masculine-genitive masculine-dative masculine-locative feminine neuter feminine-accusative
    feminine-genitive plural plural-genitive masculine-ablative plural-ablative"""
_NUMBERED = {
    "этаж": "masculine",
    "этаже": "masculine-locative",
    "месте": "neuter-locative",
    "классе": "masculine-locative",
}
_NUMBERED_WORDS = Vocabulary(_NUMBERED)
_SOFT_FEMININE = ("ночь", "дверь", "часть", "кровать", "модель", "запись")


class Russian(Slavic):
    WORDS = table(
        """+ плюс, × умножить на, ÷ разделить на, / делить на, = равно, ≠ не равно, ≈ примерно, ~ примерно,
        ± плюс минус, < меньше, > больше, ≤ меньше или равно, ≥ больше или равно, √ корень из, ² в квадрате, ³ в кубе,
        ^ в степени, π пи, ∑ сумма, ∫ интеграл, ∞ бесконечность, & и, @ собака, § параграф, № номер, . точка, - дефис,
        slash слэш, from от, to до, per за, yes да, no нет, up плюс, down минус, rating {} из {} звёзд,
        score {} из {}"""
    ) | {",": "запятая", "versus": ",", "days": "{}, {}", "weekdays": "{}-{}"}
    ABBREVIATIONS = table(
        "т.е то есть, т.к так как, т.д так далее|, т.п тому подобное|, напр например, тел телефон#, ок около#"
    )
    UNITS = table(
        "°С °C, ºC °C, м2 м², кв.м м², км2 км², м3 м³, сек с, час ч, гр г, Гб ГБ, Мб МБ, кВтч kWh, кВт·ч kWh"
    ) | {"кв. м": "м²"}
    CURRENCY_SIGNS: ClassVar = {"руб": "RUB", "р": "RUB", "долл": "USD", "грн": "UAH"}
    WITH_STOP = frozenset(["ч", "руб", "р"])
    CENT_SIGNS: ClassVar = {"коп": "RUB"}
    CENTS: ClassVar = {"": "цент цента центов", "RUB": "копейка копейки копеек", "UAH": "копейка копейки копеек"}
    CODE_WORDS = Vocabulary("код кодом пин пин-код пароль телефон телефону тел позвоните звоните индекс")
    NO_NOUNS = Vocabulary("из на по до за или же ли не это для при от но если")
    BEFORE_DATE = Vocabulary("до с со по на от дата")
    HOUR_WORDS = Vocabulary("ч часов")
    SCORE_CASE = GENITIVE
    BEFORE_GENITIVE = Vocabulary(
        "до от из с со около ок более менее свыше после для без больше меньше порядка течение старше младше выше ниже "
        "дороже дешевле вместо кроме достигает достигнет"
    )
    PREPOSITIONS = Vocabulary("в во на за через к ко о об по при между перед над под")
    CASE_BY_ENDING: ClassVar = {
        **dict.fromkeys(("ами", "ями", "ьми"), "-ablative"),
        **dict.fromkeys(("ах", "ях"), "-locative"),
        **dict.fromkeys(("ам", "ям"), "-dative"),
    }

    def gender(self, number: int, noun: str, case: str) -> tuple[str, str]:
        if noun.endswith(("ы", "и")) or noun in _SOFT_FEMININE:
            return "feminine", ""
        if number % 10 == 1 and not case:
            if noun.endswith(("а", "я", "у", "ю")):
                return "feminine", _ACCUSATIVE * noun.endswith(("у", "ю"))
            return "neuter" if noun.endswith(("о", "е")) else "masculine", ""
        return "masculine", ""

    def count(self, number: int, noun: str, case: str) -> str:
        return super().count(number, noun, "" if case == _ACCUSATIVE else case)

    def case(self, cursor: Cursor, noun: str, *, is_unit: bool = False) -> str:
        if is_unit and self.preposition(cursor) in ("через", "за", "на"):
            return _ACCUSATIVE
        return super().case(cursor, noun, is_unit=is_unit)

    def inflect(self, noun: Noun, count: Decimal, case: str) -> str:
        name = super().inflect(noun, count, case)
        return re.sub(r"\A(\w+)а\b", r"\1у", name) if case == _ACCUSATIVE and name == noun(Decimal(1)) else name

    def per(self, noun: str) -> str:
        return (
            f"в {re.sub('а$', 'у', noun)}"
            if noun.startswith(("мес", "час", "сек", "мин", "год", "де", "нед", "сут"))
            else super().per(noun)
        )

    def decimal(self, whole: int, mark: str, decimals: str, case: str) -> str:
        if len(decimals) > 3:
            return super().decimal(whole, ",", decimals, "")
        case = case if case == GENITIVE else ""
        name = "целых" if self.cldr.plural_index(Decimal(whole)) else "целой" if case else "целая"
        part = self._part(int(decimals), 10 ** len(decimals), case)
        return f"{self.spell(whole, 'cardinal-feminine' + case)} {name} {part}"

    def fraction(self, above: int, below: int, noun: str) -> str:
        return "половина" if noun and (above, below) == (1, 2) else self._part(above, below, "")

    def _part(self, above: int, below: int, case: str) -> str:
        rules = "plural-genitive" if self.cldr.plural_index(Decimal(above)) else "feminine" + case
        return f"{self.spell(above, 'cardinal-feminine' + case)} {self._ordinal(below, rules)}"

    def currency_noun(self, name: str) -> str:
        return next(word for word in name.split() if not re.search(r"ск(?:ий|их|ого|ая|ой|ие)\Z", word))

    def day(self, day: int, cursor: Cursor) -> str:
        before = cursor.word_before().lower()
        case = "" if before in ("на", "по", "за", "сегодня", "дата") else "-dative" if before == "к" else GENITIVE
        return self._ordinal(day, "neuter" + case)

    def year(self, year: int) -> str:
        return f"{self._ordinal(year, 'masculine-genitive')} года"

    def precedes_month(self, cursor: Cursor) -> bool:
        return cursor.runs_on and super().precedes_month(cursor)

    def time(self, hour: int, minutes: int, cursor: Cursor) -> str:
        word = self.preposition(cursor)
        return self._clock(hour, minutes, GENITIVE if word in self.BEFORE_GENITIVE else "-dative" * (word == "к"))

    def time_range(self, start: tuple[int, int], end: tuple[int, int], cursor: Cursor) -> str:
        opening = "" if self.preposition(cursor) in ("с", "от") else "с"
        return f"{opening} {self._clock(*start, GENITIVE)} до {self._clock(*end, GENITIVE)}"

    def _clock(self, hour: int, minutes: int, case: str) -> str:
        said = self.spell(hour, "cardinal-masculine" + case)
        if minutes:
            return f"{said} {'ноль' * (minutes < 10)} {self.spell(minutes, 'cardinal-feminine' + case)}"
        if case == "-dative":
            return f"{said} {'часу' if hour in (1, 21) else 'часам'}"
        return f"{said} {self.inflect(self.units['h'], Decimal(hour), case)}"

    def is_time(self, cursor: Cursor, hour_word: str) -> bool:
        on_the_clock = re.fullmatch(r"\d\d?\.[03]0", cursor.token.core) and self.preposition(cursor) in ("в", "с", "до")
        return bool(on_the_clock) and not (cursor.runs_on and cursor.next_word(self.after_number) not in ("", "ч"))

    def say_special(self, cursor: Cursor) -> Spoken | None:
        core = cursor.token.core
        if found := _WITH_ENDING.fullmatch(core):
            return Spoken(self._with_ending(int(found[1]), found[2]), cursor)
        if found := _YEARS.fullmatch(core):
            return self._say_years(cursor, [int(year) for year in found.group(1, 2) if year], found[3] or "")
        if not (cursor.runs_on and ((core.isdecimal() and len(core) <= 2) or ROMAN.fullmatch(core))):
            return None
        number = int(core) if core.isdecimal() else value_of(core)
        if (word := cursor.next_word(_YEAR_WORDS)).startswith("век") and (number > 4 or not core.isdecimal()):
            return Spoken(self._ordinal(number, "masculine" + _CASE_OF.get(word, "")), cursor)
        if rules := _NUMBERED.get(cursor.next_word(_NUMBERED_WORDS)):
            return Spoken(self._ordinal(number, rules), cursor)
        if self.preposition(cursor) in ("с", "со") and cursor.next_word(self.PREPOSITIONS) == "по":  # "с 3 по 5 мая"
            return Spoken(self.day(number, cursor), cursor)
        return None

    def _say_years(self, cursor: Cursor, years: list[int], attached: str) -> Spoken | None:
        word = attached or (cursor.next_word(_YEAR_WORDS) if cursor.runs_on else "")
        before = self.preposition(cursor)
        after_month = self.follows_month(cursor)
        # Small years with "г" are grams.
        if not (word or after_month) or (word == "г" and not after_month and not 1700 <= years[0] <= 2100):
            return None
        if word == "г" and years[0] % 100 == 0 and not (after_month or before in ("в", "с", "к")):
            return None
        name = word
        if word in ("", "г", "гг"):
            name = (
                "года" if after_month or before in self.BEFORE_GENITIVE else "году" if before in ("в", "к") else "год"
            )
            name = {"года": "годов", "году": "годах", "год": "годы"}[name] if len(years) == 2 else name
        case = "-dative" if before == "к" else _CASE_OF.get(name, "")
        said = ", ".join(self._ordinal(year, "masculine" + case) for year in years)
        if word not in ("г", "гг"):
            return Spoken(said, cursor)
        return self.abbreviated(f"{said} {name}", cursor if attached else cursor.advance())

    def _with_ending(self, number: int, ending: str) -> str:
        genitive = self.spell(number, "cardinal-masculine-genitive")
        if len(ending) > 3:  # "5-летний"
            return {1: "одно", 90: "девяносто", 100: "сто"}.get(number, genitive) + ending
        if ending in ("ти", "ми", "ух", "ёх", "ех") or (ending == "х" and number < 5):
            return genitive
        forms = [self._ordinal(number, rules) for rules in _ORDINALS.split()]
        if ending == "е" and number > 10 and not number % 10 and number != 20 and number != 30:  # "в 90-е"
            return self._ordinal(number, "plural")
        return next((form for form in forms if form.endswith(ending)), f"{self.spell(number)} {ending}")

    def _ordinal(self, number: int, rules: str) -> str:
        return self.spell(number, f"ordinal-{rules}").removeprefix("одна ")
