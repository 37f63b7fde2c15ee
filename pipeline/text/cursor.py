"""How a rule looks at the tokens around one, while the text is still arriving.

A question that the text cannot answer yet raises `Unsettled`, and the rule runs again on more text. So
rules are written as if for a whole string, wait for no more than they ask, and give the same words
however the stream is cut.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from firstword.pipeline.text.tokens import Gap, Token

LOOK_BEHIND = 6
"""How many spoken tokens a rule can still see."""
_LEADING_LETTERS = re.compile(r"[^\W_]*")


class Unsettled(Exception):
    """The answer depends on text that has not arrived."""


class Vocabulary:
    """Words to look ahead for, in any case. Their beginnings are known, so that other words cause no wait.

    A word may go on after one of the `joiners`: with "/", "km/h" counts as "km".
    """

    def __init__(self, words: str | Iterable[str], *, joiners: str = "") -> None:
        self._joiners = joiners
        self._words = frozenset(word.lower() for word in (words.split() if isinstance(words, str) else words))
        self._beginnings = frozenset(word[:length] for word in self._words for length in range(len(word) + 1))

    def __contains__(self, word: str) -> bool:
        for joiner in self._joiners:
            word = word.partition(joiner)[0]
        return word.lower() in self._words

    def may_hold(self, unfinished: str) -> bool:
        letters = _LEADING_LETTERS.match(unfinished)
        return letters is not None and letters[0].lower() in self._beginnings


def table(entries: str) -> dict[str, str]:
    """From "Dr Doctor, e.g for example": the first word of each entry is its key."""
    return {written: said for written, _, said in (entry.strip().partition(" ") for entry in entries.split(","))}


@dataclass(slots=True)
class Cursor:
    """One token, in what has arrived. Nothing is seen across the end of a block."""

    tokens: list[Token]
    index: int
    arriving: tuple[str, str] | None
    final: bool

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    def before(self, distance: int = 1) -> Token | None:
        if distance > self.index:
            return None
        earlier = self.tokens[self.index - distance : self.index]
        return None if any(token.gap is Gap.BLOCK for token in earlier) else earlier[0]

    def recent(self, count: int = LOOK_BEHIND) -> list[Token]:
        """The tokens before this one, nearest first."""
        return [token for distance in range(1, count + 1) if (token := self.before(distance))]

    def word_before(self, distance: int = 1) -> str:
        token = self.before(distance)
        return token.core if token else ""

    def following(self) -> tuple[str, str]:
        """The next token's lead and first character, or empty strings. Until then this token can still grow."""
        if self.token.gap is Gap.BLOCK:
            return "", ""
        if self.index + 1 < len(self.tokens):
            token = self.tokens[self.index + 1]
            return token.lead, token.core[0]
        if self.arriving:
            return self.arriving[0], self.arriving[1][0]
        if self.final:
            return "", ""
        raise Unsettled

    @property
    def next_character(self) -> str:
        return self.following()[1]

    @property
    def runs_on(self) -> bool:
        """Whether only white space lies between this word and another."""
        lead, character = self.following()
        return bool(character) and not lead and not self.token.trail and self.token.gap <= Gap.LINE

    def next_word(self, among: Vocabulary | None = None) -> str:
        """The next token's core, or "" if there is none or it is not `among` the words."""
        if not self.next_character:
            return ""
        if self.index + 1 < len(self.tokens):
            word = self.tokens[self.index + 1].core
            return word if among is None or word in among else ""
        if among is None or (self.arriving and among.may_hold(self.arriving[1])):
            raise Unsettled
        return ""

    def advance(self) -> "Cursor":
        """The cursor on the next token, once its punctuation is whole. There must be a next token."""
        if self.index + 1 >= len(self.tokens):
            raise Unsettled
        cursor = Cursor(self.tokens, self.index + 1, self.arriving, self.final)
        cursor.following()
        return cursor


class Spoken(NamedTuple):
    """What to say for the tokens from a cursor up to `last`."""

    text: str
    last: Cursor
    flows_on: bool = False
    """True if the last token's punctuation was put into words, as the dash of "9 - 4" is."""
