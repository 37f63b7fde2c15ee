"""Roman numerals. Many are also words or acronyms, so the word before decides."""

import re
from itertools import pairwise

from firstword.pipeline.text.boundaries import opens_new_sentence
from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.english import numbers

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_NUMERAL = re.compile(r"(?=[IVXLCDM])(M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3}))(['’]s)?")
_WARS = {"WWI": "World War One", "WWII": "World War Two", "WWIII": "World War Three"}
# "Chapter fourteen".
_COUNTED = Vocabulary(
    "chapter part act scene book volume vol section article title phase stage type class level grade tier war "
    "episode bowl appendix table figure schedule category division mark series apollo"
)
# "Henry the eighth".
_RULERS = Vocabulary(
    "henry edward george charles james william richard john elizabeth mary louis philip francis napoleon frederick "
    "wilhelm peter catherine nicholas alexander ivan leo pius paul benedict gregory clement innocent urban "
    "ramses ramesses thutmose cleopatra darius constantine ferdinand isabella felipe carlos gustav otto mehmed"
)
_TITLES = Vocabulary("king queen pope emperor empress tsar czar pharaoh sultan prince")
_GRADED = Vocabulary("type phase stage")
_DETERMINERS = Vocabulary("the this that what which")
# "Tell Mary I called."
_ADDRESSES = Vocabulary("tell told ask asked hi hello hey thanks sorry promised show remind to with")
_ACRONYMS = frozenset(["XX", "XXX"])


def say(cursor: Cursor) -> Spoken | None:
    core = cursor.token.core
    if core in _WARS:
        return Spoken(_WARS[core], cursor)
    found = _NUMERAL.fullmatch(core)
    if not found:
        return None
    numeral, possessive = found[1], "'s" if found[2] else ""
    before = cursor.before()
    word = before.core if before and (not before.trail or before.core.lower() == "vol") else ""
    small = set(numeral) <= set("IVX")
    if len(numeral) == 1 and not (small and _stands_for_a_number(cursor, word)):
        return None
    if small and word.istitle() and (word in _RULERS or cursor.word_before(2) in _TITLES):
        return Spoken(f"the {numbers.ordinal(value_of(numeral))}{possessive}", cursor)
    if len(numeral) > 4 or (word in _COUNTED and (small or len(numeral) > 2 or word == "Bowl")):
        return Spoken(numbers.cardinal(value_of(numeral)) + possessive, cursor)
    # "IV" is also a drip, except after a name.
    named = word.istitle() and len(word) > 3
    if small and len(numeral) > 1 and numeral not in _ACRONYMS and (numeral != "IV" or named):
        return Spoken(numbers.cardinal(value_of(numeral)) + possessive, cursor)
    return None


def _stands_for_a_number(cursor: Cursor, word: str) -> bool:
    """For one letter: "Part I" and "type I diabetes", but not "the part I liked" or "John V. Smith"."""
    token = cursor.token
    if word in _COUNTED:
        graded = word in _GRADED and cursor.word_before(2) not in _DETERMINERS
        return word.istitle() or token.core != "I" or graded
    if cursor.word_before(2) in _TITLES:
        return word.istitle()
    is_initial = token.trail == "." and cursor.next_character.isupper() and not opens_new_sentence(cursor)
    return word in _RULERS and not is_initial and not (token.core == "I" and cursor.word_before(2) in _ADDRESSES)


def value_of(numeral: str) -> int:
    values = [*(_VALUES[letter] for letter in numeral), 0]
    return sum(-value if value < following else value for value, following in pairwise(values))
