"""Speech to text: embedded Whisper, an OpenAI-compatible server, Deepgram, Azure, or a user's own.

This package imports quickly. Each backend imports its libraries when it is entered.
"""

from firstword.agent.hearing.transcribers.choose import choose_transcriber
from firstword.agent.hearing.transcribers.contract import (
    SAMPLE_RATE,
    IncrementalTranscriber,
    StreamingTranscriber,
    Transcriber,
    Transcription,
)
from firstword.agent.hearing.transcribers.whisper import Whisper

__all__ = [
    "SAMPLE_RATE",
    "IncrementalTranscriber",
    "StreamingTranscriber",
    "Transcriber",
    "Transcription",
    "Whisper",
    "choose_transcriber",
]
