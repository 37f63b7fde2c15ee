"""The clock: marks, waits, and the traces that keep them."""

from firstword.pipeline.trace.marks import Span, stage
from firstword.pipeline.trace.otel import export_spans
from firstword.pipeline.trace.recorder import TurnRecorder, record_turn
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import read_trace
from firstword.pipeline.trace.turn import Turn

__all__ = ["Record", "Span", "Turn", "TurnRecorder", "export_spans", "read_trace", "record_turn", "stage"]
