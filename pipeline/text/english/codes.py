"""Numbers that name something and count nothing: phones, codes, rooms, versions and network addresses."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers, quantities, streets

# After these, at a short distance, a number is said digit by digit.
_CODE_WORDS = Vocabulary(
    "code pin zip postcode passcode otp password id extension ext confirmation tracking reference ref serial ending "
    "cvv cvc ssn isbn passkey combination"
)
_OWNS_A_NUMBER = Vocabulary("order account ticket case invoice booking card policy phone routing member")
_DIAL_WORDS = Vocabulary("call dial text phone tel fax calling dialing")
_FILLERS = Vocabulary("is was in with number no at us me on it's")
# These lead from a number to a cue that follows it: "731904 is your code", "4826 to unlock it".
_LINKS = Vocabulary("is as was will would should be that's it's for into in to")
_OWNERS = Vocabulary("your the my our a his her their today's")
_TYPING = Vocabulary("enter type use key input dial")
_PURPOSES = Vocabulary("verify confirm unlock log sign authenticate activate")
_ENDS_A_NAME = Vocabulary("of for to in on at and or but that you we i if when is was with from")
_NO_CODE = Vocabulary("limit fee balance price cost total count ending")
_LONGEST_CUE = 5
# After these, a number is said in pairs: "room three oh five".
_LABELS = Vocabulary(
    "room flight suite ste apt apartment unit gate route highway interstate bus error port box rfc form boeing rtx"
)
_VERSION_WORDS = Vocabulary(
    "version ver v release python ubuntu ios macos android java node ruby php go rust perl django kernel cuda "
    "section chapter figure fig table"
)

_PHONE = re.compile(r"(?:\+?\d{1,3}[-.(]{1,2})?\d{3}(?:[-.]|\)-?)\d{3}[-.]\d{4}|\+\d{7,15}|\+\d{1,3}(?:[-.]\d+){2,5}")
_LOCAL_PHONE = re.compile(r"\d{3}-\d{4}")
_ROUND_RANGE = re.compile(r"\d\d[05]-[1-9]\d[05]0")
_GROUPS = re.compile(r"\d+(?:-\d+){2,}|\d{5}-\d{4}|0\d\d+-\d+")
_GROUP = re.compile(r"\d{2,10}(?:[-.]\d{1,8}){0,3}")
_SPLIT_CODE = re.compile(r"\d{3}-\d{3}|\d{4}-\d{4}|[A-Z]{1,3}-\d{4,8}")
_VANITY_PHONE = re.compile(r"(1-8\d\d)-([A-Z\d-]+)")
_IP_ADDRESS = re.compile(r"(\d{1,3}(?:\.\d{1,3}){3})(?:([:/])(\d{1,5}))?")
_VERSION = re.compile(r"([vV])?(\d+(?:\.(?:\d+|x))*)(\+)?")
_MOST_GROUPS = 6


def say(cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    if found := _IP_ADDRESS.fullmatch(core):
        said = " dot ".join(map(numbers.digits, found[1].split(".")))
        if found[2]:
            said += f" {'port' if found[2] == ':' else 'slash'} {numbers.in_pairs(found[3])}"
        return Spoken(said, cursor)
    if _PHONE.fullmatch(core) or _is_local_phone(cursor):
        return Spoken(_in_groups(core), cursor)
    if _GROUPS.fullmatch(core):
        small = all(len(group) <= 2 for group in core.split("-"))
        return Spoken(" ".join(map(numbers.cardinal, core.split("-"))) if small else _in_groups(core), cursor)
    if found := _VANITY_PHONE.fullmatch(core):
        rest = [numbers.digits(part) if part.isdecimal() else part for part in found[2].split("-")]
        return Spoken(f"{_in_groups(found[1])}, {' '.join(rest)}", cursor)
    if _SPLIT_CODE.fullmatch(core) and (_is_announced(cursor) or precedes_cue(cursor)):
        letters, _, figures = core.rpartition("-")
        return Spoken(f"{letters}, {numbers.digits(figures)}" if letters.isalpha() else _in_groups(core), cursor)
    if spaced := _say_spaced_groups(cursor):
        return spaced
    if core[0] == "#" and core[1:].isdecimal() and len(core) > 4:
        return Spoken(f"{'' if cursor.word_before() == 'number' else 'number'} {numbers.digits(core)}", cursor)
    return _say_version(cursor)


def say_whole_number(cursor: Cursor) -> str | None:
    """For a plain whole number that the words around it show to be a name."""
    core, before = cursor.token.core, cursor.word_before()
    if len(core) < 3:
        return None
    after_state = len(core) == 5 and len(before) == 2 and before.isupper()
    if after_state or _is_announced(cursor) or (len(core) >= 7 and not core.endswith("000")) or core == "911":
        return numbers.digits(core)
    if before in _LABELS or (before.isupper() and cursor.word_before(2) in _LABELS):
        return numbers.in_pairs(core)
    return numbers.in_pairs(core) if cursor.runs_on and streets.precedes_street_name(cursor) else None


def say_before_cue(cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    is_code = core.isdecimal() and len(core) >= 3 and precedes_cue(cursor)
    return Spoken(numbers.digits(core), cursor) if is_code else None


def precedes_cue(cursor: Cursor, cues: Vocabulary = _CODE_WORDS) -> bool:
    """Whether words such as "is your verification code" follow. Other words end the wait at their first letters."""
    if cursor.token.trail.strip(" \"”'’") not in ("", "-", "–", "—", ",") or not cursor.next_word(_LINKS):
        return False
    is_typed = cues is _CODE_WORDS and any(token.core in _TYPING for token in cursor.recent(3))
    for _ in range(2):
        cursor = cursor.advance()
        if not (cursor.runs_on and cursor.next_word(_LINKS)):
            break
    if cursor.token.core == "to":
        return is_typed and bool(cursor.next_word(_PURPOSES))
    if not (cursor.runs_on and cursor.next_word(_OWNERS)):
        return False
    cursor, named = cursor.advance(), False
    for _ in range(_LONGEST_CUE):
        if not cursor.runs_on or (word := cursor.next_word()) in _ENDS_A_NAME:
            break
        if word in _NO_CODE:
            return False
        named |= word in cues or (word == "number" and cursor.token.core in _OWNS_A_NUMBER)
        cursor = cursor.advance()
    return named


def _in_groups(written: str) -> str:
    groups = ["eight hundred" if group == "800" else numbers.digits(group) for group in re.findall(r"\d+", written)]
    return ("plus " if written[0] == "+" else "") + ", ".join(groups)


def _is_local_phone(cursor: Cursor) -> bool:
    core = cursor.token.core
    return bool(_LOCAL_PHONE.fullmatch(core)) and (not _ROUND_RANGE.fullmatch(core) or _is_announced(cursor))


def _is_announced(cursor: Cursor) -> bool:
    """Whether the nearest word before it that means anything is one such as "code" or "dial"."""
    numbered = False
    for token in cursor.recent(4):
        if token.core not in _FILLERS:
            named = token.core in _OWNS_A_NUMBER and (numbered or len(cursor.token.core) > 4)
            dialled = token.core in _DIAL_WORDS and not quantities.counts_things(cursor)
            return token.trail in ("", ":", ".") and (named or dialled or token.core in _CODE_WORDS)
        numbered |= token.core in ("number", "No")
    return False


def _say_spaced_groups(cursor: Cursor) -> Spoken | None:
    """Reads "(555) 123-4567", "+44 20 7946 0958" and the numbers of cards."""
    first = cursor.token.core
    international = first[0] == "+" and first[1:].isdecimal()
    if not (international or (first.isdecimal() and (3 <= len(first) <= 6 or first == "1"))):
        return None
    groups, last = [first], cursor
    while len(groups) < _MOST_GROUPS and last.token.trail in ("", ")") and last.next_character.isdecimal():
        if not (_GROUP.fullmatch(last.next_word()) or (international and last.next_word().isdecimal())):
            break
        last = last.advance()
        groups.append(last.token.core)
    written = " ".join(groups)
    figures = sum(character.isdecimal() for character in written)
    if len(groups) > 1 and (
        figures >= 10 or (figures >= 6 and (international or _is_announced(cursor) or precedes_cue(last)))
    ):
        return Spoken(_in_groups(written), last)
    return None


def _say_version(cursor: Cursor) -> Spoken | None:
    found = _VERSION.fullmatch(cursor.token.core)
    if not found or "." not in found[2]:
        return None
    parts = found[2].split(".")
    named = cursor.word_before() in _VERSION_WORDS and cursor.word_before() not in ("go", "table")
    if not (found[1] or named or len(parts) > 2 or "x" in parts):
        return None
    said = " point ".join(
        part if part == "x" else numbers.two_digits(part) if len(part) == 2 else numbers.cardinal(part)
        for part in parts
    )
    prefix = "version" if found[1] and cursor.word_before().lower() != "version" else ""
    return Spoken(f"{prefix} {said} {'plus' if found[3] else ''}", cursor)
