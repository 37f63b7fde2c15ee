"""Respells espeak-ng's IPA in the symbols that Kokoro was trained on, where a diphthong or an affricate is one."""

import re

_SHARED = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "dʒ": "ʤ", "tʃ": "ʧ"}
_ENGLISH = _SHARED | {"ɚ": "əɹ", "ɚɹ": "əɹ", "r": "ɹ", "x": "k", "c\u0327": "k", "ɬ": "l", "ʲ": "", "\u0303": ""}
_ENGLISH |= {"n\u0329": "ᵊn", "l\u0329": "ᵊl", "m\u0329": "ᵊm", "e": "A", "o": "ɔ"}
_SPELLINGS = {
    "en-us": _ENGLISH | {"oʊ": "O", "ɜː": "ɜɹ", "ɜːɹ": "ɜɹ", "ɪə": "iə", "ː": "", "ɾ": "T"},
    "en-gb": _ENGLISH | {"əʊ": "Q", "eə": "ɛː", "iə": "ɪə", "æ": "a"},
}
_OTHERS = _SHARED | {"oʊ": "O", "dz": "ʣ", "ts": "ʦ", "c\u0327": "ç"}
_SYLLABIC_L = re.compile(r"(?<=[^\sˈˌaeiouæɑɒɔəɛɜɪʊʌIWAYOQ])əl(?=[zd]?\b)")  # "little", but not "dial"


def respelled(sounds: str, language: str) -> str:
    table = _SPELLINGS.get(language, _OTHERS)
    longest_first = "|".join(sorted(table, key=len, reverse=True))
    sounds = re.sub(longest_first, lambda found: table[found[0]], sounds)
    return _SYLLABIC_L.sub("ᵊl", sounds) if language in _SPELLINGS else sounds
