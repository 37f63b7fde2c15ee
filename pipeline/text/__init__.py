"""From a stream of written text to spoken words."""

from firstword.pipeline.text.reader import Reader, sentences, speakable
from firstword.pipeline.text.reasoning import ReasoningFilter

__all__ = ["Reader", "ReasoningFilter", "sentences", "speakable"]
