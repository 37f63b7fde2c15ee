"""Times a pipeline that does not use `Agent`. It needs no event loop and loads no model."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import describe
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import TraceWriter
from firstword.pipeline.trace.timeline import Timeline
from firstword.pipeline.trace.turn import Turn

FURTHEST_S = 86_400  # a time further from now than this is on some other clock


def start_turn(
    trace: str | os.PathLike[str] | None = None,
    *,
    prompt: str = "",
    text: bool = True,
    cold: bool = False,
    started: float | None = None,
    variant: str = "",
) -> "TurnRecorder":
    """Begin a turn that lasts until its `finish`, which appends it to `trace`.

    `started` is the `time.time()` at which the user stopped speaking. The time since then is the wait `endpoint`.
    """
    recorder = TurnRecorder(Turn(prompt=prompt, cold=cold))
    if started is not None:
        now = recorder._marks.started
        recorder._marks.started = min(recorder._time(started), now)
        recorder.turn.started -= now - recorder._marks.started
        recorder._timeline.add("endpoint", recorder._marks.started, now)
    if trace:
        TraceWriter(trace, text=text).close()  # a bad path fails now, and a turn that is never finished holds no file
        recorder._saving = (trace, text, variant)
    return recorder


@contextmanager
def record_turn(
    trace: str | os.PathLike[str] | None = None,
    *,
    prompt: str = "",
    text: bool = True,
    cold: bool = False,
    started: float | None = None,
    variant: str = "",
) -> Iterator["TurnRecorder"]:
    """Time the block as one turn, and append it to `trace`. An exception marks it as failed, and goes on."""
    recorder = start_turn(trace, prompt=prompt, text=text, cold=cold, started=started, variant=variant)
    try:
        with recorder._marks.current():
            yield recorder
    except Exception as error:
        recorder.finish(error=error)
        raise
    except BaseException:  # Ctrl-C, or a cancelled task
        recorder.finish(interrupted=True)
        raise
    recorder.finish()


class TurnRecorder:
    """Takes a turn's stages, tokens and audio, from any task or thread. `turn` is filled in when the turn ends.

    Each `at` is the `time.time()` at which something happened, if that was before it could be noted.
    """

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._pcm = PcmDecoder()
        self._timeline = Timeline()
        self._marks = Marks(time.perf_counter)
        self._saving: tuple[str | os.PathLike[str], bool, str] | None = None
        self._lock = threading.Lock()
        self._finished = False

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Show the time inside as the wait `name`."""
        return self._marks.stage(name)

    def begin(self, name: str, *, at: float | None = None) -> None:
        """Start the wait `name`, which another callback will `end`. If it is already running, this does nothing."""
        with self._lock:
            self._timeline.begin(name, self._time(at))

    def end(self, name: str, *, at: float | None = None) -> None:
        """End the wait `name`. If it is not running, this does nothing."""
        with self._lock:
            self._timeline.end(name, self._time(at))

    def token(self, text: str | None, *, at: float | None = None) -> None:
        """Note a piece of the reply as it arrives. This gives the waits `llm_first_token` and `chunk`."""
        if text:
            with self._lock:
                self._timeline.token(text, self._time(at))

    def audio(
        self, samples: bytes | NDArray[Any], sample_rate: int, *, latency_ms: float = 0.0, at: float | None = None
    ) -> None:
        """Note mono audio as you hand it to your player: 16-bit PCM, or floats between -1 and 1.

        It is taken to play at once or after what is queued, and to be heard `latency_ms` later.
        """
        with self._lock:
            if not self._timeline.is_audible:
                self._timeline.latency_s = latency_ms / 1000
            now = self._time(at)
            self._timeline.audio(self._as_samples(samples), sample_rate, now)

    def finish(self, *, error: BaseException | str | None = None, interrupted: bool = False) -> Turn:
        """End the turn, and save it. Whatever comes later changes nothing, a second `finish` included."""
        with self._lock:
            if self._finished:
                return self.turn
            self._finished = True
            self.turn.error = describe(error) if isinstance(error, BaseException) else error or self.turn.error
            self.turn.interrupted = interrupted or self.turn.interrupted
            marks = self._timeline.marks(self._marks.started, self._marks.clock())
            marks.spans += self._marks.spans
            if self._timeline.first_token_at is not None:
                _add_token_waits(marks, self._timeline.first_token_at)
            self._timeline.fill(self.turn, marks)
        if self._saving:
            path, text, variant = self._saving
            with TraceWriter(path, text=text) as trace:
                trace.write(Record(self.turn, variant=variant))
        return self.turn

    def _time(self, at: float | None) -> float:
        if at is None:
            return self._marks.clock()
        if not abs(ago := time.time() - at) < FURTHEST_S:
            raise ValueError(f"{at} is not a recent Unix time; take it from time.time()")
        return self._marks.clock() - ago

    def _as_samples(self, audio: bytes | NDArray[Any]) -> Samples:
        if not isinstance(audio, np.ndarray):
            return self._pcm.decode(bytes(audio))
        if audio.size != max(audio.shape, default=1) and audio.size:
            raise ValueError(f"audio must be mono, not of shape {audio.shape}; pass one channel")
        if audio.dtype != np.int16 and audio.dtype.kind != "f":
            raise ValueError(f"audio must be int16 or floats, not {audio.dtype}; convert it")
        return np.asarray(audio.ravel() / (32768 if audio.dtype == np.int16 else 1), np.float32)


def _add_token_waits(marks: Marks, first_token_at: float) -> None:
    """The LLM is taken to be asked when the stage before it ends, and the text to be cut when the next begins."""
    first_ms, marked = marks.ms(first_token_at), {span.name for span in marks.spans}
    next_ms = min((span.start_ms for span in marks.spans if span.start_ms >= first_ms), default=None)
    asked_ms = max((span.end_ms for span in marks.spans if span.end_ms <= first_ms), default=0.0)
    if "llm_first_token" not in marked:
        marks.add("llm_first_token", marks.started + asked_ms / 1000, first_token_at)
    if next_ms is not None and "chunk" not in marked:
        marks.add("chunk", first_token_at, marks.started + next_ms / 1000)
