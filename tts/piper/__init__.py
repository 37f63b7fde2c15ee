"""Piper voices on ONNX Runtime."""

from firstword.tts.piper.voice import PiperVoice

__all__ = ["PiperVoice"]
