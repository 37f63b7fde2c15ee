"""The record of one turn."""

import time
from dataclasses import dataclass, field
from typing import Any

from firstword.pipeline.contracts import Onset
from firstword.pipeline.trace.marks import Marks, Span
from firstword.pipeline.trace.waits import split

SUMMARY_KEYS = (
    *("prompt", "reply", "heard", "ttfaw_ms", "waits", "stall_ms", "interrupted", "error"),
    *("cold", "cached", "estimated", "first_byte_ms", "speculations", "usage"),
)


@dataclass(kw_only=True)
class Turn:
    """What was said, and where the time went. Times are milliseconds from the prompt, or from the end of speech."""

    prompt: str = ""
    reply: str = ""
    """All that the model wrote, without its reasoning."""
    heard: str = ""
    """The part of `reply` that was played."""
    ttfaw_ms: float | None = None
    """Time to first audible word; None if nothing was audible."""
    waits: dict[str, float] = field(default_factory=dict)
    """Consecutive waits that add up to `ttfaw_ms`."""
    stall_ms: float = 0.0
    interrupted: bool = False
    error: str | None = None
    cold: bool = False
    """Whether the turn had to load a model or open a connection."""
    cached: bool = False
    """Whether the first word came from the phrase cache."""
    estimated: bool = False
    """Whether the times are estimates, because the listener is across a network and reports nothing."""
    first_byte_ms: float | None = None
    """When the voice gave its first audio, audible or not."""
    speculations: int = 0
    """How often the LLM was asked before the user's turn was known to be over."""
    usage: dict[str, float] = field(default_factory=dict)
    """What backends charge for, dropped speculations included: tokens, characters and seconds of audio."""
    started: float = field(default_factory=time.time, repr=False)
    """Seconds since the Unix epoch."""
    spans: list[Span] = field(default_factory=list, repr=False)
    """Every stage at work, also after the first word."""
    tokens: list[tuple[float, str]] = field(default_factory=list, repr=False)
    """Each piece of `reply`, and when it arrived."""

    def measure(self, marks: Marks, onset: Onset | None) -> None:
        """Fill in the spans and, if anything was audible, the time to it and its waits."""
        self.spans = marks.spans
        self.cold = self.cold or any(span.name in ("load", "connect") for span in marks.spans)
        if onset:
            heard_ms = marks.ms(onset.heard_at)
            queued_ms, silence_ms = marks.ms(onset.queued_at), onset.silence * 1000
            waits = split(
                marks.spans, queued_ms=queued_ms, silence_ms=silence_ms, heard_ms=heard_ms, held_ms=marks.held_ms
            )
            if onset.network is not None:
                last = {name: waits.pop(name) for name in ("leading_silence", "playback", "other")}
                waits["network"] = waits.get("network", 0.0) + onset.network * 1000
                waits |= last | {"playback": last["playback"] - onset.network * 1000}
            self.ttfaw_ms = rounded(heard_ms)
            self.waits = {name: rounded(ms) for name, ms in waits.items()}
            self.cached = "cache" in waits

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {key: getattr(self, key) for key in SUMMARY_KEYS}


def rounded(ms: float) -> float:
    return round(ms, 2) + 0.0  # the sum turns -0.0 into 0.0
