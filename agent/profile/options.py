"""What `firstword profile` was asked to do, checked before anything runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from firstword.agent.files import refuse_to_share
from firstword.agent.profile.spoken import SUFFIXES
from firstword.agent.settings import Settings
from firstword.pipeline.errors import FirstwordError

OUR_AGENT = (
    *("ladder", "compare", "replay", "voice_only", "play"),
    *("agent", "llm", "model", "system", "chunking", "speaker", "out"),
)
# Each option, and those that mean nothing beside it.
CLASHES = {
    "ladder": ("compare", "voice_only", "chunking"),
    "replay": ("prompts", "voice_only", "llm", "model", "system"),
    "voice_only": ("play",),
    "play": ("out",),
    "recording": ("call", "prompts", "turns", "voice", "speed", "precision", *OUR_AGENT),
    "call": OUR_AGENT,
}
# Each option, and those that mean nothing without it.
NEEDED = {
    "recording": ("caller_channel",),
    "call": (
        *("protocol", "key_variable", "stream_parameter", "calls"),
        *("hesitate", "interrupt", "answer_within", "any_sound"),
    ),
}
MOST_CALLS = 200
LONGEST_WAIT_S = 120
NEEDS_A_RUN = (
    *("prompts", "turns", "recording", "call", *OUR_AGENT),
    *("voice", "speed", "device", "precision", "transcriber", "trace"),
)


@dataclass(kw_only=True)
class Options:
    given: dict[str, Any] = field(default_factory=dict)
    """The shared flags, as keywords for `Agent`."""
    saved: Path | None = None
    prompts: Path | None = None
    turns: int | None = None
    ladder: bool = False
    compare: list[str] = field(default_factory=list)
    replay: Path | None = None
    voice_only: bool = False
    play: bool = False
    report: Path | None = None
    csv: Path | None = None
    perfetto: Path | None = None
    recording: list[Path] = field(default_factory=list)
    caller_channel: Literal["left", "right"] | None = None
    call: list[str] = field(default_factory=list, repr=False)
    protocol: Literal["realtime", "twilio"] | None = None
    key_variable: list[str] = field(default_factory=list)
    stream_parameter: list[str] = field(default_factory=list, repr=False)
    calls: str | None = None
    hesitate: bool = False
    interrupt: bool = False
    answer_within: float | None = None
    any_sound: bool = False

    @property
    def levels(self) -> list[int]:
        """How many calls to place at once."""
        counts = (self.calls or "1").replace(",", " ").split()
        if not counts or not all(n.isdecimal() and len(n) < 9 and 0 < int(n) <= MOST_CALLS for n in counts):
            raise FirstwordError(f"bad --calls {self.calls!r}; give numbers from 1 to {MOST_CALLS}, as in 1,4,16")
        return sorted(set(map(int, counts)))

    def check(self, settings: Settings) -> None:
        used = {name for name, value in (self.given | vars(self)).items() if value}
        for name, others in CLASHES.items():
            if name in used and (other := next((other for other in others if other in used), None)):
                raise FirstwordError(f"{_flag(name)} and {_flag(other)} do not go together; leave one out")
        for name, others in NEEDED.items():
            if name not in used and (other := next((other for other in others if other in used), None)):
                raise FirstwordError(f"{_flag(other)} has no effect without {_flag(name)}; add that, or leave it out")
        if self.saved and self.recording:
            raise FirstwordError(f"--recording takes one path, and {self.saved} is another; give their folder")
        if self.saved and self.saved.suffix.lower() in SUFFIXES:
            raise FirstwordError(f"{self.saved} is sound, not a trace; to time a call, write --recording {self.saved}")
        if self.answer_within is not None and not 0 < self.answer_within <= LONGEST_WAIT_S:
            raise FirstwordError(f"--answer-within is {self.answer_within:g}; give up to {LONGEST_WAIT_S} seconds")
        if self.saved and (idle := next((name for name in NEEDS_A_RUN if name in used), None)):
            raise FirstwordError(
                f"{_flag(idle)} has no effect on turns that are only read; leave it out, "
                f"or run them again with --replay {self.saved}"
            )
        if self.turns is not None and self.turns < 1:
            raise FirstwordError(f"--turns is {self.turns}; give 1 or more")
        if "speaker" in used and not self.play:
            raise FirstwordError("profile opens no device unless asked; add --play to use --speaker")
        self._check_files(settings)

    def _check_files(self, settings: Settings) -> None:
        inputs = {"the trace to read": self.saved, "--prompts": self.prompts, "--replay": self.replay}
        inputs |= {f"the recording {path}": path for path in self.recording}
        outputs = {"--report": self.report, "--csv": self.csv, "--perfetto": self.perfetto}
        if not self.saved:
            outputs |= {"--out": settings.out, "--trace": settings.trace}
        refuse_to_share(inputs, outputs)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
