"""Decides which words go to the voice, and when. No I/O: time is passed in.

It waits for the best boundary that it can afford before the listener runs dry: sentence, clause, word.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from firstword.pipeline.contracts import Accepts, Phrase, Word
from firstword.pipeline.style import Chunking
from firstword.pipeline.text.pace import Pace

LONGEST_WORD = 40
SLOW_WORD_S = 0.28  # an LLM that takes longer over each word cannot be trusted to stay ahead of speech
RESTART_S = 1.0  # after a stall, go on only with this much to say
MOST_MARGIN_S = 0.3
PLENTY_OF_WORDS = 4  # with this many in hand, one can be spared as a whole word of look-ahead
WORDS_AHEAD = 4


class Chunker:
    """`opening_s` is the least speech with which the voice can start a reply on an open sentence."""

    def __init__(
        self, chunking: Chunking, accepts: Accepts, longest_phrase: int, pace: Pace, opening_s: float = 0.0
    ) -> None:
        self._opening_s = opening_s
        self._chunking, self._accepts, self._longest, self._pace = chunking, accepts, longest_phrase, pace
        self._held: deque[Word] = deque()
        self._ahead = ""
        self._ended = False
        self._started = False
        self._sent = 0  # characters of the open sentence that the voice has
        self._dropping = False
        self._due: float | None = None

    @property
    def done(self) -> bool:
        return self._ended and not self._held

    @property
    def has_sentence(self) -> bool:
        """Whether the next phrase is ready, and no further text could improve it."""
        return self._ended or (self._chunking != "whole" and self._sentence()[1])

    def add(self, words: Iterable[Word], ahead: str = "") -> None:
        """Take settled words, and the unsettled text after them."""
        self._ahead = ahead[:LONGEST_WORD]
        for word in words:
            if self._dropping:
                self._dropping = word.boundary != "sentence"
            else:
                self._held.extend(_pieces(word, min(LONGEST_WORD, self._longest)))

    def end(self) -> None:
        self._ended, self._ahead = True, ""

    def drop_sentence(self) -> None:
        """Forget the rest of the open sentence."""
        if self._sent:
            held, self._held = self._held, deque()
            self._sent, self._dropping = 0, True
            self.add(held, self._ahead)

    def take(self, now: float, queued: float) -> Phrase | None:
        """The phrase to say now, if any. `queued` is how many seconds of audio the listener has left."""
        if self._due is None:
            self._due = now + queued - 2 * self._pace.voice_s - self._pace.crowding_s - min(queued / 3, MOST_MARGIN_S)
        if not self._held or (self._chunking == "whole" and not self._ended):
            return None
        words, complete = self._sentence()
        if complete:
            return self._release(len(words), final=True)
        if self._chunking != "early" or self._accepts == "sentences":
            return None
        clauses = _clause_ends(words)
        if self._accepts == "phrases":
            return self._release(clauses[0], final=False) if clauses and not self._started else None
        if now < self._due:
            return None
        count = self._affordable(words, clauses, queued)
        return self._release(count, final=False) if count else None

    def wake_at(self, now: float) -> float:
        """When `take` may give a phrase even though no more text has come."""
        return self._due if self._due is not None and self._due > now else math.inf

    def _sentence(self) -> tuple[list[Word], bool]:
        """The held words of the current sentence, and whether it ends with them."""
        words: list[Word] = []
        length = self._sent
        for word in self._held:
            length += len(word.text) + 1
            if length - 1 > self._longest and words:
                late_clauses = [end for end in _clause_ends(words) if end > len(words) // 3]
                return words[: max(late_clauses, default=len(words))], True
            words.append(word)
            if word.boundary == "sentence":
                return words, True
        return words, self._ended

    def _affordable(self, words: list[Word], clauses: list[int], queued: float) -> int:
        """How many words of an open sentence to play, now that time is up."""
        most = len(words) if self._ahead and len(words) < PLENTY_OF_WORDS else len(words) - 1
        clause = max((end for end in clauses if end < len(words) or self._ahead), default=0)
        least = 0.0 if self._started else self._opening_s
        if self._pace.word_s > SLOW_WORD_S:
            return clause if shortest_time(words[:clause]) >= least else 0
        stalled = self._started and not queued
        needed = RESTART_S if stalled else max(least, self._pace.next_word_s - queued)
        for count in (clause, most):
            if count and shortest_time(words[:count]) >= needed:
                return count
        return clause if stalled else 0

    def _release(self, count: int, *, final: bool) -> Phrase:
        words = tuple(self._held.popleft() for _ in range(count))
        self._sent = 0 if final else self._sent + sum(len(word.text) + 1 for word in words)
        hurry = self._chunking == "early" and not self._started
        self._started, self._due = True, None
        if final or self._accepts != "open_sentences":
            return Phrase(words, final, hurry=hurry)
        ahead = [*(word.text for word in self._held), *self._ahead.split()]
        return Phrase(words, final, " ".join(ahead[:WORDS_AHEAD]), hurry)


def _clause_ends(words: Sequence[Word]) -> list[int]:
    return [count for count, word in enumerate(words, 1) if word.boundary == "clause"]


def shortest_time(words: Sequence[Word]) -> float:
    """How long words last in brisk speech, in seconds. "The" can be as short as "a"."""
    return sum(0.06 if len(word.text) <= 3 and word.boundary == "word" else 0.04 * len(word.text) for word in words)


def _pieces(word: Word, size: int) -> Iterator[Word]:
    """A word that no voice could take whole, in parts. A part with nothing to say is left out."""
    if len(word.text) <= size:
        parts = [word.text]
    else:
        parts = [word.text[start : start + size] for start in range(0, len(word.text), size)]
    parts = [part for part in parts if any(map(str.isalnum, part))]
    for count, part in enumerate(parts, 1):
        yield replace(word, text=part, boundary=word.boundary if count == len(parts) else "word")
