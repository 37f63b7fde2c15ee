"""Sums up turns as they come, keeping a few numbers of each and only the slowest whole."""

import math
from array import array
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.contracts import Samples
from firstword.pipeline.trace.names import VOICE_WAITS
from firstword.pipeline.trace.records import CallTurn, Record
from firstword.pipeline.trace.turn import rounded

SLOWEST_KEPT = 3
MOST_ERRORS = 10  # kinds; errors that hold a request's number are all different
SILENT = "nothing was audible"
UNANSWERED = "no answer"

Column: TypeAlias = NDArray[np.float64]
Stats: TypeAlias = dict[str, float]


class Clip(NamedTuple):
    samples: Samples
    sample_rate: int


@dataclass
class SlowTurn:
    ttfaw_ms: float
    record: Record
    clip: Clip | None


def stats(values: Column) -> Stats:
    p50, p95, p99 = np.percentile(values, (50, 95, 99))
    figures = {"mean": values.mean(), "p50": p50, "p95": p95, "p99": p99}
    return {name: rounded(float(ms)) for name, ms in figures.items()} | {"n": len(values)}


class Timings:
    """The times of turns that were heard. A wait that a turn did not have counts as 0 in it."""

    def __init__(self) -> None:
        self.slowest: list[SlowTurn] = []
        self._ttfaw, self._stalls, self._token_gaps, self._last_samples = (array("d") for _ in range(4))
        self._waits: dict[str, tuple[array[int], array[float]]] = {}  # the turns that had it, and for how long
        self._order: list[str] = []

    def __len__(self) -> int:
        return len(self._ttfaw)

    def add(self, ttfaw_ms: float, record: Record, clip: Clip | None) -> None:
        turn, previous = record.turn, None
        for name, ms in turn.waits.items():
            if name not in self._waits:
                self._waits[name] = (array("L"), array("d"))
                self._order.insert(0 if previous is None else self._order.index(previous) + 1, name)
            self._waits[name][0].append(len(self))
            self._waits[name][1].append(ms)
            previous = name
        self._ttfaw.append(ttfaw_ms)
        self._stalls.append(turn.stall_ms)
        if len(turn.tokens) > 1:
            self._token_gaps.append((turn.tokens[-1][0] - turn.tokens[0][0]) / (len(turn.tokens) - 1))
        if record.last_sample_ms is not None:
            self._last_samples.append(record.last_sample_ms)
        if len(self.slowest) < SLOWEST_KEPT or ttfaw_ms > self.slowest[-1].ttfaw_ms:
            kept = [*self.slowest, SlowTurn(ttfaw_ms, record, clip)]
            self.slowest = sorted(kept, key=lambda slow: -slow.ttfaw_ms)[:SLOWEST_KEPT]

    @property
    def names(self) -> list[str]:
        """The waits, in the order in which a turn meets them."""
        return self._order

    @property
    def ttfaw(self) -> Column:
        return np.array(self._ttfaw)

    @property
    def stalls(self) -> Column:
        return np.array(self._stalls)

    @property
    def token_gap_ms(self) -> float | None:
        return float(np.median(self._token_gaps)) if self._token_gaps else None

    def wait(self, name: str) -> Column:
        column = np.zeros(len(self))
        if name in self._waits:
            turns, times = self._waits[name]
            column[np.array(turns)] = times
        return column

    def median_waits(self) -> dict[str, float]:
        """The waits of the middle turn, or the mean of the middle two, so that they add up to TTFAW's p50."""
        return self._mean_waits(slice((len(self) - 1) // 2, len(self) // 2 + 1))

    def slowest_waits(self) -> dict[str, float]:
        """The mean waits of the slowest twentieth of the turns."""
        return self._mean_waits(slice(-math.ceil(len(self) / 20), None))

    def _mean_waits(self, ranks: slice) -> dict[str, float]:
        turns = np.argsort(self.ttfaw, kind="stable")[ranks]
        return {name: rounded(float(self.wait(name)[turns].mean())) for name in self.names}

    def figures(self) -> dict[str, Any]:
        voice = [self.wait(name) for name in VOICE_WAITS if name in self._waits]
        figures: dict[str, Any] = {
            "ttfaw_ms": stats(self.ttfaw) if self else None,
            "inference_ms": stats(np.sum(voice, axis=0)) if voice else None,
            "stall_ms": stats(self.stalls) if self else None,
            "stalled": int(np.count_nonzero(self.stalls)),
            "waits": self.median_waits(),
            "wait_stats": {name: stats(self.wait(name)) for name in self.names},
        }
        if busy_ms := sum(self._last_samples):
            figures["last_sample_ms"] = stats(np.array(self._last_samples))
            figures["utterances_per_s"] = rounded(len(self._last_samples) / busy_ms * 1000)
        return figures


class TurnTaking:
    """How the agent took turns, where both sides were heard."""

    def __init__(self) -> None:
        self.unanswered = 0
        self.talk_overs, self.stops, self.fillers = array("d"), array("d"), array("d")

    @property
    def talked_over(self) -> int:
        return int(np.count_nonzero(self.talk_overs))

    def add(self, call: CallTurn, error: str | None) -> None:
        self.unanswered += bool(error and error.startswith(UNANSWERED))
        self.talk_overs.append(call.talk_over_ms)
        self.stops.extend([] if call.stop_ms is None else [call.stop_ms])
        self.fillers.extend([] if call.filler_ms is None else [call.filler_ms])

    def figures(self) -> dict[str, Any]:
        if not self.talk_overs:
            return {}
        columns = {"talk_over_ms": self.talk_overs, "stop_ms": self.stops, "filler_ms": self.fillers}
        counts = {"unanswered": self.unanswered, "talked_over": self.talked_over}
        return counts | {name: stats(np.array(times)) if times else None for name, times in columns.items()}


class Summary:
    """All the turns of one variant."""

    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        self.name, self.settings = name, settings
        self.turns = self.interrupted = 0
        self.warm, self.cold = Timings(), Timings()
        self.turn_taking = TurnTaking()
        self.errors: Counter[str] = Counter()
        self.by_round: dict[str, float] = {}
        self.mixed = False
        """Whether its turns were run under different settings."""

    @property
    def label(self) -> str:
        return self.name or "unnamed"

    @property
    def main(self) -> Timings:
        """The turns that its figures describe: the warm ones, unless all were cold."""
        return self.warm or self.cold

    @property
    def failed(self) -> int:
        return self.errors.total()

    def add(self, record: Record, clip: Clip | None = None) -> None:
        turn = record.turn
        self.turns += 1
        self.interrupted += turn.interrupted
        self.mixed = self.mixed or record.settings != self.settings
        if record.call:
            self.turn_taking.add(record.call, turn.error)
        if error := failure(record):
            self.errors[error if error in self.errors or len(self.errors) < MOST_ERRORS else "other errors"] += 1
        elif turn.ttfaw_ms is not None:
            (self.cold if turn.cold else self.warm).add(turn.ttfaw_ms, record, clip)
            if record.round and not turn.cold:
                self.by_round[record.round] = turn.ttfaw_ms

    def figures(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "settings": self.settings,
            "turns": self.turns,
            "failed": self.failed,
            "errors": dict(self.errors.most_common()),
            "interrupted": self.interrupted,
            **self.main.figures(),
            **self.turn_taking.figures(),
            "cold": self.cold.figures() if self.cold else None,
        }


def failure(record: Record) -> str | None:
    turn = record.turn
    cut_in = record.call and record.call.talk_over_ms
    return turn.error or (SILENT if turn.ttfaw_ms is None and not turn.interrupted and not cut_in else None)


def listed(record: Record) -> dict[str, Any]:
    """A turn of a call, as `--json` lists it."""
    keys = ("ttfaw_ms", "waits", "stall_ms", "interrupted", "error", "prompt", "reply")
    call = asdict(record.call) if record.call else {}
    return {"variant": record.variant, **call, **{key: getattr(record.turn, key) for key in keys}}


def badness(turn: dict[str, Any]) -> float:
    """Orders listed turns: the slower the worse, and worst those that failed, stalled or talked over the caller."""
    flawed = turn["error"] or turn["stall_ms"] or turn["talk_over_ms"]
    return math.inf if flawed else float(turn["ttfaw_ms"] or 0)
