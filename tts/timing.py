"""How fast voices speak, and when their words sound. No I/O."""

from collections.abc import Iterable, Iterator, Sequence

from firstword.pipeline.contracts import Word, WordTime
from firstword.pipeline.errors import FirstwordError

CHARACTERS_A_SECOND = 15
SLOW_CHARACTERS_A_SECOND = 10  # the guess after a failure, when a word said twice is better than a word lost


def checked_speed(speed: float, speeds: tuple[float, float] | None, name: str) -> float:
    """`speeds` are the slowest and the fastest that the voice `name` has, if it has more than one."""
    if speeds is None:
        if speed != 1:
            raise FirstwordError(f"{name} has only one speed; leave the speed at 1, or choose another voice")
    elif not speeds[0] <= speed <= speeds[1]:
        raise FirstwordError(f"{name} has no speed {speed:g}; choose one from {speeds[0]:g} to {speeds[1]:g}")
    return speed


def timed(words: Sequence[Word], spans: Iterable[Sequence[float]], began: float, dropped: float) -> list[WordTime]:
    """`spans` are seconds of some audio that plays from `began`, after its first `dropped` seconds are trimmed."""
    return [
        WordTime(word, began + max(0.0, float(start) - dropped), began + max(0.0, float(end) - dropped))
        for word, (start, end) in zip(words, spans, strict=True)
    ]


def shared(words: Sequence[Word], start: float, end: float) -> Iterator[WordTime]:
    """Times for words that have none: the stretch from `start` to `end`, shared out by their length."""
    per_character = (end - start) / sum(len(word.text) + 1 for word in words)
    for word in words:
        length = (len(word.text) + 1) * per_character
        yield WordTime(word, start, start + length)
        start += length
