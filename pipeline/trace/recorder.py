"""Times a pipeline that does not use `Agent`. It needs no event loop and loads no model."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.contracts import Onset, Samples
from firstword.pipeline.errors import describe
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import TraceWriter
from firstword.pipeline.trace.turn import Turn, rounded


@contextmanager
def record_turn(
    trace: str | os.PathLike[str] | None = None, *, prompt: str = "", text: bool = True, cold: bool = False
) -> Iterator["TurnRecorder"]:
    """Time the block as one turn, and append it to `trace`. An exception marks it as failed, and goes on."""
    writer = TraceWriter(trace, text=text) if trace else None
    recorder = TurnRecorder(Turn(prompt=prompt, cold=cold))
    try:
        with recorder._marks.current():
            yield recorder
    except Exception as error:
        recorder.turn.error = describe(error)
        raise
    except BaseException:  # Ctrl-C, or a cancelled task
        recorder.turn.interrupted = True
        raise
    finally:
        recorder._finish()
        if writer:
            with writer:
                writer.write(Record(recorder.turn))


class TurnRecorder:
    """Takes a turn's stages, tokens and audio, from any thread. `turn` is filled in when the turn ends."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._pcm = PcmDecoder()
        self._detector: OnsetDetector | None = None
        self._onset: Onset | None = None
        self._first_token_at: float | None = None
        self._stretch_at = self._dry_at = 0.0  # when the latest unbroken stretch of audio began, and will end
        self._marks = Marks(time.perf_counter)

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Show the time inside as the wait `name`."""
        return self._marks.stage(name)

    def token(self, text: str | None) -> None:
        """Note a piece of the reply as it arrives. This gives the waits `llm_first_token` and `chunk`."""
        if text:
            now = self._marks.clock()
            self.turn.tokens.append((rounded(self._marks.ms(now)), text))
            if self._first_token_at is None and not text.isspace():
                self._first_token_at = now

    def audio(self, samples: bytes | NDArray[Any], sample_rate: int, *, latency_ms: float = 0.0) -> None:
        """Note mono audio as you hand it to your player: 16-bit PCM, or floats between -1 and 1.

        It is taken to play at once or after what is queued, and to be heard `latency_ms` later.
        """
        now, block = self._marks.clock(), self._as_samples(samples)
        if not len(block):
            return
        if self._detector is None:
            self.turn.first_byte_ms = rounded(self._marks.ms(now))
        if self._detector is None or now > self._dry_at:
            if self._onset:
                self.turn.stall_ms = rounded(self.turn.stall_ms + (now - self._dry_at) * 1000)
            self._detector = OnsetDetector(sample_rate)
            self._stretch_at = self._dry_at = now
        self._dry_at += len(block) / sample_rate
        if self._onset is None:
            self._detector.feed(block)
            if self._detector.index is not None:
                silence = self._detector.index / sample_rate
                self._onset = Onset(self._stretch_at, silence, self._stretch_at + silence + latency_ms / 1000)

    def _as_samples(self, audio: bytes | NDArray[Any]) -> Samples:
        if not isinstance(audio, np.ndarray):
            return self._pcm.decode(bytes(audio))
        if audio.size != max(audio.shape, default=1) and audio.size:
            raise ValueError(f"audio must be mono, not of shape {audio.shape}; pass one channel")
        if audio.dtype != np.int16 and audio.dtype.kind != "f":
            raise ValueError(f"audio must be int16 or floats, not {audio.dtype}; convert it")
        return np.asarray(audio.ravel() / (32768 if audio.dtype == np.int16 else 1), np.float32)

    def _finish(self) -> None:
        marks, turn = self._marks, self.turn
        if self._first_token_at is not None:
            # The LLM is taken to be asked when the stage before it ends, and the text to be cut when the next begins.
            first_ms = marks.ms(self._first_token_at)
            marked = {span.name for span in marks.spans}
            next_ms = min((span.start_ms for span in marks.spans if span.start_ms >= first_ms), default=None)
            asked_ms = max((span.end_ms for span in marks.spans if span.end_ms <= first_ms), default=0.0)
            if "llm_first_token" not in marked:
                marks.add("llm_first_token", marks.started + asked_ms / 1000, self._first_token_at)
            if next_ms is not None and "chunk" not in marked:
                marks.add("chunk", self._first_token_at, marks.started + next_ms / 1000)
        turn.reply = turn.reply or "".join(text for _, text in turn.tokens)
        turn.measure(marks, self._onset)
