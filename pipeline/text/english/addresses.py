"""Web and e-mail addresses, file names and paths."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.english import numbers, symbols

_SEPARATORS = {".": "dot", "/": "slash", "\\": "backslash", "_": "underscore", "-": "dash", ":": "colon"}
_HOST = r"(?:[\w-]{1,63}\.){1,8}[a-zA-Z]{2,24}"
_EMAIL = re.compile(rf"(?:mailto:)?([\w.+%'-]{{1,64}}@{_HOST})")
# What follows "?" or "#" is for machines, and is left out.
_URL = re.compile(r"[a-zA-Z]{2,8}://([^?#]*\w)[^\w?#]*(?:[?#].*)?")
_BARE_URL = re.compile(rf"({_HOST}(?::\d+)?(?:/[^?#]*)?)(?:[?#].*)?")
_PATH = re.compile(r"[A-Z]:\\.+|[\w.-]+(?:/[\w.-]+)+\.[a-z]{1,4}")
_PIECE = re.compile(r"\d+|[^\W\d_]+|.")


def say(cursor: Cursor) -> Spoken | None:
    token = cursor.token
    if found := _EMAIL.fullmatch(token.core) or _URL.fullmatch(token.core) or _BARE_URL.fullmatch(token.core):
        return Spoken(_spell(found[1].rstrip("/")), cursor)
    if token.lead.endswith("/") and "/" in token.core:
        return Spoken(_spell("/" + token.core), cursor)
    return Spoken(_spell(token.core), cursor) if _PATH.fullmatch(token.core) else None


def _spell(address: str) -> str:
    return " ".join(map(_say_piece, _PIECE.findall(address)))


def _say_piece(piece: str) -> str:
    if piece.isdecimal():
        return numbers.in_pairs(piece)
    if piece == "www":
        return "W W W"
    return piece if piece.isalnum() else _SEPARATORS.get(piece) or symbols.NAMES.get(piece, "")
