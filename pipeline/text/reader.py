"""Turns a written reply into spoken words as it arrives."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from firstword.pipeline.contracts import Boundary, Word
from firstword.pipeline.text.boundaries import break_after, looks_finished
from firstword.pipeline.text.cursor import LOOK_BEHIND, Cursor, Spoken, Unsettled
from firstword.pipeline.text.languages import language_for
from firstword.pipeline.text.markup import MarkupStripper
from firstword.pipeline.text.pronunciations import Pronunciations
from firstword.pipeline.text.reasoning import ReasoningFilter
from firstword.pipeline.text.tokens import LONGEST_TOKEN, Gap, Token, Tokenizer

_LONGEST_AHEAD = 120
_LONGEST_GUESS = 40
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_FIGURES = re.compile(r"\d{1,15}(?:[.,]\d{1,3}){0,5}")
_MARKS = ",;:.!?"


class Reader:
    """Gives each spoken word once, as soon as no later text can change it. It has no I/O and no clock."""

    def __init__(self, language: str = "en", pronunciations: Mapping[str, str] | None = None) -> None:
        self._language = language_for(language)
        self._pronunciations = Pronunciations(pronunciations, self._language.symbols) if pronunciations else None
        self._tokenizer = Tokenizer(self._language.symbols)
        self._markup = MarkupStripper(self._tokenizer, self._language.words)
        self._next = 0

    def feed(self, text: str) -> list[Word]:
        self._markup.feed(text)
        return self._settle(final=False)

    @property
    def ahead(self) -> str:
        """A guess at how the text that is not settled will be spoken."""
        tokens = [
            token if len(token.core) <= _LONGEST_GUESS else replace(token, core=token.core[:_LONGEST_GUESS])
            for token in self._preview()
        ]
        held = self._markup.held
        if self._markup.after_dollar and (figures := _FIGURES.match(held)):
            sign = tokens.pop() if self._tokenizer.in_word else Token("$", "", "", 0, 0)
            tokens.append(replace(sign, core=sign.core + figures[0]))
        elif held.isalnum():
            tokens.append(Token("", held, "", 0, 0))
        words, _ = self._read(Cursor(tokens, self._next, None, final=True))
        return " ".join(word.text for word in words)[:_LONGEST_AHEAD]

    @property
    def unclosed(self) -> bool:
        """Whether words are held behind a bracket, an asterisk or a dollar sign. A long pause releases them."""
        held = self._markup.held
        return (not self._markup.after_dollar and bool(_LETTER_OR_DIGIT.search(held))) or " " in held.strip()

    def pause(self, *, long: bool = False) -> list[Word]:
        """The stream is quiet: release a finished sentence or line. If `long`, release all, as a sentence."""
        if not long:
            if self._markup.after_dollar and self._markup.held.rstrip().endswith("!"):
                self._markup.feed("", final=True)  # It is a price, and no factorial.
            tokens = self._preview()
            if len(tokens) == self._next or not looks_finished(Cursor(tokens, len(tokens) - 1, None, final=True)):
                return []
        elif _LETTER_OR_DIGIT.search(self._markup.held) and not self._markup.held.startswith("]("):
            # Bare marks and half of a link's target hold nothing to say, so they can wait for their other half.
            self._markup.feed("", final=True)
        return self._settle(final=True)

    def close(self) -> list[Word]:
        self._markup.feed("", final=True)
        return self._settle(final=True)

    def _preview(self) -> list[Token]:
        return self._tokenizer.tokens[: self._next] + self._tokenizer.preview(self._next)

    def _settle(self, *, final: bool) -> list[Word]:
        if final:
            self._tokenizer.flush()
        tokens = self._tokenizer.tokens
        words, index = self._read(Cursor(tokens, self._next, self._tokenizer.arriving, final))
        self._next = min(index, LOOK_BEHIND)
        del tokens[: index - self._next]
        return words

    def _read(self, cursor: Cursor) -> tuple[list[Word], int]:
        """The words from the cursor on that are settled, and the index of the first token that is not."""
        words: list[Word] = []
        try:
            while cursor.index < len(cursor.tokens):
                cursor.following()
                spoken = self._say(cursor)
                boundary: Boundary
                mark, boundary = ("", "word") if spoken.flows_on else break_after(spoken.last)
                start, end = cursor.token.start, spoken.last.token.end
                texts = [text for text in spoken.text.split() if _LETTER_OR_DIGIT.search(text)]
                for text in texts[:-1]:
                    bare = text.rstrip(_MARKS)
                    words.append(Word(bare + ",", start, end, "clause") if text[-1] == "," else Word(bare, start, end))
                if texts:  # A library may have no name for a sign.
                    words.append(Word(texts[-1].rstrip(_MARKS) + mark, start, end, boundary))
                cursor.index = spoken.last.index + 1
        except Unsettled:
            pass
        return words, cursor.index

    def _say(self, cursor: Cursor) -> Spoken:
        if cursor.token.said:
            return Spoken(" ".join(map(self._say_piece, cursor.token.said)), cursor)
        return (self._pronunciations and self._pronunciations.say(cursor)) or self._language.say(cursor)

    def _say_piece(self, piece: str) -> str:
        """Plain text that stands for part of a formula or a picture."""
        bare, comma = piece.rstrip(","), "," * piece.endswith(",")
        if amount := self._language.amount(bare):
            return amount + comma
        tokenizer = Tokenizer(self._language.symbols)
        for word in bare.split():
            tokenizer.text(word, 0)
            tokenizer.gap(Gap.SPACE)
        said, cursor = [], Cursor(tokenizer.tokens, 0, None, final=True)
        while cursor.index < len(cursor.tokens):
            spoken = self._say(cursor)
            said.append(spoken.text)
            cursor.index = spoken.last.index + 1
        return " ".join(said).rstrip() + comma


def speakable(text: str, *, language: str = "en", pronunciations: Mapping[str, str] | None = None) -> str:
    """What a voice is given for `text`."""
    reasoning = ReasoningFilter()
    reader = Reader(language, pronunciations)
    written = reasoning.feed(text) + reasoning.close()
    words = reader.feed(written) + reader.close()
    # The pieces of a word that was too long for one token are put together again.
    cut = [len(word.text) == LONGEST_TOKEN and written[word.end : word.end + 1].isalpha() for word in words]
    return "".join(word.text + ("" if goes_on else " ") for word, goes_on in zip(words, cut, strict=True)).rstrip()


def sentences(text: str) -> list[str]:
    """`text` cut after each sentence, as written. Only the white space between sentences is left out."""
    reader = Reader()
    ends = [word.end for word in reader.feed(text) + reader.close() if word.boundary == "sentence"]
    cuts = [0, *ends[:-1], len(text)]
    return [sentence for start, end in pairwise(cuts) if (sentence := text[start:end].strip())]
