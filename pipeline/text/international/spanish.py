"""Spanish: a number agrees with the gender of its noun."""

import re
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary, table
from firstword.pipeline.text.english.roman import value_of
from firstword.pipeline.text.international.grammar import ROMAN, Grammar

_FEMININE = re.compile(
    r"""(?!(?:d[ií]a|mapa|planeta|idioma|problema|programa|sistema|tema|clima|avi[oó]n|cami[oó]n)(?:e?s)?\Z)
      (?: .*(?:as?|i[oó]n|iones|dad|dades|tud|tudes)
        | (?:vez|veces|noche|tarde|calle|clase|parte|llave|suite|foto|mano|moto
            |mujer|red|flor|imagen|nuez)(?:e?s)? )""",
    re.VERBOSE,
)
_ORDINAL = re.compile(
    r"(\d{1,3})\.?(?:(?P<short>er|ᵉʳ)|(?P<feminine>ª|[rdtvmn]a)|º|°|[rdtvmn]o)(?P<plural>s)?", re.ASCII
)
_ORDINAL_NOUNS = Vocabulary("piso lugar puesto grado curso año aniversario de")
_PARTS = {2: "medio", 3: "tercio"}


class Spanish(Grammar):
    WORDS = table(
        """+ más, × por, ÷ entre, / sobre, = igual a, ≠ distinto de, ≈ aproximadamente, ~ aproximadamente, ± más menos,
        < menor que, > mayor que, ≤ menor o igual que, ≥ mayor o igual que, √ raíz de, ² al cuadrado, ³ al cubo,
        ^ elevado a, π pi, ∑ la suma, ∫ la integral, ∞ infinito, & y, @ arroba, § sección, № número, . punto, - guion,
        slash barra, of de, from desde, to a, per por, yes sí, no no, up sube, down baja, star estrella,
        stars estrellas, rating {} de {} estrellas, score {} sobre {}, days {} al {}, weekdays {} a {}"""
    ) | {",": "coma", "versus": " a"}
    ABBREVIATIONS = table(
        """sr señor, sra señora, srta señorita, dr doctor, dra doctora, ud usted|, uds ustedes|, etc etcétera|,
        aprox aproximadamente|, p.ej por ejemplo, avda avenida, av avenida, tel teléfono#, núm número#, n.º número#,
        nº número#, n° número#, pág página#, a.m a eme|, p.m pe eme|"""
    )
    NEEDS_NO_STOP = frozenset(["n.º", "nº", "n°"])
    UNITS = table("º °, ºC °C, ºF °F, m2 m², km2 km², m3 m³, seg s, gr g, hs h, hrs h, L l, mill M, k mil, K mil")
    CENTS: ClassVar = {
        "": "centavo centavos centavos",
        "EUR": "céntimo céntimos céntimos",
        "GBP": "penique peniques peniques",
    }
    CODE_WORDS = Vocabulary("código pin clave contraseña teléfono tel móvil celular llame llama marque extensión cp")
    NO_NOUNS = Vocabulary(
        "de del y o a al en por para que es son más menos con sin entre hasta se está era fue si no "
        "el la los las ante contra"
    )
    BEFORE_DATE = Vocabulary("el del al día fecha")
    HOUR_WORDS = Vocabulary("h hs hrs horas")

    def count(self, number: int, noun: str, case: str) -> str:
        if not noun:
            return self.spell(number, "cardinal-feminine" if case else "numbering")
        if noun == "por":  # "uno por ciento"
            return self.spell(number)
        return self.spell(number, "cardinal-feminine" if _FEMININE.fullmatch(noun) else "cardinal-masculine")

    def case(self, cursor: Cursor, noun: str, *, is_unit: bool = False) -> str:
        return "-feminine" if cursor.word_before().lower() in ("la", "las") else ""

    def fraction(self, above: int, below: int, noun: str) -> str:
        if (above, below) == (1, 2):
            return "media" if _FEMININE.fullmatch(noun) else "medio"
        part = _PARTS.get(below) or self.spell(below, "ordinal-masculine")
        return f"{self.count(above, part, '')} {part}{'s' * (above > 1)} {'de' * bool(noun)}"

    def after_million(self, noun: str) -> str:
        return f"de {noun}"

    def with_cents(self, whole: str, cents: str, name: str, *, clear: bool) -> str:
        return f"{whole} con {cents} {name * (not clear or cents.endswith(('un', 'ún')))}"

    def day(self, day: int, cursor: Cursor) -> str:
        return "primero" if day == 1 else self.spell(day)

    def date(self, day: int, month: int, year: int | None, cursor: Cursor) -> str:
        said = f"{self.day(day, cursor)} de {self.cldr.months[month]}"
        return said if year is None else f"{said} de {self.spell(year)}"

    def precedes_month(self, cursor: Cursor) -> bool:
        if cursor.runs_on and cursor.token.core == "1" and cursor.next_word(self.NO_NOUNS) == "de":
            cursor = cursor.advance()
        return cursor.runs_on and super().precedes_month(cursor)

    def time(self, hour: int, minutes: int, cursor: Cursor) -> str:
        said = self.spell(hour, "cardinal-feminine")
        if minutes:
            return f"{said} {'y' * (minutes < 10)} {self.spell(minutes)}"
        return f"{said} {'horas' * (hour > 12 or not hour)}"

    def is_time(self, cursor: Cursor, hour_word: str) -> bool:
        return "." in cursor.token.core and cursor.word_before() in ("la", "las")

    def say_special(self, cursor: Cursor) -> Spoken | None:
        core = cursor.token.core
        if cursor.word_before().lower() in ("siglo", "siglos") and ROMAN.fullmatch(core):
            return Spoken(self.spell(value_of(core)), cursor)
        if not (found := _ORDINAL.fullmatch(core)) or not int(found[1]):
            return None
        # The ordinal sign and the degree sign are often mixed up.
        if core[-1] in "°º" and "." not in core:
            counts = cursor.runs_on and cursor.next_word(_ORDINAL_NOUNS) not in ("", "de")
            if not (counts or (core[-1] == "º" and int(found[1]) <= 10 and cursor.next_character not in ("C", "F"))):
                return None
        gender = "feminine" if found["feminine"] else "masculine"
        short = found["short"] or (gender == "masculine" and self.noun_after(cursor))
        form = "-plural" if found["plural"] else "-adjective" if short else ""
        return Spoken(self.spell(int(found[1]), f"ordinal-{gender}{form}"), cursor)
