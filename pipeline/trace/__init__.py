"""The clock: marks, waits, and the traces that keep them."""

from typing import TYPE_CHECKING

from firstword.pipeline.trace.marks import Span, stage
from firstword.pipeline.trace.otel import export_spans
from firstword.pipeline.trace.records import CallTurn, Record
from firstword.pipeline.trace.storage import read_trace
from firstword.pipeline.trace.turn import Turn

__all__ = [
    "CallTurn",
    "Record",
    "Span",
    "Turn",
    "TurnRecorder",
    "export_spans",
    "read_trace",
    "record_turn",
    "stage",
    "start_turn",
]

if TYPE_CHECKING:
    from firstword.pipeline.trace.recorder import TurnRecorder, record_turn, start_turn
else:

    def __getattr__(name: str) -> object:
        """The recorder for other people's pipelines needs numpy, so it loads when it is asked for."""
        if name not in ("TurnRecorder", "record_turn", "start_turn"):
            raise AttributeError(name)
        from firstword.pipeline.trace import recorder

        return getattr(recorder, name)
