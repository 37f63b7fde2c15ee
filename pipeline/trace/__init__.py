"""The clock: marks, waits and percentiles."""

from firstword.pipeline.trace.marks import Span, stage
from firstword.pipeline.trace.turn import Turn

__all__ = ["Span", "Turn", "stage"]
