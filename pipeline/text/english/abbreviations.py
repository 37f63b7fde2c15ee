"""Abbreviations that are said in full. Initials and acronyms are left to the voice."""

from firstword.pipeline.text.boundaries import (
    follows_a_name,
    is_in_an_address,
    opens_new_sentence,
    precedes_part_of_address,
)
from firstword.pipeline.text.cursor import Cursor, Spoken, table
from firstword.pipeline.text.english import numbers, units

# Keys in lower case also match with a capital.
_ALWAYS = table(
    """e.g for example, i.e that is, etc et cetera, vs versus, approx approximately, a.k.a also known as, cf compare,
    viz namely, w/o without, b/c because, and/or and or, n/a not applicable, N/A not applicable, misc miscellaneous,
    dept department, govt government, appt appointment, avg average, qty quantity, a.m AM, p.m PM, A.M AM, P.M PM,
    Mr Mister, Mrs Missus, Ms Miz, Jr Junior, Ph.D PhD, Inc Incorporated, Ltd Limited, Bros Brothers, Ave Avenue,
    Blvd Boulevard, Rd Road, Ln Lane, Hwy Highway, Pkwy Parkway, Sgt Sergeant, Capt Captain, Lt Lieutenant"""
)
_WITH_STOP = table(
    """esp especially, incl including, excl excluding, Corp Corporation, Co Company, Sr Senior, Esq Esquire,
    Univ University, Assn Association, Ct Court, Pl Place, Sq Square, bldg building, exp expires, tel telephone"""
)
_BEFORE_NAME = table(
    """Dr Doctor, St Saint, Mt Mount, Ft Fort, Prof Professor, Rev Reverend, Fr Father, Hon Honorable, Gov Governor,
    Sen Senator, Rep Representative, Pres President, Gen General, Col Colonel, Maj Major, Cpl Corporal, Adm Admiral,
    Cmdr Commander, Det Detective, Supt Superintendent, v versus"""
)
_NEEDS_NO_STOP = frozenset(["Dr", "St", "Mt", "Prof"])
_AFTER_NAME = table("Dr Drive, St Street")
_BEFORE_NUMBER = table(
    """no number, nos numbers, fig figure, figs figures, p page, pp pages, vol volume, ch chapter, chap chapter,
    sec section, Art Article, para paragraph, eq equation, ext extension, apt apartment, ste suite, rm room,
    ver version, Op Opus, c circa, ca circa, est established"""
)
_WITH_SLASH = table("w with")
_SAYS_NO = frozenset(["is", "was", "say", "says", "said", "or"])

_KEYS = [*_ALWAYS, *_WITH_STOP, *_BEFORE_NAME, *_BEFORE_NUMBER, *_WITH_SLASH]
_WRITTEN = frozenset([*_KEYS, *(key.capitalize() for key in _KEYS)])


def say(cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    if core in _WRITTEN:
        said = _expand(cursor, core) or _expand(cursor, core.lower())
    else:
        said = units.without_number(core, many=cursor.word_before() not in ("per", "a", "one", "each"))
    return Spoken(said, cursor) if said else None


def say_with_number(cursor: Cursor) -> Spoken | None:
    """With the space left out: "No.1"."""
    key, _, figures = cursor.token.core.lower().partition(".")
    if key in _BEFORE_NUMBER and figures.isdecimal():
        return Spoken(f"{_BEFORE_NUMBER[key]} {numbers.cardinal(figures)}", cursor)
    return None


def _expand(cursor: Cursor, key: str) -> str | None:
    trail, character = cursor.token.trail, cursor.next_character
    if key in _AFTER_NAME and _closes_street_name(cursor):
        return _AFTER_NAME[key]
    if key in _BEFORE_NAME and key == cursor.token.core:
        if key in _AFTER_NAME or (character.isupper() and (trail == "." or (not trail and key in _NEEDS_NO_STOP))):
            return _BEFORE_NAME[key]
        return None
    if key in _BEFORE_NUMBER:
        # "She said no. 5 people agreed" and "vitamin C. 2 pills" hold no abbreviation.
        ordinary = cursor.token.core in ("C", "P") or (cursor.token.core == "no" and cursor.word_before() in _SAYS_NO)
        numbered = character.isdecimal() or (key == "vol" and character in ("I", "V", "X"))
        return _BEFORE_NUMBER[key] if trail == "." and numbered and not ordinary else None
    if trail.startswith("/") and key in _WITH_SLASH:
        return _WITH_SLASH[key]
    return _ALWAYS.get(key) or (_WITH_STOP.get(key) if trail.startswith(".") else None)


def _closes_street_name(cursor: Cursor) -> bool:
    name_follows = cursor.token.trail in ("", ".") and cursor.next_character.isupper()
    if not follows_a_name(cursor):
        return cursor.token.core == "St" and not name_follows
    # In "Visit St. Louis" and "Thanks Dr. Lee", the capital before it is not a street's.
    return (
        not name_follows or precedes_part_of_address(cursor) or is_in_an_address(cursor) or opens_new_sentence(cursor)
    )
