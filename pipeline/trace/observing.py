"""What the observers of other frameworks share. An observer never raises into its host, and never makes it wait."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import BackgroundWriter
from firstword.pipeline.trace.timeline import Timeline
from firstword.pipeline.trace.turn import Turn

logger = get_logger(__name__)


class Observation:
    def __init__(self, source: str, trace: str | os.PathLike[str], *, text: bool, variant: str) -> None:
        self.settings: dict[str, Any] = {"source": source}
        self._writer, self._variant = BackgroundWriter(trace, text=text), variant
        self._warned = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                logger.warning("The observer failed, so turns may be missing from the trace: %s", describe(error))
            self._warned = True

    def save(self, turn: Turn, timeline: Timeline, now: float) -> None:
        """The timeline is in Unix time."""
        turn.estimated = True  # the way to the listener cannot be seen
        timeline.fill(turn, timeline.marks(turn.started, now))
        self._writer.write(Record(turn, dict(self.settings), self._variant))


def mono(pcm: bytes | memoryview, channels: int) -> Samples:
    samples = PcmDecoder().decode(bytes(pcm))
    return samples if channels == 1 else samples.reshape(-1, channels).mean(axis=1, dtype=np.float32)


def failure(part: object, error: object) -> str:
    """A service's own message may quote its key, so a trace gets only the kind of error."""
    kind = f" ({type(error).__name__})" if isinstance(error, BaseException) else ""
    return f"{type(part).__name__} failed{kind}; see the agent's log"
