"""What is seen of one turn of someone else's pipeline. No I/O: time is passed in, on any one clock."""

from dataclasses import replace

import numpy as np

from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.contracts import Samples
from firstword.pipeline.trace.marks import MOST_SPANS, Marks
from firstword.pipeline.trace.turn import Turn, rounded

MOST_TOKENS = 20_000


class Timeline:
    """The turn's start may be learnt last of all, so nothing is counted from it until `fill`."""

    def __init__(self) -> None:
        self.first_token_at: float | None = None
        self.first_audio_at: float | None = None
        self.latency_s = 0.0
        """From handing over the first audible audio until it plays."""
        self._stages: list[tuple[str, float, float]] = []
        self._open: dict[str, float] = {}
        self._tokens: list[tuple[float, str]] = []
        self._playback: PlaybackEstimate | None = None
        self._rate = 0

    def add(self, name: str, start: float, end: float) -> None:
        if start <= end and len(self._stages) < MOST_SPANS:
            self._stages.append((name, start, end))

    def begin(self, name: str, at: float) -> None:
        self._open.setdefault(name, at)

    def end(self, name: str, at: float) -> None:
        if name in self._open:
            self.add(name, self._open.pop(name), at)

    def token(self, text: str, at: float) -> None:
        if len(self._tokens) < MOST_TOKENS:
            self._tokens.append((at, text))
        if self.first_token_at is None and text.strip():
            self.first_token_at = at

    def audio(self, samples: Samples, sample_rate: int, at: float, *, held_up: float = 0.0) -> None:
        """It is taken to play at once, or after what is queued. `held_up` is how long the player kept it waiting."""
        if not len(samples):
            return
        if self._playback is None:
            self._playback, self._rate, self.first_audio_at = PlaybackEstimate(sample_rate), sample_rate, at
        if sample_rate != self._rate:  # only its length and its level matter
            places = np.arange(round(len(samples) * self._rate / sample_rate)) * sample_rate // self._rate
            samples = samples[np.minimum(places, len(samples) - 1)]
        self._playback.add(samples, at, held_up=held_up)

    @property
    def is_audible(self) -> bool:
        return bool(self._playback and self._playback.position(0).onset)

    def marks(self, started: float, now: float) -> Marks:
        """The stages, counted from `started`. Those that are still open end `now`."""
        marks = Marks(lambda: now, started)
        for name, start, end in [*self._stages, *((name, start, now) for name, start in self._open.items())]:
            marks.add(name, start, end)
        return marks

    def fill(self, turn: Turn, marks: Marks) -> None:
        turn.tokens = [(rounded(marks.ms(at)), text) for at, text in self._tokens]
        turn.reply = turn.reply or "".join(text for _, text in self._tokens)
        onset = None
        if self._playback and self.first_audio_at is not None:
            position = self._playback.position(0)
            turn.first_byte_ms, turn.stall_ms = rounded(marks.ms(self.first_audio_at)), rounded(position.stalled * 1000)
            onset = position.onset and replace(position.onset, heard_at=position.onset.heard_at + self.latency_s)
        turn.measure(marks, onset)
