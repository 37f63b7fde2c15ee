"""Finds the words of a phrase in a vendor's times. No I/O."""

from collections import deque
from collections.abc import Sequence

from firstword.pipeline.contracts import Word, WordTime
from firstword.tts.timing import shared


class WordTimes:
    """Vendors time words or characters, split words their own way and drop marks, so only letters are counted."""

    def __init__(self, words: Sequence[Word]) -> None:
        self._untimed = deque(words)
        self._timed: deque[WordTime] = deque()
        self._letters: list[tuple[float, float]] = []
        self._latest = 0.0

    def add(self, text: str, start: float, end: float) -> None:
        count = _letters(text)
        for index in range(count):
            length = (end - start) / count
            self._letters.append((start + index * length, start + (index + 1) * length))
        while self._untimed and len(self._letters) >= (needed := max(1, _letters(self._untimed[0].text))):
            start = max(self._latest, self._letters[0][0])
            self._latest = max(start, self._letters[needed - 1][1])
            self._timed.append(WordTime(self._untimed.popleft(), start, self._latest))
            del self._letters[:needed]

    def until(self, end: float) -> list[WordTime]:
        """Takes the words that are over by `end`."""
        return [self._timed.popleft() for time in list(self._timed) if time.end <= end]

    def rest(self, end: float) -> list[WordTime]:
        """Takes all that are left of a whole phrase, which lasts until `end`."""
        times = [WordTime(time.word, min(time.start, end), min(time.end, end)) for time in self._timed]
        return times + self._guessed(min(self._latest, end), end)

    def cut_off(self, end: float, characters_a_second: float) -> list[WordTime]:
        """Takes all that are left of a phrase that stopped at `end`, and would have gone on."""
        usual = sum(len(word.text) + 1 for word in self._untimed) / characters_a_second
        return [*self._timed, *self._guessed(self._latest, max(end + 1 / characters_a_second, self._latest + usual))]

    def _guessed(self, start: float, end: float) -> list[WordTime]:
        return list(shared(self._untimed, start, end)) if self._untimed else []


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))
