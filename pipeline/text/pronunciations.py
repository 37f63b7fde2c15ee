"""The user's own spoken forms, which come before every built-in rule."""

import re
from collections.abc import Mapping

from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary
from firstword.pipeline.text.markup import MarkupStripper
from firstword.pipeline.text.tokens import Tokenizer

_POSSESSIVE = re.compile(r"['’]s\Z")


class Pronunciations:
    """A key in capitals matches only capitals, so that "US" leaves "us" alone. Other keys match in any case."""

    def __init__(self, entries: Mapping[str, str], symbols: frozenset[str]) -> None:
        self._by_first_word: dict[str, list[tuple[list[str], Vocabulary, str]]] = {}
        for written, said in entries.items():
            tokenizer = Tokenizer(symbols)
            MarkupStripper(tokenizer, {}).feed(written, final=True)
            words = [token.core for token in tokenizer.preview(0)]
            if words and any(character.isalnum() for character in said):
                later = Vocabulary([*words[1:], f"{words[-1]}'s", f"{words[-1]}’s"])
                self._by_first_word.setdefault(_POSSESSIVE.sub("", words[0]).lower(), []).append((words, later, said))
        for phrases in self._by_first_word.values():
            phrases.sort(key=lambda phrase: -len(phrase[0]))

    def say(self, cursor: Cursor) -> Spoken | None:
        for words, later, said in self._by_first_word.get(_POSSESSIVE.sub("", cursor.token.core).lower(), ()):
            last = cursor
            for word in words[:-1]:
                if not (_matches(word, last.token.core) and last.token.trail in ("", ".") and last.next_word(later)):
                    break
                last = last.advance()
            else:
                if _matches(words[-1], last.token.core):
                    return Spoken(said, last)
                stem = _POSSESSIVE.sub("", last.token.core)
                if _matches(words[-1], stem):
                    return Spoken(said + last.token.core[len(stem) :], last)
        return self._say_compound(cursor)

    def _say_compound(self, cursor: Cursor) -> Spoken | None:
        """Finds a word inside a compound: "SQL-based"."""
        parts = cursor.token.core.split("-")
        if len(parts) == 1 or not all(part.isalpha() for part in parts):
            return None
        said = [self._say_word(part) for part in parts]
        return Spoken(" ".join(said), cursor) if said != parts else None

    def _say_word(self, word: str) -> str:
        entries = self._by_first_word.get(word.lower(), ())
        return next((said for words, _, said in entries if len(words) == 1 and _matches(words[0], word)), word)


def _matches(key: str, word: str) -> bool:
    return key == word if key.isupper() else key.lower() == word.lower()
