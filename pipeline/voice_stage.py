"""Runs a voice through one reply: hands it phrases, passes its audio to the sink, and outlives its failures."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import anyio
import numpy as np

from firstword.pipeline.contracts import Phrase, Samples, Sink, Voice, WordTime
from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.heard import Heard
from firstword.pipeline.logs import log_fault
from firstword.pipeline.phrases import Phrases
from firstword.pipeline.style import Style
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks

MOST_FAILURES = 3  # in a row; then the voice is taken to be broken


def require_voice(voice: object, name: str = "it") -> None:
    for attribute in ("sample_rate", "language", "accepts", "longest_phrase"):
        if not hasattr(voice, attribute):
            raise FirstwordError(f"{name} has no `{attribute}`; see the Voice contract")


def require_samples(samples: object) -> None:
    if not isinstance(samples, np.ndarray) or samples.ndim != 1 or samples.dtype.kind != "f":
        raise FirstwordError("its audio is not a one-dimensional array of floats; give that, or bytes of PCM")


class VoiceStage:
    """To the voice it is both the phrases and the `Speech`."""

    def __init__(
        self,
        voice: Voice,
        phrases: Phrases,
        sink: Sink,
        style: Style,
        pace: Pace,
        marks: Marks,
        on_words: Callable[[Sequence[WordTime]], None] | None = None,
    ) -> None:
        self._on_words = on_words
        self.heard = Heard()
        self.error: str | None = None
        self.first_phrase_at: float | None = None
        self.first_audio_at: float | None = None
        self.stages_before_audio: set[str] = set()
        self.characters = 0
        self._marks = marks
        self._voice, self._phrases, self._sink, self._style, self._pace = voice, phrases, sink, style, pace
        self._samples = 0
        self._withheld: list[Samples] = []
        self._failures = 0
        self._exhausted = False
        self._watchdog = anyio.CancelScope()
        self._excuses = 0
        self._sink_error: Exception | None = None

    async def run(self) -> None:
        while self._failures < MOST_FAILURES:
            try:
                with anyio.fail_after(self._style.timeout_s) as self._watchdog, contained():
                    await self._voice.speak(self, self)
                if not self._exhausted:
                    raise FirstwordError("it stopped before the end of the reply")
                break
            except Exception as error:  # a plug-in may raise anything
                if self._sink_error:
                    raise self._sink_error from None
                self._note_failure(error)
        await self._flush()

    def _note_failure(self, error: Exception) -> None:
        if self._watchdog.cancelled_caught:
            cause = f"no audio for {self._style.timeout_s:g} s; check it, or raise timeout_s"
            self._failures = MOST_FAILURES
        else:
            log_fault("The voice", error)
            cause = describe(error)
            self._failures += 1
        self.error = self.error or f"the voice failed: {cause}"
        self.heard.lose(self.duration)
        self._phrases.drop_sentence()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Phrase:
        with self._excused():
            if self._style.chunking != "whole":
                await self._flush()
            phrase = await self._phrases.next()
        if phrase is None:
            self._exhausted = True
            raise StopAsyncIteration
        if self.first_phrase_at is None:
            self.first_phrase_at = anyio.current_time()
        self.characters += len(phrase.text) + bool(self.characters)
        return phrase

    @property
    def duration(self) -> float:
        return self._samples / self._voice.sample_rate

    @property
    def deadline(self) -> float:
        return anyio.current_time() + self._sink.position().queued if self._style.stream_audio else math.inf

    def place(self, words: Sequence[WordTime]) -> None:
        self.heard.place(words)
        if self._on_words:
            self._on_words(words)

    async def play(self, samples: Samples) -> None:
        require_samples(samples)
        if not len(samples):
            return
        if self.first_audio_at is None:
            self.first_audio_at = anyio.current_time()
            self.stages_before_audio = {span.name for span in self._marks.spans}
            unusual = self.error or self.stages_before_audio & {"cache", "fallback"}
            # Only the first phrase shows how fast the voice can be: it takes its time over those that can wait.
            if self.first_phrase_at is not None and not unusual:
                self._pace.note_voice(self.first_audio_at - self.first_phrase_at)
        self._failures = 0
        self._samples += len(samples)
        self._withheld.append(samples)
        with self._excused():
            if self._style.stream_audio:
                await self._flush()

    async def _flush(self) -> None:
        if self._withheld:
            samples, self._withheld = np.concatenate(self._withheld, dtype=np.float32), []
            try:
                await self._sink.write(samples)
            except Exception as error:
                self._sink_error = error
                raise

    @contextmanager
    def _excused(self) -> Iterator[None]:
        """Time spent waiting for text, or for the listener, does not count against the voice."""
        self._excuses += 1
        self._watchdog.deadline = math.inf
        try:
            yield
        finally:
            self._excuses -= 1
            if not self._excuses:
                self._watchdog.deadline = anyio.current_time() + self._style.timeout_s
