"""Which spoken forms a language gets. Only English is ready at import; the data of others loads on first use."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from firstword.pipeline.text import arabic, english
from firstword.pipeline.text.cursor import Cursor, Spoken

# Where English speakers put the day before the month.
_BRITISH = frozenset(["gb", "uk", "ie", "au", "nz", "in", "za", "sg", "hk", "ng", "ke", "tz", "029"])


class Language(NamedTuple):
    say: Callable[[Cursor], Spoken]
    """Gives at least one word for the token at the cursor."""
    symbols: frozenset[str] = frozenset()
    """Characters that it has words for, which therefore count as parts of words."""
    words: Mapping[str, str] = {}
    """For the signs of formulas, and for pictures. `english/formulas.py` has every key."""
    amount: Callable[[str], str] = lambda written: ""
    """A plain number as an amount, if `say` could take it for a year or a code."""


def split_code(code: str) -> tuple[str, str]:
    """The language and the region in "de", "en-GB", "pt_BR.UTF-8" or "zh-Hans-CN", in lower case."""
    language, *rest = re.split(r"[-_]", re.split(r"[.@+]", code.strip())[0].lower())
    return language, next((part for part in rest[:2] if len(part) == 2 or part.isdecimal()), "")


@lru_cache(maxsize=64)
def language_for(code: str) -> Language:
    language, region = split_code(code)
    if language == "en":
        say = english.say_british if region in _BRITISH else english.say
        return Language(say, english.SYMBOLS, english.WORDS, english.amount)
    if language == "ar":
        return Language(arabic.say, words=arabic.WORDS)
    from firstword.pipeline.text import international

    return Language(*international.rules_for(language, region))
