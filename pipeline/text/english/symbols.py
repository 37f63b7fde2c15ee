"""Symbols and arithmetic, and the last resort for a word that mixes them with letters and digits."""

import re
import unicodedata

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import money, numbers
from firstword.pipeline.text.tokens import Gap

# These are spoken wherever they stand.
_ALWAYS = {
    "+": "plus",
    "−": "minus",
    "×": "times",
    "÷": "divided by",
    "=": "equals",
    "≠": "does not equal",
    "≈": "is about",
    "≤": "less than or equal to",
    "≥": "greater than or equal to",
    "±": "plus or minus",
    "√": "the square root of",
    "∛": "the cube root of",
    "∑": "the sum of",
    "∞": "infinity",
    "π": "pi",
    "²": "squared",
    "³": "cubed",
    "%": "percent",
    "％": "percent",
    "‰": "per mille",
    "°": "degrees",
    "℃": "degrees Celsius",
    "℉": "degrees Fahrenheit",
    "′": "prime",
    "″": "double prime",
    "&": "and",
    "@": "at",
    "§": "section",
    "№": "number",
    "¢": "cents",
} | {sign: money.name(sign) for sign in money.CURRENCIES if len(sign) == 1}
# These are spoken only between two words or numbers. Elsewhere they are markup or punctuation.
_BETWEEN = {"<": "less than", ">": "greater than", "*": "times", "^": "to the power of", "→": "to"}
NAMES = _ALWAYS | _BETWEEN
SYMBOLS = frozenset(_ALWAYS)

_COMPARISONS = {"==": "equals", "===": "equals", "!=": "does not equal", "<=": _ALWAYS["≤"], ">=": _ALWAYS["≥"]}
_OPERATORS = Vocabulary("= + × ÷ − ≈ x equals plus times")
_AFTER_A_LETTER = Vocabulary("is and or to for as plus minus")
_EQUALS = Vocabulary("is equals")
SCORE_WORDS = Vocabulary("won win lost loss beat score scored led lead trailed ended finished vote voted")
_RANGE_WORDS = Vocabulary("from open hours")
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_PIECE = re.compile(
    rf"""(?P<sum>(?P<sign>[$€£¥₹])(?P<price>{numbers.DECIMAL}))
       | (?P<ordinal>\d+(?:,\d{{3}})*)(?:st|nd|rd|th)(?![a-z])
       | (?P<decade>\d{{1,3}}0)s(?![a-z])
       | \A(?P<mantissa>\d(?:\.\d+)?)[eE]\+?(?P<exponent>-?\d{{1,3}})\Z
       | (?P<clock>(?<!\d)\d\d?:[0-5]\d(?!\d))
       | (?P<number>(?:(?<![\w.])|(?!\.)){numbers.DECIMAL}|[{numbers.VULGAR_FRACTIONS}])
       | (?P<power>\^[23](?![\d.])|⁻?[{_SUPERSCRIPTS}]+)
       | (?P<subscript>[₀-₉]+)
       | (?P<comparison>===?|[!<>]=)
       | (?P<letters>[^\W\d_π{_SUPERSCRIPTS}₀-₉{numbers.VULGAR_FRACTIONS}]+(?:['’][a-z]+)?)
       | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_ORDINAL_RANGE = re.compile(r"\d+(?:st|nd|rd|th|s)-\d+(?:st|nd|rd|th|s)")
_OPERAND = re.compile(r"(?:.*[\d%²³]|[b-zB-HJ-Z])")
_RANGE_START = re.compile(r".*[\d%°]|.*\d[a-zA-Z°]{1,2}|[ap]\.?m|noon", re.IGNORECASE)


def spell_out(written: str) -> str:
    """Reads any word piece by piece: "MP3", "snake_case", "2x+1=5"."""
    formula = any(sign in written for sign in "=+*^×÷²") and not re.search(r"[A-Za-z]{4}", written)
    said = "".join(_say_piece(found, formula=formula) for found in _PIECE.finditer(written))
    return with_letter_a(said)


def with_letter_a(said: str) -> str:
    """A voice takes an "A" that stands alone for the article, so it is joined to the rest of its code."""
    return re.sub(r"\bA +(?=\w)", "A-", said)


def say_sign(cursor: Cursor) -> Spoken | None:
    """Signs that do not look like signs to the tokenizer: the "x" of "3 x 4", and the first half of "<=" or ".NET"."""
    token = cursor.token
    if (
        token.core == "x"
        and cursor.word_before()[:1].isdecimal()
        and cursor.runs_on
        and cursor.next_character.isdecimal()
    ):
        return Spoken("times" if _before_operator(cursor.advance()) else "by", cursor)
    if token.core == "a" and _is_variable(cursor):
        return Spoken("A", cursor)
    if token.core == "A" and _opens_quotation(cursor):
        return Spoken("a", cursor)  # The voice sees no quotation marks, and would take it for the letter.
    if token.lead.endswith(".") and ".." not in token.lead and token.core.isalpha():
        return Spoken(f"dot {token.core}", cursor)
    said = _COMPARISONS.get(token.lead[-1:] + token.core)
    return Spoken(said, cursor) if said else None


def say_link(cursor: Cursor) -> str:
    """Words for a sign that stands alone between this token and the next: "9 - 4", "a < b"."""
    token, character = cursor.token, cursor.next_character
    if not character or token.gap > Gap.SPACE:
        return ""
    sign = token.trail.lstrip(").").strip()
    numeric = character.isnumeric() or character in money.CURRENCIES
    operands = sign in ("-", "–", "/") and _OPERAND.fullmatch(token.core) and (numeric or len(cursor.next_word()) == 1)
    if sign in ("-", "–", "—") and token.trail != "-":
        if operands and _is_subtraction(cursor):
            return "minus"
        return "to" if numeric and _RANGE_START.fullmatch(token.core) and (sign != "—" or token.gap is Gap.NONE) else ""
    if sign == "/":
        return "divided by" if operands else "per" if token.core[-1].isdecimal() else ""
    if sign == "!" and token.core.isdecimal() and (character == "=" or cursor.next_word(_EQUALS).islower()):
        return "factorial"
    if sign in ("→", "->", "⇒"):
        return "to" if numeric or (token.core[0].isupper() and character.isupper()) else ""
    if sign in _BETWEEN and " " in token.trail:
        return "" if sign == ">" and token.core.istitle() and len(token.core) > 1 else _BETWEEN[sign]
    return ""


def in_arithmetic(cursor: Cursor) -> bool:
    before = cursor.before()
    return bool(before and (before.core in _OPERATORS or before.trail in (" *", " /"))) or _before_operator(cursor)


def _opens_quotation(cursor: Cursor) -> bool:
    quoted = cursor.token.lead[-1:] in ('"', "“", "'", "‘") and cursor.word_before() and cursor.runs_on
    return bool(quoted) and cursor.next_character.islower() and not cursor.next_word(_AFTER_A_LETTER)


def _is_variable(cursor: Cursor) -> bool:
    """For "a", which is otherwise the article."""
    sign = cursor.next_character if cursor.runs_on else cursor.token.trail.strip()
    return sign in tuple("=+×÷<>≤≥≠") and (not cursor.runs_on or cursor.next_word() == sign)


def _before_operator(cursor: Cursor) -> bool:
    return cursor.token.trail in (" *", " /") or bool(cursor.runs_on and cursor.next_word(_OPERATORS))


def _is_subtraction(cursor: Cursor) -> bool:
    """Otherwise the dash makes a range, which runs upward."""
    left, after = cursor.token.core, cursor.advance()
    right = after.token.core
    if left.isalpha() or right.isalpha():
        return left.islower() or right.islower()
    if in_arithmetic(cursor) or in_arithmetic(after) or after.token.trail.startswith("?"):
        return True
    is_score = any(token.core in SCORE_WORDS for token in cursor.recent(4))
    return (
        not is_score
        and left.isdecimal()
        and right.isdecimal()
        and int(left) > int(right)
        and cursor.word_before() not in _RANGE_WORDS
    )


def _say_piece(found: re.Match[str], *, formula: bool) -> str:
    text, written = found[0], found.string
    before, after = written[found.start() - 1 : found.start()], written[found.end() : found.end() + 1]
    match found.lastgroup:
        case "sum":
            said = money.say_sum(found["sign"], found["price"], adjective=after == "-")
        case "ordinal":
            said = numbers.ordinal(found["ordinal"])
        case "decade":
            said = numbers.plural(numbers.in_pairs(found["decade"]))
        case "exponent":
            said = f"{numbers.amount(found['mantissa'])} times ten {_say_power(found['exponent'].replace('-', '−'))}"
        case "clock":
            hour, minutes = text.split(":")
            said = f"{numbers.cardinal(int(hour))} {numbers.two_digits(minutes) if int(minutes) else ''}"
        case "number":
            is_name = (before.isalpha() or after.isalpha() or before == "-" or after == "(") and not formula
            said = numbers.in_pairs(text) if text.isdecimal() and is_name else numbers.amount(text)
        case "power":
            said = _say_power(unicodedata.normalize("NFKC", text).lstrip("^"))
        case "subscript":
            said = numbers.cardinal(unicodedata.normalize("NFKC", text))
        case "comparison":
            said = _COMPARISONS[text]
        case "letters" if text in ("x", "X") and before.isdecimal() and after.isdecimal():
            said = "times" if "=" in written else "by"
        case "letters":
            return text.replace("’", "'")
        case _ if unicodedata.category(text)[0] == "M" or text == "\u200c":
            return text
        case _:
            said = _say_inner_sign(text, before, after, written, formula=formula)
    return f" {said} "


def _say_power(exponent: str) -> str:
    said = ("minus " if exponent[0] == "−" else "") + numbers.cardinal(exponent.lstrip("−"))
    return {"two": "squared", "three": "cubed"}.get(said, f"to the power of {said}")


def _say_inner_sign(sign: str, before: str, after: str, written: str, *, formula: bool) -> str:
    if sign in "-–":
        if not before or before in "=(^" or formula:
            return "minus"
        return "to" if sign == "–" or _ORDINAL_RANGE.fullmatch(written) else ""
    if sign == "/":
        return "over" if formula or (before.isdecimal() and after.isdecimal()) else ""
    if sign == "#":
        return "number" if after.isdecimal() else "sharp"
    if sign == ".":
        return "point" if after.isdecimal() else "dot" if before.isalnum() and after.isalnum() else ""
    if sign in "<>" and after.isupper():  # List<String>
        return ""
    return "about" if sign == "~" and not before else NAMES.get(sign, "")
