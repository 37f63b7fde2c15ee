"""Follows the numbering of a list, so that its items are found even when they share a line."""

import re
from typing import NamedTuple

BULLETS = "•‣⁃"
_MARKER = re.compile(r"\d{1,2}|[a-hA-H]|[ivx]{1,4}")
_STYLE = re.compile(r"(?:\.\)|[.)])(?![^ ])")
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii".split()  # noqa: SIM905
# After these, a number is part of the sentence: "Set it to 2. Then wait."
_TAKES_A_NUMBER = frozenset(
    """a an the of to in on at by for from with and or is are was were be as than about until get equals press dial add
    subtract enter choose select pick take use type serves makes""".split()  # noqa: SIM905
)
# And after these, unless they have an article: "Go to step 2.", but "1. Take the first step 2. Rest".
_LABELS = frozenset(
    """step page number level room gate floor line part option plan day week chapter section figure table size version
    item vitamin""".split()  # noqa: SIM905
)
_ARTICLES = frozenset(["the", "a", "an", "your", "each", "this"])
_ARTICLE_REACH = 4


class Place(NamedTuple):
    """Where a word stands in a list."""

    is_marker: bool = False
    next_marker: str = ""
    """As it would be written: "2.", "b)" or a bullet."""
    article_reach: int = 0
    """For how many more words, counting this one, an article is in force."""


def place(lead: str, core: str, trail: str, before: Place, word_before: str, trail_before: str | None) -> Place:
    """For a word, from that of the word before. `trail_before` is None at the start of a block."""
    bullet = next((mark for mark in lead if mark in BULLETS), "")
    style = _STYLE.match(trail) if _MARKER.fullmatch(core) else None
    if style:
        continues = before.next_marker == core + style[0]
        if trail_before is None:
            # Capitals with a stop may be initials. A list that has a line for each item needs no following.
            if not (core.isupper() and style[0] == "."):
                return Place(True, "" if continues else _after(core) + style[0])
        elif (
            bullet
            or (continues and (trail_before or "(" in lead or not _takes_a_number(word_before.lower(), before)))
            or (core in ("1", "a", "A", "i") and _opens_list(core + style[0], word_before, trail_before))
        ):
            return Place(True, _after(core) + style[0])
    if trail_before is None:
        return Place(False, bullet)
    if not before.next_marker:
        return Place() if before.is_marker else before
    reach = _ARTICLE_REACH + 1 if core.lower() in _ARTICLES else 0 if core in _TAKES_A_NUMBER else before.article_reach
    return Place(False, before.next_marker, max(0, reach - 1))


def _takes_a_number(word: str, place: Place) -> bool:
    return word in _TAKES_A_NUMBER or (word in _LABELS and not place.article_reach)


def _opens_list(marker: str, word_before: str, trail_before: str) -> bool:
    if marker.endswith(")"):
        return trail_before.endswith((":", ".", "?", "!"))
    return marker != "A." and (trail_before.endswith((":", "?", "!")) or (trail_before == "." and len(word_before) > 4))


def _after(marker: str) -> str:
    if marker.isdecimal():
        return str(int(marker) + 1)
    return _ROMAN[_ROMAN.index(marker) + 1] if marker in _ROMAN[:-1] else chr(ord(marker[0]) + 1)
