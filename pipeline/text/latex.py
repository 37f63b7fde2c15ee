"""Finds formulas in LaTeX, and tells them from prices. `formulas.py` puts them into words."""

import re

from firstword.pipeline.text import formulas
from firstword.pipeline.text.spans import Scan, Span

LONGEST = 600
"""Characters. What follows a mark that has not closed by then is read as ordinary text."""
_CLOSERS = {"\\(": "\\)", "\\[": "\\]", "$$": "$$"}
_COMMAND = re.compile(r"\\[a-zA-Z]{0,20}")
_ENVIRONMENT = re.compile(r"(?:\{[a-zA-Z]{0,12}\*?\}?)?")
_PIECE = re.compile(
    r"\\(?:text|mathrm|mbox)[a-z]{0,4}(?:\{[^{}\\$\n]{0,80})?|\\[a-zA-Z]{1,20}|\\.?|[^\W\d_]{1,30}|.", re.S
)
_AFTER_A_PRICE = frozenset("+-−–=<>^_/{}().,'×·÷≤≥≈±√∞→′°%!:*[] ")
_OPERATORS = frozenset("+-−=<>^_/{(×·÷≤≥≈*")
_PATH_SO_FAR = re.compile(r"[:\\]|[^\W\d]{2}\Z")
_MOST_WORDS = 2  # in a row; a formula has signs between its words


def find_command(scan: Scan) -> Span | None:
    """What a backslash opens: a formula, an environment, or one command in ordinary text."""
    start = scan.start
    if closer := _CLOSERS.get("\\" + scan.character(start + 1)):
        return _enclosed(scan, start + 2, closer)
    command = scan.take(_COMMAND, start)
    end = start + len(command)
    if command in ("\\begin", "\\end"):
        name = scan.take(_ENVIRONMENT, end)
        if not name.endswith("}"):
            return None
        whole = command == "\\begin" and _enclosed(scan, end + len(name), "\\end" + name)
        return whole or Span(end + len(name))
    if not formulas.knows(command[1:]) or is_in_a_path(scan.before.unfinished):
        return None
    while scan.character(end) in ("{", "[", "^", "_") and (closed := _after_argument(scan, end)):
        end = closed
    return _formula(scan, start, end, end) if end > start + len(command) or command[1:] not in formulas.SIGNS else None


def is_in_a_path(before: str) -> bool:
    """Whether a backslash after this much of a word parts folders: "C:\\to", but "2\\pi"."""
    return bool(_PATH_SO_FAR.search(before))


def find_dollars(scan: Scan) -> Span | None:
    """A formula that opens with "$$", or with "$" and no digit."""
    following = scan.character(scan.start + 1)
    if following == "$":
        return None if scan.character_before == "$" else _enclosed(scan, scan.start + 2, "$$")
    previous = scan.before.previous
    if scan.character_before.isalnum() or scan.character_before == "$" or following in ("", "\n", ".", ",", ")", "/"):
        return None
    if following == " " and previous and not previous.trail and previous.core[-1].isdecimal():
        return None  # "5 $ each"
    return _inline(scan, scan.start + 1, like_a_price=False)


def find_after_dollar(scan: Scan) -> Span | None:
    """The rest of a formula that opens as a price does: "$2x + 1$". A price waits no longer than it must anyway."""
    return _inline(scan, scan.start, like_a_price=True)


def _enclosed(scan: Scan, start: int, closer: str) -> Span | None:
    position, words = start, 0
    while position - start < LONGEST and words <= _MOST_WORDS and scan.character(position):
        if all(scan.character(position + offset) == mark for offset, mark in enumerate(closer)):
            return _formula(scan, start, position, position + len(closer))
        piece = scan.take(_PIECE, position)
        if piece in _CLOSERS or (piece == "\n" and scan.character(position + 1) == "\n" and position > start):
            break
        if not piece.isspace() and piece not in ",.'":
            words = words + 1 if piece.isalpha() and len(piece) > 1 else 0
        position += len(piece)
    return None


def _inline(scan: Scan, start: int, *, like_a_price: bool) -> Span | None:
    position, words, last = start, 0, ""
    while position - start < LONGEST // 3 and words < _MOST_WORDS and (first := scan.character(position)):
        spaced = scan.text[position - 1] == " "
        if first == "$":
            # As in Pandoc, the closing sign touches the formula, and no digit follows it.
            following = scan.character(position + 1)
            closes = spaced == (scan.text[start] == " ") and not (following.isdecimal() or following.isupper())
            if not (closes and last):
                return None
            span = _formula(scan, start, position, position + 1)
            if span.said and following == "t" and scan.character(position + 2) == "h" and last.isalpha():  # "$n$th"
                return Span(span.end + 2, (*span.said[:-1], span.said[-1] + "th"))
            return span
        if first in '\n?"“”`' or (like_a_price and not (first.isalnum() or first == "\\" or first in _AFTER_A_PRICE)):
            break
        after_a_sum = like_a_price and spaced and last not in _OPERATORS and last[:1] != "\\"
        if after_a_sum and (first in "aAI([" or (first.isalpha() and scan.character(position + 1).isalpha())):
            break  # A word or a remark follows it.
        if first == "." and last != "." and scan.character(position + 1) not in tuple("0123456789$."):
            break
        piece = scan.take(_PIECE, position) if first.isalpha() or first == "\\" else first
        if piece == last == "*":
            break
        if piece != " ":
            words, last = words + 1 if piece.isalpha() and len(piece) > 1 else 0, piece
        position += len(piece)
    return None


def _after_argument(scan: Scan, start: int) -> int:
    """Where a group in braces, an index or a power ends, or 0."""
    position = start + (scan.text[start] in "^_")
    opener = scan.character(position)
    if opener not in ("{", "["):
        return position + 1 if opener.isalnum() else 0
    depth = 0
    while position - start < LONGEST // 6 and (character := scan.character(position)) not in ("", "\n"):
        position += 1
        depth += (character in "{[") - (character in "}]")
        if not depth:
            return position
    return 0


def _formula(scan: Scan, start: int, stop: int, end: int) -> Span:
    source = scan.text[start:stop].rstrip()
    mark = source[-1:] if source.endswith((".", ",", ";")) and source[-2:-1] not in "\\." else ""
    said = formulas.say(source.removesuffix(mark), scan.words)
    return Span(end, said and (*said[:-1], said[-1].rstrip(",") + mark))
