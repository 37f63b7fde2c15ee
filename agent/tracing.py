"""What happens to a turn once it is over: it is saved to the trace, and held against the budgets."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from firstword.agent.settings import Settings
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import Turn
from firstword.pipeline.trace.names import OCCASIONAL_WAITS, unmeasured
from firstword.pipeline.trace.records import Record, without_credentials
from firstword.pipeline.trace.storage import TraceWriter

logger = get_logger(__name__)

WINDOW = 50  # turns
# A list of what may be saved, so that a setting added later cannot leak into a trace.
SAVED_SETTINGS = (
    *("llm", "model", "voice", "speed", "device", "precision"),
    *("chunking", "stream_audio", "warm", "buffer_ms", "pronunciations"),
)


@contextmanager
def tracing(settings: Settings, **labels: str | list[str]) -> Iterator[Callable[[Turn], None]]:
    """Opens `settings.trace`, and gives the function to call as each turn ends. `labels` replace saved settings."""
    budgets, saved = RollingBudgets(settings.budgets), saved_settings(settings) | labels
    with ExitStack() as stack:
        trace = stack.enter_context(TraceWriter(settings.trace, text=settings.trace_text)) if settings.trace else None

        def record(turn: Turn) -> None:
            if trace:
                trace.write(Record(turn, saved))
            budgets.check(turn)

        yield record


def saved_settings(settings: Settings) -> dict[str, Any]:
    values = {name: getattr(settings, name) for name in SAVED_SETTINGS}
    return {name: _public(value) for name, value in values.items() if value not in (None, {})}


def _public(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_public, value)]
    return without_credentials(value) if isinstance(value, str) else value


class RollingBudgets:
    """Warns when a p95 over the latest warm turns passes its limit, and again only after it has recovered."""

    def __init__(self, limits: dict[str, float]) -> None:
        self._limits = limits
        self._latest: deque[dict[str, float]] = deque(maxlen=WINDOW)
        self._over: set[str] = set()

    def check(self, turn: Turn) -> None:
        if not self._limits or turn.ttfaw_ms is None or turn.cold:
            return
        times = turn.waits | {"ttfaw": turn.ttfaw_ms, "stall": turn.stall_ms}
        self._latest.append(times)
        for name, limit in self._limits.items():
            if len(self._latest) == 1 and name not in times and name not in OCCASIONAL_WAITS:
                logger.warning("So far, %s", unmeasured(name, turn.waits))
            p95 = float(np.percentile([past.get(name, 0.0) for past in self._latest], 95))
            if p95 <= limit:
                self._over.discard(name)
            elif name not in self._over:
                self._over.add(name)
                logger.warning(
                    "Over budget: %s is %.0f ms at p95 of the last %d turn(s), and its limit is %g ms",
                    *(name, p95, len(self._latest), limit),
                )
