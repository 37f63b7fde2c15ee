"""Lays a turn's waits end to end."""

from collections.abc import Iterator

from firstword.pipeline.trace.marks import Span


def waterfall(waits: dict[str, float]) -> Iterator[Span]:
    """Each wait as one stretch. A wait that came in several pieces is drawn whole, in the place of its first."""
    elapsed = 0.0
    for name, ms in waits.items():
        yield Span(name, elapsed, elapsed + max(ms, 0.0))
        elapsed += max(ms, 0.0)
