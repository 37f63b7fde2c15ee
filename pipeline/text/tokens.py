"""Cuts plain text into written words, each with the punctuation around it and its place in the reply."""

import re
import unicodedata
from dataclasses import dataclass, replace
from enum import IntEnum

from firstword.pipeline.text import lists

LONGEST_TOKEN = 1024
"""Longer runs are cut, so that no rule ever reads an unbounded word."""
_LONGEST_PUNCTUATION = 24
_OUTSIDE_LISTS = lists.Place()
_TATWEEL = "ـ"  # a letter to Python, but it only stretches an Arabic word, or rules a line

STAND_IN = "\ufffc"
"""The core of a token that has its own words. No rule takes it for anything else."""
OPENERS = "([{“‘«‹„「『（【《〈¿¡" + lists.BULLETS
# These marks end a word even when no space follows them.
_DIVIDES = re.compile(r"[—―…。！？，、；：｡।॥؟،؛۔։።။។]|--|\.\.")
_MISSING_SPACE = re.compile(
    r"""(?: (?<=[^\W_]{2})(?<!Ph) | (?<=[\d%)"”]) ) \.["”’)]{0,3} (?=(?P<word>[^\W\d_]+)(?![\w(]|\.[a-z]))
      | (?<=[^\W_]) [!?]{1,3}["”’)]{0,3} (?=[^\W\d_])
      | (?<=[^\W\d_]) [,;:] (?=[^\W\d_])""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"://|www\.|@|\.[a-z]{2,6}/|mailto:")
# Punctuation that is part of the number after it: "-5", ".5", "#1", "<3%".
_NUMBER_PREFIX = re.compile(r"[~<>#]?(?:(?<!-)[-−–])?(?:(?<!\.)\.)?\Z")


class Gap(IntEnum):
    """What parts a token from the next one, weakest first."""

    NONE = 0
    SPACE = 1
    LINE = 2
    SHORT_LINE = 3
    EMOJI = 4
    CELL = 5
    BLOCK = 6


@dataclass(slots=True)
class Token:
    """A written word: `("$3.50").` has the lead `("`, the core `$3.50` and the trail `").`."""

    lead: str
    core: str
    trail: str
    """Also holds punctuation that stands alone after the word, each run behind one space."""
    start: int
    end: int
    gap: Gap = Gap.NONE
    said: tuple[str, ...] = ()
    """For a formula or a picture: the pieces of plain text that it stands for."""
    place: lists.Place = _OUTSIDE_LISTS


class Tokenizer:
    """Appends to `tokens`. The last one may still gain punctuation, until the next word or block begins."""

    def __init__(self, symbols: frozenset[str]) -> None:
        self.tokens: list[Token] = []
        self._symbols = symbols
        self._last: Token | None = None
        self._run = ""
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._core_start: int | None = None
        self._core_end = 0
        self._opened_at: int | None = None
        self._loose_lead = ""
        self._latest: Token | None = None  # unlike `_last`, it outlives a flush and a block
        self.count = 0
        """Words so far. Those below are counted since a mark or a break, and since a token with its own words."""
        self.since_break = 0
        self.since_said = LONGEST_TOKEN
        self.ticks_lead = False
        """Whether, in this line, ticks and crosses stand before what they are about."""

    @property
    def in_word(self) -> bool:
        return self._core_start is not None

    @property
    def unfinished(self) -> str:
        """What has come since the last white space."""
        return self._run

    @property
    def previous(self) -> Token | None:
        """The latest word of this block, with the punctuation that it has so far."""
        if self._core_start is not None:
            return Token("", self._run[self._core_start : self._core_end], self._run[self._core_end :], 0, 0)
        if self._latest is None or self._latest.gap is Gap.BLOCK:
            return None
        marks = self._run.strip(OPENERS)
        return replace(self._latest, trail=self._latest.trail + marks) if marks else self._latest

    @property
    def arriving(self) -> tuple[str, str] | None:
        """The lead of the word that is still arriving, and as much of the word as has come."""
        if self._core_start is None:
            return None
        start = self._with_number_prefix(self._run, self._core_start)
        return self._loose_lead + self._run[:start], self._run[start:]

    def text(self, characters: str, start: int, end: int | None = None) -> None:
        """Add characters without white space. With `end`, they all stand for that one span, as an entity does."""
        for offset, character in enumerate(characters, start):
            if character == _TATWEEL:
                self.silent(*((offset, offset + 1) if end is None else (start, end)))
                continue
            in_word = character.isalnum() or character in self._symbols
            if len(self._run) >= LONGEST_TOKEN:
                self._end_run()
            elif in_word and self._core_start is not None and self._core_end < len(self._run):
                self._divide()
            if in_word and self._core_start is None:
                self._core_start = len(self._run)
            self._run += character
            if in_word:
                self._core_end = len(self._run)
            begins = offset if end is None else start
            self._starts.append(begins if self._opened_at is None else self._opened_at)
            self._ends.append(offset + 1 if end is None else end)
            self._opened_at = None

    def stand_in(self, said: tuple[str, ...], start: int, end: int, *, takes_over: bool = False) -> None:
        """Add a token that has its own words. With `takes_over`, the word that is arriving was its beginning."""
        if not takes_over and (self.in_word or self._run.strip(OPENERS + "\"'")):
            self._end_run()
        lead, beginning = self.arriving or (self._loose_lead + self._run, "")
        start = self._starts[0] if self._run else start if self._opened_at is None else self._opened_at
        last = said[-1].rstrip(".,;")
        token = Token(lead, beginning + STAND_IN, said[-1][len(last) :], start, end, said=(*said[:-1], last))
        self._run, self._starts, self._ends, self._core_start, self._opened_at = "", [], [], None, None
        self._append(token)

    def silent(self, start: int, end: int) -> None:
        """Add markup, which widens the span of the word that it touches."""
        if self._run:
            self._ends[-1] = end
        elif self._last and self._last.end == start:
            self._last.end = end
        elif self._opened_at is None:
            self._opened_at = start

    def emoji(self, end: int) -> None:
        self._end_run()
        if self._last and self._last.gap in (Gap.NONE, Gap.SPACE, Gap.EMOJI):
            self._last.end = end
        self.gap(Gap.EMOJI)

    def gap(self, gap: Gap) -> None:
        self._end_run()
        self._opened_at = None
        if self._last:
            self._last.gap = max(self._last.gap, gap)
        elif self._latest and gap is Gap.BLOCK:
            self._latest = replace(self._latest, gap=gap)
        if gap > Gap.SPACE:
            self.since_break = 0
            self.ticks_lead &= gap is Gap.EMOJI
        if gap is Gap.BLOCK:
            self._last = None
            self._loose_lead = ""

    def flush(self) -> None:
        """End the last token here, whatever follows."""
        self._end_run()
        self._last = None

    def preview(self, first: int) -> list[Token]:
        """The tokens from index `first` on, as they would be if the text ended here."""
        tokens = self.tokens[first:]
        if self._core_start is not None:
            arriving = self._parse()
            arriving[0].place = self._place(arriving[0])
            return tokens + arriving
        if tokens and self._run and self._last:
            tokens[-1] = replace(tokens[-1], trail=f"{tokens[-1].trail} {self._run}")
        return tokens

    def _divide(self) -> None:
        trail = self._run[self._core_end :]
        if not _DIVIDES.search(trail) or (trail.isascii() and _ADDRESS.search(self._run)):
            return
        # In `said:“Hello`, the quote goes with the word that it opens.
        cut = len(self._run.rstrip(OPENERS))
        rest = self._run[cut:], self._starts[cut:], self._ends[cut:]
        self._run = self._run[:cut]
        self._end_run()
        self._run, self._starts, self._ends = rest

    def _end_run(self) -> None:
        if not self._run:
            return
        if self._core_start is not None:
            for token in self._parse():
                self._append(token)
        elif self._last and self._run.strip(OPENERS):
            self._last.trail = f"{self._last.trail} {self._run}"[:_LONGEST_PUNCTUATION]
            self._last.end = self._ends[-1]
        else:
            self._loose_lead = (self._loose_lead + self._run)[-_LONGEST_PUNCTUATION:]
        self._run, self._starts, self._ends = "", [], []
        self._core_start = None

    def _append(self, token: Token) -> None:
        token.place = self._place(token)
        self.tokens.append(token)
        self._last = self._latest = token
        self._loose_lead = ""
        self.count += 1
        self.since_break = 0 if token.trail or token.said else self.since_break + 1
        self.since_said = 0 if token.said else self.since_said + 1

    def _place(self, token: Token) -> lists.Place:
        before = self._latest
        if before is None:
            return lists.place(token.lead, token.core, token.trail, _OUTSIDE_LISTS, "", None)
        trail = None if before.gap is Gap.BLOCK else before.trail
        return lists.place(token.lead, token.core, token.trail, before.place, before.core, trail)

    def _parse(self) -> list[Token]:
        run = self._run
        cuts = [0]
        if not run.isalnum() and not _ADDRESS.search(run):
            for found in _MISSING_SPACE.finditer(run, self._core_start or 0):
                word = found["word"]
                if found.start() > (self._core_start or 0) and (word is None or word.istitle()):
                    cuts.append(found.end())
        tokens = [self._token(start, end) for start, end in zip(cuts, [*cuts[1:], len(run)], strict=True)]
        tokens[0].lead = self._loose_lead + tokens[0].lead
        return tokens

    def _token(self, start: int, end: int) -> Token:
        run = self._run[start:end]
        first, last = 0, len(run)
        while not (run[first].isalnum() or run[first] in self._symbols):
            first += 1
        while not (run[last - 1].isalnum() or run[last - 1] in self._symbols):
            last -= 1
        # Vowel signs and accents are not letters to Python, and "#" ends names such as "C#".
        while last < len(run) and (
            unicodedata.category(run[last])[0] == "M" or (run[last] == "#" and last == first + 1)
        ):
            last += 1
        if run[last : last + 1] == ")" and run.count("(", first, last) > run.count(")", first, last):
            last += 1  # The bracket of "f(x)" is no break.
        first = self._with_number_prefix(run, first)
        trail = run[last:][:_LONGEST_PUNCTUATION]
        return Token(run[:first], run[first:last], trail, self._starts[start], self._ends[end - 1])

    @staticmethod
    def _with_number_prefix(run: str, first: int) -> int:
        if first and not run[first].isalpha() and (prefix := _NUMBER_PREFIX.search(run, max(0, first - 3), first)):
            return prefix.start()
        return first
