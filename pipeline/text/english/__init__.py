"""Spoken forms for English."""

from firstword.pipeline.text.cursor import Cursor, Spoken

SYMBOLS: frozenset[str] = frozenset()


def say(cursor: Cursor) -> Spoken:
    return Spoken(cursor.token.core, cursor)
