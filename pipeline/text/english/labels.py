"""Letters that name something: seats and apartments, grades, blood types."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers, symbols

_PLACES = "apartment apt flat suite ste seat gate row platform terminal exit berth cabin locker bay pier ward"
_SURE_LABELS = Vocabulary([form for word in _PLACES.split() for form in (word, word + "s")])
# These are also measured: "the room is 20C".
_LABELS = Vocabulary(
    "unit units room rooms rm floor building bldg block lot space spot stall stand dock table desk booth aisle shelf "
    "bus route line track class grade section form figure fig item size bed door office lane zone level number no"
)
_SEATED = Vocabulary("you're you’re you we're seated sitting sit live lives")
_BETWEEN = Vocabulary("is are number no and or to through")
_LABEL = re.compile(r"(#?)(\d{1,4})-?([A-Z])")
_LETTER = Vocabulary("A B C D E F G H J K L M V W")
_SIGNED = re.compile(r"(AB|[A-FO]|Rh|RhD|AAA?|BBB?|CCC?)([+−])?")
_BLOOD_WORDS = Vocabulary(
    "blood type types group donor donors donate recipient recipients plasma platelets rh "
    "receive transfusion compatible negative positive"
)
_BLOOD_ONLY = re.compile(r"(?:AB|O|Rh|RhD)[+−]?")
_LONGEST_LIST = 5
_JOINS = Vocabulary("and or to")


def say_number(cursor: Cursor) -> Spoken | None:
    """After a word such as "apartment", the letter of "9M" is no unit and no million."""
    core = cursor.token.core
    if (found := _LABEL.fullmatch(core)) and (found[1] or _is_labelled(cursor, found[3])):
        number = "number" if found[1] and not _is_labelled(cursor, found[3]) else ""
        return Spoken(f"{number} {numbers.in_pairs(found[2])} {found[3]}", cursor)
    before_capital = core.isdecimal() and len(core) <= 4 and cursor.runs_on and cursor.next_character.isupper()
    if before_capital and _is_labelled(cursor, cursor.next_character) and cursor.next_word(_LETTER):
        return Spoken(numbers.in_pairs(core), cursor)
    return None


def say_signed(cursor: Cursor) -> Spoken | None:
    """A grade or a blood type, whose minus sign looks like a stray hyphen."""
    token = cursor.token
    if not (found := _SIGNED.fullmatch(token.core)):
        return None
    letters, sign = found[1], found[2] or token.trail[:1]
    if sign not in ("+", "−", "-", "–", "‑") or token.trail.startswith("--") or _shares_a_word(cursor):
        return None
    if _is_blood(cursor):
        said = f"{'R H' if letters == 'Rh' else letters} {'positive' if sign == '+' else 'negative'}"
    else:
        said = f"{letters} {'plus' if sign == '+' else 'minus'}"
    return Spoken(symbols.with_letter_a(said), cursor, flows_on=token.trail == "–" and bool(cursor.next_character))


def _is_labelled(cursor: Cursor, letter: str) -> bool:
    if cursor.word_before() == "in" and cursor.word_before(2) in _SEATED:
        return True
    direct = True
    for token in cursor.recent():
        if token.trail not in ("", ".", ",", ":") or (token.trail == "." and len(token.core) > 4):
            return False
        if token.core in _SURE_LABELS or (token.core in _LABELS and (direct or letter not in "CFWVL")):
            return True
        if not (token.core in _BETWEEN or _LABEL.fullmatch(token.core)):
            return False
        direct &= token.core not in ("is", "are")
    return False


def _shares_a_word(cursor: Cursor) -> bool:
    """As in "A- and B-list actors"."""
    if cursor.token.trail != "-" or not cursor.next_word(_JOINS):
        return False
    return bool(re.fullmatch(r"[A-Z]-[a-zA-Z]+", cursor.advance().next_word()))


def _is_blood(cursor: Cursor) -> bool:
    if cursor.token.core.rstrip("+−") not in ("A", "B"):
        return bool(_BLOOD_ONLY.fullmatch(cursor.token.core))
    if any(token.core in _BLOOD_WORDS or _BLOOD_ONLY.fullmatch(token.core) for token in cursor.recent()):
        return True
    if not ("," in cursor.token.trail or cursor.next_word(_JOINS)):
        return bool(cursor.next_word(_BLOOD_WORDS))
    for _ in range(_LONGEST_LIST):  # "A+, B+ or O-"
        if "." in cursor.token.trail or not (word := cursor.next_word()):
            break
        if _BLOOD_ONLY.fullmatch(word) or word in _BLOOD_WORDS:
            return True
        cursor = cursor.advance()
    return False
