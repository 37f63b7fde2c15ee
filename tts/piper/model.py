"""The three graphs of a cut Piper voice. Every method blocks, so it belongs on a worker thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference.sessions import open_session
from firstword.tts.phonemes import MARKS, phonemize

PARTS = ("encoder", "flow", "vocoder")
LOUDNESS = 0.09  # RMS of the counting in `measure`; sentences then peak about where Piper normalises them to

Frames = NDArray[np.float32]
"""Latent frames, shaped (1, channels, time)."""


@dataclass(frozen=True)
class Encoding:
    latents: Frames
    starts: list[int]
    """The frame at which each word starts. The first also takes in the silence before it."""
    ends: list[int]
    """The frame at which each word's sound ends, before any pause."""
    lead: int
    """The frames before the first phoneme, which may be silence."""
    first_phoneme: str


class Model:
    def __init__(self, folder: Path, settings: dict[str, Any], *, noise: bool = True) -> None:
        self.sample_rate: int = settings["sample_rate"]
        self.language: str = settings["language"]
        self.hop: int = settings.get("hop", 0)
        self.gain: float = settings.get("gain", 1.0)
        self.vocoder_reach: int = settings["vocoder_reach"]
        self._flow_reach: int = settings["flow_reach"]
        self._ids: dict[str, int] = settings["ids"]
        self._scales = np.array([settings["noise"] * noise, settings["length"], settings["length_noise"] * noise], "f")
        self._sessions = {part: open_session(folder / f"{part}.onnx") for part in PARTS}
        self._inputs = {part: [value.name for value in self._sessions[part].get_inputs()] for part in PARTS}

    def encode(self, words: Sequence[str], *, noise: bool = True) -> Encoding:
        """Latent frames for the phonemes of each word."""
        blank = self._ids["_"]
        ids, firsts, lasts = [self._ids["^"], blank], [], []
        for sounds in words:
            firsts.append(len(ids))
            known = "".join(sound for sound in sounds if sound in self._ids)
            ids += [value for sound in known for value in (self._ids[sound], blank)]
            lasts.append(firsts[-1] + 2 * len(known.rstrip(f"{MARKS} ")))
        ids.append(self._ids["$"])
        scales = self._scales if noise else self._scales * np.array([0, 1, 0], "f")
        latents, durations = self._run("encoder", np.array([ids], np.int64), np.array([len(ids)], np.int64), scales)
        frames = np.concatenate([[0], durations.ravel().cumsum()]).astype(int).tolist()
        starts = [0]
        for first in firsts[1:]:
            # Sound runs ahead of the phonemes: a word begins in the blank before it, or half way through the space.
            space = first - 2 if ids[first - 2] == self._ids[" "] else first - 1
            starts.append((frames[space] + frames[first - 1] + 1) // 2)
        return Encoding(latents, starts, [frames[last] for last in lasts], frames[2], "".join(words).lstrip("ˈˌ")[:1])

    def flow(self, latents: Frames, start: int, end: int) -> tuple[Frames, int]:
        """What the vocoder needs for frames `start` to `end`, and where `start` lies in it."""
        low, high = max(0, start - self.vocoder_reach), end + self.vocoder_reach
        outer = max(0, low - self._flow_reach)
        window = np.ascontiguousarray(latents[..., outer : high + self._flow_reach])
        (features,) = self._run("flow", window, np.ones((1, 1, window.shape[-1]), np.float32))
        return np.ascontiguousarray(features[..., low - outer : high - outer]), start - low

    def vocode(self, features: Frames) -> Samples:
        return self._run("vocoder", features)[0].ravel()

    def measure(self) -> dict[str, float]:
        """The samples in a frame, and the gain that suits this voice. A stream cannot be normalised afterwards."""
        counting = ["1", "2", "3", "4,", "15", "27", "38."]  # espeak-ng reads digits in the voice's language
        latents = self.encode(phonemize(counting, self.language), noise=False).latents
        audio = self.vocode(self.flow(latents, 0, latents.shape[-1])[0])
        return {"hop": len(audio) // latents.shape[-1], "gain": LOUDNESS / max(float(audio.std()), 0.01)}

    def _run(self, part: str, *inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
        return list(self._sessions[part].run(None, dict(zip(self._inputs[part], inputs, strict=True))))
