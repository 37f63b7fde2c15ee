"""What `firstword profile` was asked to do, checked before anything runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from firstword.agent.files import refuse_to_share
from firstword.agent.settings import Settings
from firstword.pipeline.errors import FirstwordError

# Each option, and those that mean nothing beside it.
CLASHES = {
    "ladder": ("compare", "voice_only", "chunking"),
    "replay": ("prompts", "voice_only", "llm", "model", "system"),
    "voice_only": ("play",),
    "play": ("out",),
}
NEEDS_A_RUN = (
    *("prompts", "turns", "ladder", "compare", "replay", "voice_only", "play"),
    *("llm", "model", "voice", "speed", "device", "precision", "system", "chunking", "speaker", "out", "trace"),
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

    def check(self, settings: Settings) -> None:
        used = {name for name, value in (self.given | vars(self)).items() if value}
        for name, others in CLASHES.items():
            if name in used and (other := next((other for other in others if other in used), None)):
                raise FirstwordError(f"{_flag(name)} and {_flag(other)} do not go together; leave one out")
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
        outputs = {"--report": self.report, "--csv": self.csv, "--perfetto": self.perfetto}
        if not self.saved:
            outputs |= {"--out": settings.out, "--trace": settings.trace}
        refuse_to_share(inputs, outputs)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
