"""Turns as OpenTelemetry spans."""

from typing import TYPE_CHECKING

from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.turn import Turn
from firstword.pipeline.trace.waterfall import waterfall

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


def export_spans(turn: Turn | Record, tracer: "Tracer | None" = None) -> None:
    """Send a span from the prompt to the first audible word, with a child for each wait, and none of the text.

    It takes a turn that has just ended, as `Agent(on_turn=export_spans)` gives, or a record from `read_trace`.
    """
    from opentelemetry import trace

    record = turn if isinstance(turn, Record) else Record(turn)
    turn, tracer, zero = record.turn, tracer or trace.get_tracer("firstword"), round(record.turn.started * 1e9)

    def at(ms: float) -> int:
        return zero + round(ms * 1e6)

    facts = {name: getattr(turn, name) for name in ("ttfaw_ms", "stall_ms", "cold", "interrupted")}
    attributes = {f"firstword.{name}": value for name, value in facts.items() if value is not None}
    root = tracer.start_span("firstword.turn", start_time=zero, attributes=attributes)
    if turn.error:
        root.set_status(trace.StatusCode.ERROR)
    for name, start_ms, end_ms in waterfall(turn.waits):
        tracer.start_span(name, trace.set_span_in_context(root), start_time=at(start_ms)).end(at(end_ms))
    root.end(at(turn.ttfaw_ms or 0.0))
