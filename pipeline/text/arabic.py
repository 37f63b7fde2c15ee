"""Arabic spoken forms: plain letters, and words for numbers and signs."""

import re
import unicodedata
from functools import cache, lru_cache

from unicode_rbnf import RbnfEngine

from firstword.pipeline.text.cursor import Cursor, Spoken, table

SHADDA = "\u0651"
_MOST_DIGITS = 12
_LOOKALIKES = str.maketrans("ٱکیھ٫٬٪", "اكيه.,%")
_FRACTIONS = str.maketrans({"½": " نصف", "⅓": " ثلث", "¼": " ربع", "¾": " ثلاثة أرباع"})
_VOWELS_THEN_SHADDA = re.compile(f"([\u064b-\u0650]+){SHADDA}")
_NUMBER = re.compile(r"(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.(?P<decimals>\d+))?")
_JOINED_ON = re.compile(r"\A([وف]?(?:[بك]?ال|لل|[بلك])?) ")  # "and", "with", "the": written as part of the next word
_BETWEEN_NUMBERS = (
    (re.compile(r"\A[-−–](?=\.?\d)"), "سالب "),
    (re.compile(r"(?<![\d,.])(\d+),(?=\d\d?(?![\d,.]))"), r"\1."),
    (re.compile(r"(?<![^\s])\.(?=\d)"), "0."),
    (re.compile(r"\A[0٠۰]?(\d{1,2}):[0٠۰]{2}\Z"), r"\1"),
    (re.compile(r"\A[0٠۰]?(\d{1,2}):(?=\d\d\Z)[0٠۰]?(\d+)"), r"\1 و \2 دقيقة"),
    (re.compile(r"\A([\d.,]+)[-–]([\d.,]+)\Z"), r"\1 إلى \2"),
    (re.compile(r"(?<=\d)[-–/⁄:](?=\d)"), ", "),  # without a pause, "5/10" would be heard as fifteen
)
_UNITS = {"%": "بالمئة", "°": "درجة", "$": "دولار", "€": "يورو", "£": "جنيه"}
_SIGNS = _UNITS | {"+": "زائد", "=": "يساوي", "×": "في", "÷": "على", "&": "و"}
WORDS = _SIGNS | table("− ناقص, / على, ² تربيع, ³ تكعيب, ^ أس, √ جذر, yes نعم, no لا, rating {} من {} نجوم")
_NOT_SPOKEN = re.compile(r"[^\w\s\u0300-\u036f\u064b-\u0652\u0670.,'’-]|_")
# One, two, and three to ten of each.
_SCALES = (
    (10**9, "مليار", "ملياران", "مليارات"),
    (10**6, "مليون", "مليونان", "ملايين"),
    (10**3, "ألف", "ألفان", "آلاف"),
)
# The library's rules are wrong in these places, and in the duals and plurals above.
_CORRECTIONS = (("إحدى", "أحد"), ("إثن", "اثن"), ("ية مائة", "مائة"), ("ة مائة", "مائة"), ("مائ", "مئ"))


def say(cursor: Cursor) -> Spoken:
    token = cursor.token
    if token.core == "د" and token.trail == "." and cursor.next_character:
        return Spoken("الدكتور", cursor, flows_on=True)
    text = _plain(token.core.translate(_FRACTIONS))
    for pattern, replacement in _BETWEEN_NUMBERS:
        text = pattern.sub(replacement, text)
    text = _NUMBER.sub(lambda number: f" {_number(number)} ", text).replace(" ,", ",")
    text = _JOINED_ON.sub(r"\1", text).replace(" و  ", " و")
    lead, trail = _plain(token.lead), _plain(token.trail)
    before = [_SIGNS[sign] for sign in lead if sign in _SIGNS and sign not in _UNITS]
    after = [_UNITS[sign] for sign in lead if sign in _UNITS] + [_SIGNS[sign] for sign in trail if sign in _SIGNS]
    text = " ".join([*before, _NOT_SPOKEN.sub(lambda sign: f" {_SIGNS.get(sign[0], '')} ", text), *after])
    return Spoken(text if any(map(str.isalnum, text)) else token.core, cursor)


def _plain(text: str) -> str:
    """Without presentation forms or direction marks. Unicode puts a vowel before a shadda; espeak-ng then loses it."""
    text = "".join(sign for sign in unicodedata.normalize("NFKC", text) if unicodedata.category(sign) != "Cf")
    return _VOWELS_THEN_SHADDA.sub(rf"{SHADDA}\1", text.translate(_LOOKALIKES).replace("ـ", ""))


def _number(number: re.Match[str]) -> str:
    whole, decimals = _amount(number["whole"].replace(",", ""), _MOST_DIGITS), number["decimals"]
    return f"{whole} فاصلة {_amount(decimals, 2)}" if decimals else whole


def _amount(figures: str, most_digits: int) -> str:
    if len(figures) > most_digits or not int(figures[0]):
        return " ".join(_cardinal(int(digit)) for digit in figures)
    return _cardinal(int(figures))


@lru_cache(maxsize=1024)
def _cardinal(number: int) -> str:
    for size, one, two, several in _SCALES:
        count, rest = divmod(number, size)
        if count:
            noun = several if 3 <= count % 100 <= 10 else one
            words = {1: one, 2: two, 200: f"مئتا {one}"}.get(count) or f"{_cardinal(count)} {noun}"
            return f"{words} و{_cardinal(rest)}" if rest else words
    words = _engine().format_number(number, ruleset_names=["spellout-numbering"]).text
    for wrong, right in _CORRECTIONS:
        words = words.replace(wrong, right)
    return words


@cache
def _engine() -> RbnfEngine:
    return RbnfEngine.for_language("ar")
