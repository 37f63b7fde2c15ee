"""Listening: sources of audio, finding speech in it, and taking turns."""

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame, PushToTalk
from firstword.agent.hearing.microphone import Microphone
from firstword.agent.hearing.sound_file import SoundFile
from firstword.agent.hearing.status import Status

__all__ = ["SAMPLE_RATE", "Frame", "Microphone", "PushToTalk", "SoundFile", "Status"]
