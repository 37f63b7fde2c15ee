"""How a rule looks at a stretch of written text that is read as a whole: a formula, a citation, a tool call.

Like the rules that use a `Cursor`, such a rule raises `Unsettled` while the answer depends on text that has not
arrived. Every pattern that it waits on has a length limit, so a mark that never closes holds back little.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from firstword.pipeline.text.cursor import Unsettled
from firstword.pipeline.text.tokens import Tokenizer


@dataclass(slots=True)
class Scan:
    """The text that has arrived, from `start` on. The character before `start` is there too."""

    text: str
    start: int
    final: bool
    before: Tokenizer
    """Knows the words so far."""
    words: Mapping[str, str]
    """The language's words for signs."""

    @property
    def character_before(self) -> str:
        return self.text[self.start - 1]

    def character(self, position: int) -> str:
        """Empty at the end of the text."""
        if position >= len(self.text) and not self.final:
            raise Unsettled
        return self.text[position : position + 1]

    def take(self, pattern: re.Pattern[str], position: int) -> str:
        """What a pattern matches, once that can grow no longer. It must match every beginning of a match, too."""
        found = pattern.match(self.text, position)
        taken = found[0] if found else ""
        self.character(position + len(taken))
        return taken


class Silence(Protocol):
    """Text of any length that is not spoken, such as a block of code."""

    def skip(self, text: str, position: int) -> tuple[int, bool]:
        """How far it surely reaches, and whether it ends there."""


class Until(NamedTuple):
    """A silence that a closing mark ends."""

    closer: re.Pattern[str]
    longest: int

    def skip(self, text: str, position: int) -> tuple[int, bool]:
        found = self.closer.search(text, position)
        return (found.end(), True) if found else (max(position, len(text) - self.longest), False)


class Span(NamedTuple):
    end: int
    said: tuple[str, ...] = ()
    """Pieces of plain text to say in its place. Each is read by itself."""
    then: Silence | None = None
