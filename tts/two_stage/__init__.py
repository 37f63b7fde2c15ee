"""Voices made of an acoustic model and a vocoder, described by a TOML file."""

from firstword.tts.two_stage.voice import TwoStageVoice

__all__ = ["TwoStageVoice"]
