"""What a model offers so that it can start a sentence early, and render it a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.contracts import Samples

# An accelerator's convolutions keep the plan for their last shape only, so there every window is padded to one length.
STEADY_FRAMES = 64

Frames: TypeAlias = NDArray[np.float32]
"""Latent frames, shaped (1, channels, time)."""


class Manner(NamedTuple):
    speed: float = 1.0
    noise: bool = True


@dataclass(frozen=True)
class Encoding:
    latents: Frames
    starts: list[int]
    """The frame at which each word starts. The first also takes in the silence before it."""
    ends: list[int]
    """The frame at which each word's sound ends, before any pause."""
    lead: int
    """The frames before the first phoneme, which may be silence."""
    first_phoneme: str


class WindowedModel(Protocol):
    """Every method blocks, so it belongs on a worker thread."""

    sample_rate: int
    hop: int
    """The samples in a frame."""
    gain: float
    steady: bool
    """Whether it pads every window to `STEADY_FRAMES`."""
    overhead: int
    """A window costs as much as its own frames and this many more."""
    most_phonemes: int

    def sounds(self, words: Sequence[str]) -> list[str]:
        """The phonemes of each word."""

    def sample(self) -> list[str]:
        """The phonemes of some words that any voice can say."""

    def encode(self, sounds: Sequence[str], manner: Manner, /, *, final: bool = True) -> Encoding:
        """Unless they are `final`, the sentence goes on after these sounds."""

    def smoothed(self, replaced: Frames, fresh: Frames, /) -> Frames:
        """`fresh`, made to follow on from the frames that came before `replaced`."""

    def flow(self, latents: Frames, start: int, end: int, /) -> Any:
        """What `vocode` needs for the frames from `start` to `end`."""

    def vocode(self, features: Any, /) -> Samples: ...


def steady_end(start: int, end: int) -> int:
    """Where a padded window ends. It may take in one frame more: that which an open sentence keeps back."""
    return end + (start - end) % (STEADY_FRAMES + 1)
