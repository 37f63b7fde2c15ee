"""Amounts: a number or a range, with its sign, scale, currency and unit, in one token or several."""

import re
from dataclasses import dataclass

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import money, numbers, symbols, units

_SCALES = {"k": "thousand", "K": "thousand", "M": "million", "mn": "million", "B": "billion", "bn": "billion"}
_MONEY_SCALES = _SCALES | {"m": "million", "MM": "million", "b": "billion", "T": "trillion", "tn": "trillion"}
_SCALE_WORDS = Vocabulary("hundred thousand million billion trillion lakh crore bn", joiners="/")
_CURRENCY_WORDS = Vocabulary(money.CURRENCIES)
_CURRENCY_NAMES = Vocabulary("dollars euros pounds yen rupees")
_EUROS = Vocabulary("euro euros")
_MEASURED = Vocabulary(
    "euro euros dollars pounds francs kroner kronor zloty percent degrees kilos kilograms grams liters litres meters "
    "metres kilometers kilometres hours seconds kr"
)
_AFTER_DEGREES = Vocabulary("C F N S E W")
_TEMPERATURE_SCALES = Vocabulary("C F")
_BEFORE_ADJECTIVE = Vocabulary("a an")
PLURALS = Vocabulary("people men women children feet")
_NOT_PLURALS = Vocabulary("is was has as its his this does marks")

_QUANTITY = re.compile(
    rf"""(?P<prefix>[~≈<>≤≥±+\#]?[-−–]?) (?P<currency>{money.SIGN})? (?P<minus>[-−](?=\d))? (?P<low>{numbers.AMOUNT})
       (?: (?P<low_suffix>[^\d\-–]{{0,4}}) [-–~] {money.SIGN}? (?P<high_minus>[-−])? (?P<high>{numbers.AMOUNT}) )?
       (?P<suffix>\D.*)?""",
    re.VERBOSE,
)
_SUFFIX = re.compile(r"(?P<scale>[kKMBTmb]|MM|[mbt]n)?(?P<plus>\+)?(?P<rate>/.+)?")
_FRACTION = re.compile(numbers.FRACTION)
_FEET_AND_INCHES = re.compile(r"(\d)['’′](\d\d?(?:\.\d)?)″?")
# A decimal comma, or stops between thousands: "12,50", "1.234,56", "1.250.000".
_CONTINENTAL = re.compile(r"(?<![\d.,])(?:(?:\d{1,3}(?:\.\d{3})+|\d+),\d\d?|[1-9]\d{0,2}(?:\.\d{3})*\.\d\d0)(?![\d.,])")
_THOUSANDS = re.compile(r"€?[1-9]\d{0,2}")
_CONTINENTAL_REST = re.compile(r"\d{3},\d\d€?")
_TO_ENGLISH_MARKS = str.maketrans(",.", ".,")
_PREFIXES = {"~": "about", "≈": "about", "#": "number", "-": "minus", "–": "minus"}


@dataclass(slots=True)
class _Quantity:
    low: str
    high: str
    currency: str
    last: Cursor
    adjective: bool
    high_minus: bool
    scale: str = ""
    unit: str = ""
    modifier: str = ""
    plus: bool = False


def say(cursor: Cursor) -> Spoken | None:
    """A plain whole number is not an amount yet: it may be a year or a code."""
    core = cursor.token.core
    if height := _FEET_AND_INCHES.fullmatch(core):
        return Spoken(f"{numbers.cardinal(height[1])} foot {numbers.amount(height[2])}", cursor)
    last, currency = cursor, ""
    if core in money.CURRENCIES and cursor.token.trail in ("", ".") and cursor.next_character.isdecimal():
        if cursor.token.trail and core != "Rs":
            return None
        last, currency = cursor.advance(), core
    written, end = last.token.core, last
    before_figures = _THOUSANDS.fullmatch(written) and last.runs_on and last.next_character.isdecimal()
    if before_figures and _CONTINENTAL_REST.fullmatch(last.next_word()):  # "1 250,00 €"
        written, end = written + last.next_word(), last.advance()
    english = _CONTINENTAL.sub(lambda number: number[0].translate(_TO_ENGLISH_MARKS), written)
    if english != written and (spoken := _say_quantity(cursor, end, english, currency)):
        return spoken
    return _say_quantity(cursor, last, last.token.core, currency)


def _say_quantity(cursor: Cursor, last: Cursor, written: str, currency: str) -> Spoken | None:
    core, continental = cursor.token.core, written != last.token.core
    found = _QUANTITY.fullmatch(written)
    if not found:
        return None
    adjective = cursor.word_before() in _BEFORE_ADJECTIVE
    currency = found["currency"] or currency
    quantity = _Quantity(found["low"], found["high"] or "", currency, last, adjective, bool(found["high_minus"]))
    if not _read_suffix(quantity, found["suffix"] or ""):
        return None
    if not quantity.unit:
        _read_following_words(quantity)
    if continental and not _is_continental(quantity, last.token.core):
        return None
    if continental and not quantity.currency and quantity.last.runs_on and quantity.last.next_word(_EUROS):
        quantity.currency, quantity.last = "€", quantity.last.advance()
    if quantity.last is cursor and core.isdecimal() and not quantity.unit:
        return None
    prefix = [_PREFIXES.get(sign) or symbols.NAMES[sign] for sign in found["prefix"] + (found["minus"] or "")]
    first_suffix = found["low_suffix"] or ""
    if first_suffix and first_suffix not in (found["suffix"] or ""):
        between = _MONEY_SCALES.get(first_suffix) if currency else units.name(first_suffix, many=True)
        if not between:
            return None
        return Spoken(" ".join([*prefix, _words(quantity, between)]), quantity.last)
    return Spoken(" ".join([*prefix, _words(quantity)]), quantity.last)


def counts_things(cursor: Cursor) -> bool:
    """Whether a plural follows the number: "1500 people"."""
    word = cursor.next_word() if cursor.runs_on and cursor.next_character.islower() else ""
    return word in PLURALS or (word.endswith("s") and word not in _NOT_PLURALS)


def _is_continental(quantity: _Quantity, written: str) -> bool:
    """ "1,2" by itself may be a list, and "1.250" is a decimal unless it is in euros."""
    if "," not in written:
        return quantity.currency in ("€", "EUR") or written.count(".") > 1
    if quantity.currency or quantity.unit or quantity.scale or "." in written:
        return True
    if quantity.last.runs_on and quantity.last.next_word(_MEASURED):
        return True
    whole, _, decimals = quantity.low.partition(".")
    counts_on = whole.isdecimal() and decimals == str(int(whole[:9]) + 1)  # "2,3 days"
    return not counts_on and counts_things(quantity.last)


def _read_suffix(quantity: _Quantity, suffix: str) -> bool:
    if not suffix:
        return True
    found = _SUFFIX.fullmatch(suffix)
    scales = _MONEY_SCALES if quantity.currency else _SCALES
    if found and (not found["scale"] or found["scale"] in scales):
        quantity.scale, quantity.unit = scales.get(found["scale"], ""), found["rate"] or ""
        quantity.plus = bool(found["plus"])
        if not quantity.currency and found["scale"] in ("K", "B") and len(quantity.last.token.core) <= 3:
            quantity.scale = found["scale"]  # A 4K screen, seat 12B.
    elif suffix[0] == "-" and suffix[1:] in units.MEASURES and _FRACTION.fullmatch(quantity.low):
        quantity.scale = suffix[1:]  # A three-quarter-inch bolt.
    elif (sign := suffix.partition("/")[0]) in money.CURRENCIES:
        quantity.currency, quantity.unit = sign, suffix.removeprefix(sign)
    elif suffix in ("x", "×", "X"):
        quantity.scale = "times"
    else:
        quantity.adjective |= suffix[0] == "-"
        quantity.plus = suffix[-1] == "+"
        quantity.unit = suffix.removeprefix("-").removesuffix("+")
        if suffix == "-in" or not quantity.unit:
            return False
    return units.name(quantity.unit, many=True) is not None


def _read_following_words(quantity: _Quantity) -> None:
    last = quantity.last
    if last.token.core[-1].isdecimal() and (mark := _unit_mark(last)):
        quantity.unit = mark
        return
    if last.runs_on and last.next_character.isnumeric() and (quantity.high or quantity.low).isdecimal():
        part = last.next_word()
        if _FRACTION.fullmatch(part) and "over" not in numbers.fraction(part):
            last = last.advance()
            if quantity.high:
                quantity.high += f"-{part}"
            else:
                quantity.low += f"-{part}"
    if not quantity.scale and last.runs_on and (word := last.next_word(_SCALE_WORDS)):
        scale, slash, rate = word.partition("/")
        if units.name(slash + rate, many=True) is not None:
            quantity.scale, quantity.unit = _SCALES.get(scale.lower(), scale), slash + rate
            last = last.advance()
    if last.runs_on and not quantity.unit:
        if (word := last.next_word(_CURRENCY_WORDS)) in money.CURRENCIES:
            quantity.currency, last = word, last.advance()
        elif quantity.currency:
            last = last.advance() if last.next_word(_CURRENCY_NAMES) else last
        else:
            last = _read_unit(quantity, last)
    quantity.last = last


def _read_unit(quantity: _Quantity, last: Cursor) -> Cursor:
    word = last.next_word(units.WORDS)
    # A few "C" are cups.
    if (scale := last.next_word(_TEMPERATURE_SCALES)) == "F" or (scale == "C" and len(last.token.core) == 2):
        quantity.unit = f"°{scale}"
        return last.advance()
    if word in units.MODIFIERS:
        modifier = last.advance()
        if modifier.token.trail in ("", ".") and units.name(unit := modifier.next_word(units.WORDS), many=True):
            quantity.modifier, quantity.unit = units.MODIFIERS[word], unit
            return modifier.advance()
    elif word and units.name(word, many=True):
        unit_at = last.advance()
        # "in" is a unit only after feet, or as "in." in the middle of a sentence.
        if (
            word != "in"
            or last.word_before() in ("ft", "feet")
            or (unit_at.token.trail == "." and unit_at.next_character.islower())
        ):
            quantity.unit = word
            return unit_at
    return last


def _unit_mark(cursor: Cursor) -> str:
    """Feet or inches for a mark that closes no quotation."""
    mark = cursor.token.trail[:1]
    if mark not in ("'", '"') or not cursor.next_character.islower():
        return ""
    return (
        "" if any(mark in token.lead for token in [*cursor.recent(), cursor.token]) else "ft" if mark == "'" else "in"
    )


def _words(quantity: _Quantity, between: str = "") -> str:
    low, high, currency = quantity.low, quantity.high, quantity.currency
    unit = _unit_name(quantity)
    if currency and not quantity.scale:
        said = money.say_sum(currency, high or low, adjective=quantity.adjective)
    elif quantity.scale in units.MEASURES:
        said = f"{numbers.fraction(low).removeprefix('one ').removesuffix('s')} {quantity.scale}"
    elif not high and _FRACTION.fullmatch(low) and (unit or _measure_follows(quantity.last)):
        return _part_of(low, unit or quantity.last.next_word(), said=bool(unit))
    else:
        said = f"{numbers.amount(high or low)} {quantity.scale}"
        if currency:
            said += f" {money.name(currency, many=not quantity.adjective)}"
    if high:
        in_full = currency and not quantity.scale and money.has_cents(low)
        first = money.say_sum(currency, low) if in_full else numbers.amount(low)
        said = f"{first} {between} to {'minus' if quantity.high_minus else ''} {said}"
    return f"{said} {'plus' if quantity.plus else ''} {unit}"


def _unit_name(quantity: _Quantity) -> str:
    one = not quantity.high and not quantity.scale and (quantity.low == "1" or _FRACTION.fullmatch(quantity.low))
    last = quantity.last
    if quantity.unit == "°" and last.runs_on and (scale := last.next_word(_AFTER_DEGREES)) in tuple("CFNSEW"):
        quantity.unit, quantity.last = f"°{scale}", last.advance()
    name = units.name(quantity.unit, many=not (one or quantity.adjective)) or ""
    return f"{quantity.modifier} {symbols.spell_out(name)}".strip() if name else ""


def _measure_follows(cursor: Cursor) -> bool:
    return cursor.runs_on and bool(cursor.next_word(units.MEASURES))


def _part_of(fraction: str, unit: str, *, said: bool) -> str:
    """Says "half a cup" and "three quarters of an inch". The unit is left out unless it is to be `said` here."""
    part = numbers.fraction(fraction, after_whole=True)
    words = f"{'half' if part == 'a half' else part + ' of'} {numbers.with_article(unit)}"
    return words if said else words.removesuffix(unit)
