"""Kokoro-82M on ONNX Runtime."""

from firstword.tts.kokoro.voice import KokoroVoice

__all__ = ["KokoroVoice"]
