"""The choices that shape how a reply is spoken."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Chunking: TypeAlias = Literal["early", "sentence", "whole"]


@dataclass(frozen=True, kw_only=True)
class Style:
    chunking: Chunking = "early"
    """What the voice waits for: the first words, each sentence, or the whole reply."""
    stream_audio: bool = True
    """Play audio from its first chunk, rather than once all that the voice was given is synthesised."""
    timeout_s: float = 20.0
    """How long the LLM or the voice may give nothing before the turn fails."""
    pronunciations: dict[str, str] = field(default_factory=dict)
