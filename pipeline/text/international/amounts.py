"""Amounts: a number or a range, with its sign, scale, currency and unit, in one token or several."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.international.cldr import Noun
from firstword.pipeline.text.international.grammar import MOST_DIGITS, Grammar

_NUMBER = r"\d+(?:[.,'’]\d+)*"
_AMOUNT = re.compile(
    rf"""(?P<prefix>[~≈<>≤≥±+]?) (?P<minus>[-−–])? (?P<currency>[^\d\s.,+−–-]{{1,3}}?)?? (?P<late_minus>[-−])?
       (?P<low>{_NUMBER}) (?: (?P<between>[^\d\s.,/–-]{{0,3}}) [-–…] [$€£]? (?P<high_sign>[-−+])? (?P<high>{_NUMBER}) )?
       (?P<suffix>[^\d.,].*)?""",
    re.VERBOSE,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,'’])\d{3})(?:\1\d{3})*")
_OPENS_GROUPS = re.compile(r"\D*(?:.*[-–])?[1-9]\d{0,2}(?:'\d{3})*")
_NEXT_GROUP = re.compile(r"\d{3}(?!\d)")
_FRACTION = re.compile(r"(?:(\d{1,3})(?=[¼-¾⅐-⅞]))?(\d{1,3}(?:[.,]\d)?[/⁄]\d{1,3}|[¼-¾⅐-⅞])")
_COMMON_FRACTION = re.compile(r"[13][/⁄][2348]|[¼-¾]")
_MANY = Decimal(5)


class Number(NamedTuple):
    whole: str
    mark: str = ""
    decimals: str = ""

    @property
    def value(self) -> Decimal:
        return Decimal(f"{int(self.whole)}.{self.decimals[:9]}" if self.decimals else int(self.whole))


@dataclass(slots=True)
class _Measure:
    """What follows the figures."""

    last: Cursor
    scale: Noun | None = None
    unit: Noun | None = None
    currency: str = ""
    rate: str = ""


def parse(grammar: Grammar, written: str, *, is_money: bool = False) -> Number | None:
    """Models mix the conventions, so the marks are judged by where they stand before the language decides."""
    if written.isdecimal():
        number = Number(written)
    elif _GROUPED.fullmatch(written) and (
        len(written) > 7 or written[-4] != grammar.cldr.decimal_mark or (is_money and written.endswith("0"))
    ):
        number = Number(re.sub(r"\D", "", written))
    else:
        whole, mark, decimals = re.split(r"([.,'’])(?=\d+\Z)", written)
        if mark not in ".," or mark in whole or not (whole.isdecimal() or _GROUPED.fullmatch(whole)):
            return None
        number = Number(re.sub(r"\D", "", whole), mark, decimals)
    return number if len(number.whole) <= MOST_DIGITS else None


def say(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    last, core, sign = cursor, cursor.token.core, ""
    if (
        _currency_of(grammar, core)
        and core not in grammar.currency_words
        and cursor.runs_on
        and cursor.next_character.isdecimal()
    ):
        last, sign = cursor.advance(), core
    written = last.token.core
    # Spaces between thousands: "1 250 000".
    while _OPENS_GROUPS.fullmatch(written) and len(written) < 30 and last.runs_on and last.next_character.isdecimal():
        if not _NEXT_GROUP.match(last.next_word()):
            break
        written, last = f"{written}'{last.next_word()}", last.advance()
    if not (found := _AMOUNT.fullmatch(written)):
        return None
    sign = found["currency"] or sign
    measure = _Measure(last, currency=sign)
    if (sign and not _currency_of(grammar, sign)) or not _read_measure(grammar, measure, found["suffix"] or ""):
        return None
    if found["between"] and found["between"] not in (found["suffix"] or ""):
        return None
    figures = [parse(grammar, each, is_money=bool(measure.currency)) for each in found.group("low", "high") if each]
    numbers = [number for number in figures if number]
    if len(numbers) < len(figures):
        return None
    minus = grammar.words["−"] if found["minus"] or found["late_minus"] else ""
    prefix = f"{grammar.words.get(found['prefix'].replace('≈', '~'), '')} {minus}"
    if len(numbers) == 1:
        said = f"{prefix} {_words(grammar, numbers[0], measure, cursor)}"
    else:
        said = _range(grammar, prefix, numbers, found["high_sign"] or "", measure, cursor)
    if measure.last is last and not found["suffix"]:
        return Spoken(said, last)
    if measure.last.token.core in grammar.currency_words:
        return Spoken(said, measure.last)
    return grammar.abbreviated(f"{said} {measure.rate}", measure.last)


def say_fraction(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    last, whole = cursor, ""
    is_small = cursor.token.core.isdecimal() and len(cursor.token.core) < 3 and cursor.runs_on
    if is_small and cursor.next_character.isnumeric() and _COMMON_FRACTION.fullmatch(cursor.next_word()):
        last, whole = cursor.advance(), cursor.token.core
    if not (found := _FRACTION.fullmatch(last.token.core)):
        return None
    whole = found[1] or whole
    above, below = re.split("[/⁄]", unicodedata.normalize("NFKC", found[2]))
    is_score = "/" in found[2] and int(below) in (5, 10, 20, 100) and above != "1"
    if not above.isdecimal() or is_score or not 0 < int(above) < int(below) <= 10:
        number = parse(grammar, above)
        assert number
        if number.value > int(below):
            return Spoken(f"{_figures(grammar, number, '', '')}, {grammar.number(below)}", last)
        return Spoken(
            grammar.words["score"].format(_figures(grammar, number, "", ""), _denominator(grammar, below)), last
        )
    measure = _Measure(last)
    _read_measure(grammar, measure, "")
    unit = (
        measure.unit(Decimal("1.5") if whole or grammar.FRACTION_TAKES_GENITIVE else Decimal(1)) if measure.unit else ""
    )
    last = measure.last if unit else last
    noun = "" if whole else unit or grammar.noun_after(last)
    part = grammar.fraction(int(above), int(below), noun)
    return Spoken(f"{grammar.number(whole)} {grammar.words['&']} {part} {unit}" if whole else f"{part} {unit}", last)


def _denominator(grammar: Grammar, figures: str) -> str:
    return grammar.count(int(figures), "", grammar.SCORE_CASE)


def currency_name(grammar: Grammar, sign: str) -> Noun | None:
    if not (code := _currency_of(grammar, sign)):
        return None
    name = grammar.cldr.currencies[code]
    return name if sign.isupper() else lambda count: grammar.currency_noun(name(count))


def _currency_of(grammar: Grammar, sign: str) -> str:
    code = grammar.currency_signs.get(sign) or grammar.currency_words.get(sign)
    return code or (sign if sign in grammar.cldr.currencies else "")


def _read_measure(grammar: Grammar, measure: _Measure, suffix: str) -> bool:
    """From the rest of the token, and then from the tokens after it. False if the rest is no measure."""
    if suffix and not _take(grammar, measure, suffix):
        scale = next((s for s in (suffix[:3], suffix[:2], suffix[:1]) if s in grammar.scales), "")
        if not (scale and _take(grammar, measure, scale) and _take(grammar, measure, suffix[len(scale) :])):
            return False
    for _ in range(2):
        last = measure.last
        is_joined = last.token.trail in ("", ",-", ",–", ".-", ".–") or (last.token.trail == "." and measure.scale)
        if (
            measure.unit
            or measure.rate
            or not is_joined
            or last.following()[0]
            or not (word := last.next_word(grammar.after_number))
        ):
            break
        following = last.advance()
        if _take_pair(grammar, measure, following):
            break
        if not _take(grammar, measure, word):
            scale = word[:-1] if word[:-1] in grammar.scales and _currency_of(grammar, word[-1]) else ""
            if not (scale and _take(grammar, measure, scale) and _take(grammar, measure, word[-1])):
                break
        measure.last = following
    has_scale = measure.unit is grammar.units["°"] and measure.last.runs_on and measure.last.next_character in "CFС"
    if has_scale and (unit := grammar.units.get("°" + measure.last.next_word())):
        measure.unit, measure.last = unit, measure.last.advance()
    return True


def _take_pair(grammar: Grammar, measure: _Measure, first: Cursor) -> bool:
    """A unit in two tokens: "кв. м"."""
    start = first.token.core + first.token.trail
    if not any(key.startswith(start + " ") for key in grammar.spaced_units):
        return False
    if unit := grammar.units.get(f"{start} {first.next_word()}"):
        measure.unit, measure.last = unit, first.advance()
    return bool(unit)


def _take(grammar: Grammar, measure: _Measure, written: str) -> bool:
    if written in grammar.scales and not measure.scale:
        measure.scale = grammar.scales[written]
        return True
    name, slash, per = (written, "", "") if written in grammar.units else written.partition("/")
    if slash and not (per in grammar.units or per.isalpha()):
        return False
    if _currency_of(grammar, name):
        measure.currency = name
    elif name in grammar.units and not measure.currency:
        measure.unit = grammar.units[name]
    elif name or not measure.currency:
        return False
    if slash:
        measure.rate = grammar.per(grammar.units[per](Decimal(1)) if per in grammar.units else per)
    return True


def _range(grammar: Grammar, prefix: str, numbers: list[Number], sign: str, measure: _Measure, cursor: Cursor) -> str:
    low, high = numbers
    if not (measure.unit or measure.currency or prefix.strip()):
        if cursor.next_character == "=" or (low.value > high.value and "?" in cursor.token.trail):
            return f"{_figures(grammar, low, '', '')} {grammar.words['−']} {_figures(grammar, high, '', '')}"
        if low.value >= high.value and not cursor.runs_on:  # a score
            return f"{_figures(grammar, low, '', '')}{grammar.words['versus']} {_figures(grammar, high, '', '')}"
    case = grammar.range_case(cursor, grammar.case(cursor, ""))
    second = f"{grammar.words.get(sign.replace('-', '−'), '')} {_words(grammar, high, measure, cursor, case)}"
    noun = measure.unit(low.value) if measure.unit else "" if measure.currency else grammar.noun_after(measure.last)
    first = _figures(grammar, low, noun if low.value != 1 else "", case)
    return grammar.range(f"{prefix} {first}", second, cursor)


def _words(grammar: Grammar, number: Number, measure: _Measure, cursor: Cursor, case: str | None = None) -> str:
    noun = currency_name(grammar, measure.currency) or measure.unit
    counted = measure.scale or noun
    if not counted:
        following = grammar.noun_after(measure.last) if grammar.agrees(number.value) else ""
        return _figures(grammar, number, following, grammar.case(cursor, following) if case is None else case)
    if case is None:
        case = grammar.case(cursor, counted(_MANY), is_unit=True)
    cents = ""
    if measure.currency and not measure.scale and 0 < len(number.decimals) <= 2:
        number, cents = Number(number.whole), number.decimals.ljust(2, "0")
    name = grammar.inflect(counted, number.value, case)
    if measure.scale and noun:
        name += " " + (grammar.after_million(noun(_MANY)) if measure.scale is not grammar.thousand else noun(_MANY))
    elif not measure.scale and number.value and not number.value % 10**6:
        name = grammar.after_million(name)
    said = f"{_figures(grammar, number, name.split()[0], case)} {name}"
    if not cents or not int(cents):
        return said
    name = grammar.inflect(grammar.cents(_currency_of(grammar, measure.currency)), Decimal(int(cents)), case)
    small = grammar.count(int(cents), name, case)
    return grammar.with_cents(said, small, name, clear=int(cents) >= 10) if number.value else f"{small} {name}"


def _figures(grammar: Grammar, number: Number, noun: str, case: str) -> str:
    if number.decimals:
        return grammar.decimal(int(number.whole), number.mark, number.decimals, case)
    if len(number.whole) > 1 and not int(number.whole[0]):
        return grammar.digits(number.whole)
    return grammar.count(int(number.whole), noun, case)


def plain(grammar: Grammar, written: str) -> str:
    """Any run of figures and marks, as a number or as the parts of a version."""
    if number := parse(grammar, written):
        return _figures(grammar, number, "", "")
    parts = re.split(r"([.,'’])", written)
    return " ".join(
        grammar.words["."] if part == "." else grammar.number(part) if part.isdecimal() else "," for part in parts
    ).replace(" ,", ",")
