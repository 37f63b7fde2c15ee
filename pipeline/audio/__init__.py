"""Playout, the onset of sound, and the sinks."""

from firstword.pipeline.audio.device import DeviceSink
from firstword.pipeline.audio.file import FileSink
from firstword.pipeline.audio.portaudio import NoDevice as NoDevice  # for the agent; not public
from firstword.pipeline.audio.simulated import SimulatedSink

__all__ = ["DeviceSink", "FileSink", "SimulatedSink"]
