"""Speech to text: embedded Whisper, an OpenAI-compatible server, Deepgram, Azure, or a user's own.

This package imports quickly. Each backend imports its libraries when it is entered.
"""

from firstword.agent.hearing.transcribers.choose import DEFAULT_TRANSCRIBER, choose_transcriber
from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE, StreamingTranscriber, Transcriber
from firstword.agent.hearing.transcribers.whisper import Whisper

__all__ = ["DEFAULT_TRANSCRIBER", "SAMPLE_RATE", "StreamingTranscriber", "Transcriber", "Whisper", "choose_transcriber"]
