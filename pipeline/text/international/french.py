"""French: "un" agrees with its noun, and hours are written with an "h"."""

import re
from typing import ClassVar

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary, table
from firstword.pipeline.text.english.roman import value_of
from firstword.pipeline.text.international.grammar import ROMAN, Grammar

_FEMININE = re.compile(
    r"""(?!(?:été|côté|comité|musée|lycée|avion|camion|million|magazine|incendie|silence)s?\Z)
      (?: .*(?:[tsx]ion|té|ée|[ae]nce|ure|ise|ie|ine|ère|ade|ude|che|ole|(?:tt|ll|nn|ss)e)
        | minute|seconde|nuit|fois|chambre|place|table|livre|page|étoile|part|pièce|boîte|carte|commande|pomme|femme
        | ligne|porte|rue|offre|étape|main|maison|clé|photo|réponse|demande|banane|orange|tomate|once|zone|date )s?""",
    re.VERBOSE,
)
_ORDINAL = re.compile(r"(\d{1,4}|[IVX]{1,6})(er|ᵉʳ|è?re|ʳᵉ|i?[èe]me|e|ᵉ|nde?)(s?)", re.ASCII)
_PARTS = {2: "demi", 3: "tiers", 4: "quart"}


class French(Grammar):
    WORDS = table(
        """+ plus, × fois, ÷ divisé par, / sur, = égale, ≠ différent de, ≈ environ, ~ environ, ± plus ou moins,
        < inférieur à, > supérieur à, ≤ inférieur ou égal à, ≥ supérieur ou égal à, √ racine de, ² au carré, ³ au cube,
        ^ puissance, π pi, ∑ la somme, ∫ l'intégrale, ∞ l'infini, & et, @ arobase, § paragraphe, № numéro, . point,
        - tiret, slash slash, of de, from de, to à, per par, yes oui, no non, up plus, down moins, star étoile,
        stars étoiles, rating {} étoiles sur {}, score {} sur {}, days {} au {}, weekdays {} à {}"""
    ) | {",": "virgule", "versus": " à"}
    ABBREVIATIONS = table(
        """M monsieur, mme madame, mlle mademoiselle, dr docteur, etc et cetera|, env environ, p.ex par exemple,
        c.-à-d c'est-à-dire, bd boulevard, tél téléphone#, n° numéro#, nº numéro#"""
    )
    NEEDS_NO_STOP = frozenset(["mme", "mlle", "dr", "bd", "n°", "nº"])
    UNITS = table("ºC °C, m2 m², km2 km², m3 m³, mn min, sec s, L l, cL cl, Mds Md, Mrd Md, K k")
    CENTS: ClassVar = {"": "cent cents cents", "EUR": "centime centimes centimes", "CHF": "centime centimes centimes"}
    CODE_WORDS = Vocabulary("code pin téléphone tél portable appelez appelle composez")
    NO_NOUNS = Vocabulary("de du des et ou à au en par pour sur est sont plus moins avec elle que qui")
    BEFORE_DATE = Vocabulary("le du au date")
    HOUR_WORDS = Vocabulary("h heures heure")

    def count(self, number: int, noun: str, case: str) -> str:
        rules = "cardinal-feminine" if _FEMININE.fullmatch(noun) else "numbering"
        return self.spell(number, rules).replace("-et-", " et ")

    def fraction(self, above: int, below: int, noun: str) -> str:
        if (above, below) == (1, 2):
            return f"{self.count(1, noun, '')} demi"
        part = _PARTS.get(below) or self.spell(below, "ordinal-masculine")
        return f"{self.spell(above)} {part}{'s' * (above > 1 and below != 3)} {'de' * bool(noun)}"

    def after_million(self, noun: str) -> str:
        return f"d'{noun}" if noun[0] in "aeiouh" else f"de {noun}"

    def day(self, day: int, cursor: Cursor) -> str:
        return "premier" if day == 1 else self.count(day, "", "")

    def precedes_month(self, cursor: Cursor) -> bool:
        return cursor.runs_on and super().precedes_month(cursor)

    def time(self, hour: int, minutes: int, cursor: Cursor) -> str:
        said = f"{self.count(hour, 'heure', '')} heure{'s' * (hour > 1)}"
        return f"{said} {self.count(minutes, 'minute', '')}" if minutes else said

    def is_time(self, cursor: Cursor, hour_word: str) -> bool:
        return "." not in cursor.token.core and ("h" in cursor.token.core or hour_word == "h")

    def say_special(self, cursor: Cursor) -> Spoken | None:
        if not (found := _ORDINAL.fullmatch(cursor.token.core)):
            return None
        figures, ending, plural = found.groups()
        if not (figures.isdecimal() or (ROMAN.fullmatch(figures) and (len(figures) > 1 or ending in ("er", "e")))):
            return None
        number = int(figures) if figures.isdecimal() else value_of(figures)
        if ending.startswith("nd"):
            return Spoken(f"seco{ending}{plural}", cursor) if number == 2 else None
        gender = "feminine" if ending in ("re", "ère", "ʳᵉ") else "masculine"
        return Spoken(self.spell(number, f"ordinal-{gender}") + plural, cursor)
