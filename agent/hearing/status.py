"""What a display needs to know about a spoken conversation."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Activity: TypeAlias = Literal["listening", "hearing", "thinking", "speaking", "paused", "asleep"]


@dataclass(frozen=True, slots=True)
class Status:
    activity: Activity
    level: float
    """The RMS of the latest input, between 0 and 1."""
    prompt: str
    """What the user said, once it is being answered."""
    heard: str
    """As much of the answer as has been played."""
    draft: str = ""
    """What the user has said so far, while they are being heard. It may yet change."""
