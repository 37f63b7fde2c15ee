"""Records when each stage of a turn was at work."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

T = TypeVar("T")

MOST_SPANS = 2_000  # reading a book aloud must not grow without end


class Span(NamedTuple):
    """A stage at work, in milliseconds from the start of its turn."""

    name: str
    start_ms: float
    end_ms: float


class Marks:
    """The spans of one turn."""

    def __init__(self, clock: Callable[[], float], started: float | None = None) -> None:
        self.clock = clock
        self.started = clock() if started is None else started
        self.held_ms = 0.0
        """Until when the reply was kept waiting for the end of the user's turn."""
        self.spans: list[Span] = []
        self.usage: Counter[str] = Counter()

    def ms(self, time: float) -> float:
        """A time on the clock, as milliseconds into the turn."""
        return (time - self.started) * 1000

    def add(self, name: str, start: float, end: float) -> None:
        self.spans.append(Span(name, self.ms(start), self.ms(end)))

    def move_start(self, started: float) -> float:
        """Count from another time, and return how many milliseconds later that is."""
        shift, self.started = self.ms(started), started
        self.spans[:] = [Span(name, start - shift, end - shift) for name, start, end in self.spans]
        return shift

    def held_until(self, time: float) -> None:
        self.held_ms = self.ms(time)
        self.add("endpoint", self.started, time)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = self.clock()
        try:
            yield
        finally:
            if len(self.spans) < MOST_SPANS:
                self.add(name, start, self.clock())

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make `stage()` record here, in this task and in those that it starts."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Marks | None] = ContextVar("marks", default=None)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Show the time inside as the wait `name` of the current turn. Outside a turn it does nothing."""
    marks = _current.get()
    if marks is None:
        yield
    else:
        with marks.stage(name):
            yield


def add_span(name: str, since: float) -> None:
    """As `stage`, for a wait that is known to have been one only at its end."""
    if marks := _current.get():
        marks.add(name, since, marks.clock())


def add_usage(**amounts: int) -> None:
    """Count what a backend charges for, such as `input_tokens` and `output_tokens`, toward the current turn."""
    if marks := _current.get():
        marks.usage.update(amounts)


def write_off(name: str, since: float) -> None:
    """Show all the time from `since` as the wait `name`: its work was lost, but for tools and the user's turn."""
    if marks := _current.get():
        lost_ms = marks.ms(since)
        marks.spans[:] = [span for span in marks.spans if span.start_ms < lost_ms or span.name in ("tool", "endpoint")]
        marks.add(name, since, marks.clock())


def off_loop(step: Callable[[], T]) -> Callable[[], T]:
    """`step`, able to record its stages from a worker thread, where the event loop's clock cannot be read."""
    if (marks := _current.get()) is None:
        return step
    offset = marks.clock() - time.perf_counter()
    twin = copy.copy(marks)  # which shares the list of spans
    twin.clock = lambda: time.perf_counter() + offset

    def run() -> T:
        with twin.current():
            return step()

    return run
