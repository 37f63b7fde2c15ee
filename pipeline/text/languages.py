"""Which spoken forms a language gets."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from firstword.pipeline.text import arabic, english
from firstword.pipeline.text.cursor import Cursor, Spoken

_NOT_SPOKEN = re.compile(r"""[*_`~|\\<>()\[\]{}"“”„«»‹›「」『』（）【】《》〈〉]+""")


class Language(NamedTuple):
    say: Callable[[Cursor], Spoken]
    """Gives at least one word for the token at the cursor."""
    symbols: frozenset[str] = frozenset()
    """Characters that it has words for, which therefore count as parts of words."""


def _as_written(cursor: Cursor) -> Spoken:
    """Leaves numbers and signs to the voice, which reads them in its own language."""
    token = cursor.token
    return Spoken(_signs(token.lead) + _NOT_SPOKEN.sub(" ", token.core) + _signs(token.trail), cursor)


def _signs(punctuation: str) -> str:
    return "".join(sign for sign in punctuation if sign in "%‰°+=&×÷±§" or unicodedata.category(sign) == "Sc")


_LANGUAGES = {"en": Language(english.say, english.SYMBOLS), "ar": Language(arabic.say)}


def language_for(code: str) -> Language:
    return _LANGUAGES.get(re.split(r"[-_]", code)[0].lower(), Language(_as_written))
