"""Turns the stream of tokens into phrases, cutting each one at the moment that the voice asks for it."""

import math
import re
from typing import NamedTuple

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream

from firstword.pipeline.contracts import Phrase, Sink
from firstword.pipeline.inference.workers import cores
from firstword.pipeline.text import Reader
from firstword.pipeline.text.chunker import Chunker
from firstword.pipeline.text.pace import Pace

SHORT_QUIET_S = (0.12, 0.4)  # a few tokens' time, within these limits
# How long a quiet must last to end a sentence whose last characters leave doubt. Other text waits for more.
LONG_QUIET_S = (
    (re.compile(r"\d\.\Z"), 3.0),  # most likely a decimal that is still arriving
    (re.compile(r"([.!?]\W*|\n\s*)\Z"), 1.0),
)
UNCLOSED_S = 1.0  # after this long a quiet, words that are held behind an opening mark are spoken
# A reply that opens "Sure!" can start there: nothing that follows changes how it is said.
EXCLAMATION = re.compile(r"\s*[^\W\d_]+( [^\W\d_]+)?[!?]")
REMEMBERED = 40  # characters


class Token(NamedTuple):
    text: str
    at: float
    breaks: bool = False
    """Nothing more will be added to the text so far, as before a tool call."""


class Phrases:
    def __init__(
        self, tokens: MemoryObjectReceiveStream[Token], reader: Reader, chunker: Chunker, pace: Pace, sink: Sink
    ) -> None:
        self._tokens, self._reader, self._chunker, self._pace, self._sink = tokens, reader, chunker, pace, sink
        self._ending = ""
        self._pauses: list[tuple[float, bool]] = []  # when to tell the reader of a quiet, and whether it is long

    async def next(self) -> Phrase | None:
        """The next phrase, or None at the end of the reply."""
        while not self._chunker.done:
            # Text that has already arrived may hold a better boundary, so it is read first.
            if not self._chunker.has_sentence and self._read_waiting():
                continue
            now, self._pace.crowding_s = anyio.current_time(), cores().crowding_s
            if self._pauses and self._pauses[0][0] <= now and not self._chunker.has_sentence:
                self._chunker.add(self._reader.pause(long=self._pauses.pop(0)[1]), self._reader.ahead)
            if phrase := self._chunker.take(now, self._sink.position().queued):
                return phrase
            quiet_at = self._pauses[0][0] if self._pauses else math.inf
            with anyio.CancelScope(deadline=min(self._chunker.wake_at(now), quiet_at)):
                try:
                    self._read(await self._tokens.receive())
                except anyio.EndOfStream:
                    self._close()
        return None

    def drop_sentence(self) -> None:
        self._chunker.drop_sentence()

    def _read_waiting(self) -> bool:
        try:
            self._read(self._tokens.receive_nowait())
        except anyio.WouldBlock:
            return False
        except anyio.EndOfStream:
            self._close()
        return True

    def _read(self, token: Token) -> None:
        words = self._reader.feed(token.text)
        if token.breaks:
            words += self._reader.pause(long=True)
        self._pace.note_token(len(words), token.at, breaks=token.breaks)
        self._chunker.add(words, self._reader.ahead)

        self._ending = (self._ending + token.text)[-REMEMBERED:]
        opening = len(self._ending) < REMEMBERED and EXCLAMATION.fullmatch(self._ending)
        shortest, longest = (0, 0) if opening else SHORT_QUIET_S
        self._pauses = [(token.at + min(max(3 * self._pace.token_s, shortest), longest), False)]
        self._pauses += [(token.at + quiet, True) for ending, quiet in LONG_QUIET_S if ending.search(self._ending)][:1]
        if self._reader.unclosed:
            self._pauses[1:] = [(token.at + UNCLOSED_S, True)]

    def _close(self) -> None:
        self._chunker.add(self._reader.close())
        self._chunker.end()
