"""The systems and modes that can be compared. Each runner's docstring explains its modes."""

from collections.abc import Sequence
from dataclasses import dataclass

TITLES = {
    "naive": "No framework, piper-tts",
    "pipecat": "Pipecat",
    "livekit": "LiveKit Agents",
    "realtimetts": "RealtimeTTS",
    "firstword": "firstword",
}


@dataclass(frozen=True)
class Row:
    system: str
    mode: str
    speaks_from: str
    by_default: bool = True

    @property
    def name(self) -> str:
        return f"{self.system}:{self.mode}"


# The rows that the ratios compare run back to back, so that the machine has little time to drift between them.
ROWS = [
    Row("naive", "default", "the whole reply"),
    Row("pipecat", "default", "a sentence"),
    Row("pipecat", "tuned", "a sentence", by_default=False),
    Row("pipecat", "custom", "4 words, said alone"),
    Row("pipecat", "token", "every token, said alone"),
    Row("livekit", "default", "a sentence"),
    Row("livekit", "tuned", "a sentence", by_default=False),
    Row("livekit", "custom", "4 words, said alone"),
    Row("realtimetts", "default", "a sentence or clause"),
    Row("realtimetts", "tuned", "4 words, said alone"),
    Row("realtimetts", "eager", "2 words, said alone"),
    Row("firstword", "default", "the first words of an open sentence"),
    Row("firstword", "sentence", "a sentence"),
]
NAMES = [*TITLES, *(row.name for row in ROWS)]


def chosen(names: Sequence[str] | None) -> list[Row]:
    """A system's name stands for its default rows, and no names for those of every system."""
    names = names or list(TITLES)
    return [row for row in ROWS if row.name in names or (row.by_default and row.system in names)]
