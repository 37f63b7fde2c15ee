"""The clock: marks, waits and percentiles."""

from firstword.pipeline.trace.marks import Span, stage

__all__ = ["Span", "stage"]
