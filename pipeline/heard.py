"""Works out, from how far the audio has played, how much of the written reply was heard."""

from array import array
from collections.abc import Iterable

from firstword.pipeline.contracts import WordTime


class Heard:
    """A written word counts once more than half of its sound has played."""

    def __init__(self) -> None:
        # Arrays, with one entry for each written word, so that a book costs little.
        self._middles = array("d")
        self._ends = array("q")
        self._began = 0.0
        self._gaps: list[tuple[int, int]] = []
        self._gap_from: int | None = None

    def place(self, times: Iterable[WordTime]) -> None:
        for time in times:
            if self._gap_from is not None:
                self._gaps.append((self._gap_from, max(self._gap_from, time.word.start)))
                self._gap_from = None
            if self._ends and self._ends[-1] == time.word.end:  # one more spoken word of the same written one
                self._middles[-1] = (self._began + time.end) / 2
            else:
                self._began = time.start
                self._middles.append((time.start + time.end) / 2)
                self._ends.append(time.word.end)

    def lose(self, after: float) -> None:
        """The voice failed here: nothing is heard until the next word that is placed."""
        count = self._count(after)
        del self._middles[count:], self._ends[count:]
        self._gap_from = self._ends[-1] if self._ends else 0
        while self._gaps and self._gaps[-1][0] >= self._gap_from:
            self._gaps.pop()

    def text(self, reply: str, played: float, *, finished: bool) -> str:
        """`finished` says that the reply was played to its end, so markup after the last word belongs too."""
        count = len(self._ends) if finished else self._count(played)
        if not count:
            return ""
        end = len(reply) if finished and self._gap_from is None else self._ends[count - 1]
        parts, start = [], 0
        for gap_start, gap_end in self._gaps:
            if gap_start < end:
                parts.append(reply[start:gap_start])
                start = gap_end
        parts.append(reply[start:end])
        return " ".join(part.strip() for part in parts if part.strip())

    def _count(self, played: float) -> int:
        count = len(self._middles)
        while count and self._middles[count - 1] >= played:
            count -= 1
        return count
