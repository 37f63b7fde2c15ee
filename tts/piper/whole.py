"""A Piper graph that could not be cut. Every method blocks, so it belongs on a worker thread."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference.sessions import open_session
from firstword.tts.level import gain_for
from firstword.tts.piper.symbols import Symbols
from firstword.tts.windowed import Manner


class WholeModel:
    def __init__(self, folder: Path, settings: dict[str, Any], speaker: str = "") -> None:
        self.sample_rate: int = settings["sample_rate"]
        self.gain: float = settings.get("gain", 1.0)
        self.symbols = Symbols(settings, speaker)
        self._session = open_session(folder / "whole.onnx")

    def say(self, sounds: Sequence[str], manner: Manner) -> Samples:
        inputs = self.symbols.inputs(self.symbols.spell(sounds).ids, manner)
        taken = {value.name: inputs[value.name] for value in self._session.get_inputs()}
        audio: Samples = self._session.run(None, taken)[0].ravel()
        return audio

    def measure(self) -> dict[str, float]:
        return {"gain": gain_for(self.say(self.symbols.sample(), Manner(noise=False)))}
