"""The geometry of the report's charts. All is in percent, so that they fit any width with no script."""

import itertools
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firstword.agent.profile.summary import Column
from firstword.pipeline.trace import Span, Turn
from firstword.pipeline.trace.names import KNOWN_WAITS

CALL_LANES = ("response", "filler", "caller", "agent")
SPARE_COLORS = 4
FEWEST_BINS, MOST_BINS = 20, 60
MOST_MARKS = 300  # in one lane of a timeline


@dataclass
class Axis:
    """A scale of milliseconds that begins and ends on round numbers."""

    low: float
    high: float
    step: float

    @classmethod
    def over(cls, values: Iterable[float]) -> "Axis":
        times = list(values)
        low = min(times)
        high = max(*times, low + 1)
        rough = (high - low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step, step)

    @property
    def ticks(self) -> list[float]:
        count = round((self.high - self.low) / self.step)
        return [round(self.low + self.step * number, 3) for number in range(count + 1)]

    def at(self, ms: float) -> float:
        return round(min(max((ms - self.low) / (self.high - self.low), 0.0), 1.0) * 100, 2)

    def box(self, start: float, end: float) -> str:
        return f"left:{self.at(start)}%;width:{self.at(end) - self.at(start):.2f}%"


class Bin(NamedTuple):
    start: float
    end: float
    turns: int
    height: float


def histogram(values: Column, axis: Axis) -> list[Bin]:
    counts, edges = np.histogram(values, min(max(len(values) // 2, FEWEST_BINS), MOST_BINS), (axis.low, axis.high))
    return [
        Bin(float(start), float(end), int(count), round(float(count / counts.max()) * 100, 1))
        for (start, end), count in zip(itertools.pairwise(edges), counts, strict=True)
        if count
    ]


def lanes(turn: Turn, until_ms: float) -> dict[str, list[Span]]:
    """Each stage's spells of work, in the order in which the stages began."""
    found: dict[str, list[Span]] = {}
    for span in sorted(turn.spans, key=lambda span: span.start_ms):
        if (
            span.end_ms >= 0
            and span.name != "caller"
            and span.start_ms < until_ms
            and len(found.setdefault(span.name, [])) < MOST_MARKS
        ):
            found[span.name].append(span)
    return found


def color(wait: str) -> str:
    """The CSS variable for a wait. A name from outside never reaches the style sheet."""
    name = (
        wait
        if wait in (*KNOWN_WAITS, *CALL_LANES)
        else f"spare-{zlib.crc32(wait.encode(errors='replace')) % SPARE_COLORS}"
    )
    return f"var(--{name},var(--other))"
