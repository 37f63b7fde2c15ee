"""Tells a footnote mark from a power: "coffee³", but "5 m³"."""

import re

from firstword.pipeline.text.cursor import Vocabulary
from firstword.pipeline.text.spans import Scan, Span

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_RAISED = re.compile(rf"[{SUPERSCRIPTS}]{{1,4}}(?:[,˒⁻–-][{SUPERSCRIPTS}]{{0,4}}){{0,8}}")
# Words that are raised to a power. Shorter ones are variables and units.
_HAS_POWERS = Vocabulary(
    "sin cos tan sec csc cot log radius diameter side edge length width height base speed velocity time distance "
    "hypotenuse leg legs current voltage sigma chi meter meters metre metres feet foot inch inches mile miles yard "
    "yards unit units second seconds kilometers kilometres centimeters centimetres mph"
)
_SHORT_WORDS = Vocabulary("it is so up us me we be do go no on to")


def find(scan: Scan) -> Span | None:
    """Raised digits that are no power."""
    if scan.character_before in f"⁻⁺{SUPERSCRIPTS}":
        return None
    marks = scan.take(_RAISED, scan.start).rstrip(",˒⁻–-")
    end = scan.start + len(marks)
    if not scan.before.in_word:
        if scan.before.previous and scan.before.previous.said and not scan.character_before.isspace():
            return Span(end, (scan.words[marks],)) if marks in scan.words else None
        # An isotope, as in "¹⁴C".
        is_mass = scan.character(end).isupper() and marks.isdigit() and not scan.character(end + 1).islower()
        return Span(end, (marks.translate(str.maketrans(SUPERSCRIPTS, "0123456789")),)) if is_mass else Span(end)
    return Span(end) if is_footnote_mark(scan, marks, end) else None


def is_footnote_mark(scan: Scan, marks: str, end: int) -> bool:
    previous = scan.before.previous
    assert previous
    word = re.split(r"[-/(]", previous.core)[-1]
    if marks == "¹" or not marks.isdigit() or previous.trail.strip(")]") or word.endswith("%"):
        return True
    if word.isdecimal():
        return len(word) == 4 and word[:2] in ("18", "19", "20") and not previous.trail
    if not word.replace("'", "").replace("’", "").isalpha() or word in _HAS_POWERS:
        return False
    is_a_word = word in _SHORT_WORDS or len(word) > 3 or (len(word) == 3 and bool(re.search("[aeiou]", word.lower())))
    return is_a_word and scan.character(end + (scan.character(end) == " ")) not in tuple("=+×÷/^−")
