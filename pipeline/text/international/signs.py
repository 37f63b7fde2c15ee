"""Signs and abbreviations, and the last resort for a word that mixes letters, figures and signs."""

import re
import unicodedata
from decimal import Decimal

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.international import amounts
from firstword.pipeline.text.international.grammar import Grammar
from firstword.pipeline.text.tokens import Gap

SYMBOLS = frozenset("+−×÷=≠≈≤≥±√%‰°℃&@§№€$£¥₽₴₹")
_PIECE = re.compile(
    r"""(?P<number>\d+(?:[.,]\d+)*) | (?P<fraction>[¼-¾⅐-⅞]) | (?P<power>\^?[²³]|\^[23](?!\d)) | (?P<degrees>°[CFС]\b)
      | (?P<letters>[^\W\d_²³¼-¾⅐-⅞](?:[^\W\d_²³¼-¾⅐-⅞]|[\u0300-\u036f]|['’-](?=[^\W\d_]))*) | .""",
    re.VERBOSE | re.DOTALL,
)
_ADDRESS = re.compile(r"(?:[a-z]{2,8}://)?([\w.+@-]+\.[a-z]{2,24}(?:/[^?#]*\w)?)(?:[/?#].*)?")
_MANY = Decimal(5)


def say_abbreviation(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    core, last = cursor.token.core, cursor
    second = cursor.next_word(grammar.abbreviation_ends) if len(core) == 1 and cursor.token.trail == "." else ""
    if second and f"{core}.{second}".lower() in grammar.ABBREVIATIONS and cursor.advance().token.trail[:1] == ".":
        core, last = f"{core}.{second}", cursor.advance()  # "z. B."
    said = grammar.ABBREVIATIONS.get(core) or grammar.ABBREVIATIONS.get(core.lower() if len(core) > 1 else "")
    if not said or not (last.token.trail.startswith(".") or core.lower() in grammar.NEEDS_NO_STOP):
        return None
    if said.endswith("#"):
        return Spoken(said[:-1], last, flows_on=True) if last.next_character.isdecimal() else None
    if said.endswith("|"):
        return grammar.abbreviated(said[:-1], last)
    return Spoken(said, last, flows_on=last.token.trail == "." and bool(last.next_character))


def say_link(grammar: Grammar, cursor: Cursor) -> str:
    """Words for a sign that stands alone between two numbers: "9 - 4", "3 < 5"."""
    token, sign = cursor.token, cursor.token.trail.strip()
    if token.gap > Gap.SPACE or not (token.core[-1].isdecimal() and cursor.next_character.isdecimal()):
        return ""
    if sign in ("-", "–"):
        right = cursor.advance()
        is_sum = right.next_character == "=" or "?" in right.token.trail or cursor.word_before() in ("=", "+")
        return grammar.words["−" if is_sum else "to"]
    if sign == ":":
        return grammar.words["÷"] if token.trail == " :" and cursor.advance().next_character == "=" else ""
    return grammar.words.get({"*": "×", "·": "×", "/": "÷"}.get(sign, sign), "") if sign in tuple("*·/<>") else ""


def spell_out(grammar: Grammar, written: str) -> str:
    """Reads any word piece by piece: "MP3", "2+2=4", "info@example.de"."""
    if written.isalpha():
        return written
    if (written in grammar.units and not written[0].isalnum()) or ("/" in written and written in grammar.units):
        return grammar.units[written](_MANY)
    address = _ADDRESS.fullmatch(written)
    text = address[1] if address else written
    said = " ".join(_say_piece(grammar, found, is_address=bool(address)) for found in _PIECE.finditer(text))
    return re.sub(" +,", ",", said) if any(map(str.isalnum, said)) else written


def _say_piece(grammar: Grammar, found: re.Match[str], *, is_address: bool) -> str:
    text, written = found[0], found.string
    before, after = written[found.start() - 1 : found.start()], written[found.end() : found.end() + 1]
    match found.lastgroup:
        case "number":
            return amounts.plain(grammar, text)
        case "fraction":
            above, below = map(int, unicodedata.normalize("NFKC", text).split("⁄"))
            return grammar.fraction(above, below, "")
        case "power":
            return grammar.words["²" if text[-1] in "2²" else "³"]
        case "degrees":
            return grammar.units[text.replace("С", "C")](_MANY)
        case "letters":
            return grammar.words["×"] if text in "xх" and before.isdecimal() and after.isdecimal() else text
    if name := amounts.currency_name(grammar, text) or grammar.units.get(text):
        return name(_MANY)
    between_figures = before.isdecimal() and after.isdecimal()
    if text in "-–":
        if is_address:
            return grammar.words["-"]
        is_minus = after.isdecimal() and (not before or before in "=(" or "=" in written)
        return grammar.words["−"] if is_minus else "," * between_figures
    if text in ".,":
        return grammar.words[text] if (is_address and text == ".") or (after.isdecimal() and not before) else ""
    if text == ":":
        return grammar.words["versus"] if between_figures else ""
    if text == "/":
        return grammar.words["slash"] if is_address else grammar.words["÷"] if "=" in written else "," * between_figures
    if text == "#":
        return grammar.words["№"] * after.isdecimal()
    return grammar.words.get("×" if text == "*" else text, "")
