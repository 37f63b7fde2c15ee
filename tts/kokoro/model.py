"""Kokoro's graph, with one voice. Every method blocks, so it belongs on a worker thread."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.cache import damaged
from firstword.pipeline.inference.placement import placement
from firstword.pipeline.inference.sessions import in_precision, onnxruntime, open_session
from firstword.tts.kokoro import files
from firstword.tts.phonemes import MARKS

SAMPLE_RATE, HOP = 24_000, 600
MOST_PHONEMES = 510
EARLY_FRAMES = 3  # its sound runs this far ahead of its durations


class Rendering(NamedTuple):
    audio: Samples
    spans: list[tuple[int, int]]
    """The samples at which each word starts and ends."""
    lead: int
    """The samples before the first phoneme, which may be silence."""


class Model:
    def __init__(self, voice: str) -> None:
        if placement().precision == "fp16":  # the phase of its harmonics passes 65,504 within seconds
            raise FirstwordError("Kokoro's graph overflows in fp16; leave --precision out, or give int8")
        self._styles = files.styles(voice)  # first, so that a wrong name costs no large download
        folder = files.prepared()
        try:
            self._ids: dict[str, int] = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        except (OSError, ValueError, KeyError) as error:
            raise damaged(folder, error) from error
        self._session = open_session(in_precision(folder / "model.onnx"))

    def render(self, words: Sequence[str], speed: float, options: onnxruntime.RunOptions | None = None) -> Rendering:
        """Say the phonemes of each word."""
        ids, edges = [0], []
        for sounds in words:
            known = "".join(sound for sound in sounds if sound in self._ids)[: MOST_PHONEMES + 1 - len(ids)]
            edges.append((len(ids), len(ids) + len(known.rstrip(f"{MARKS} "))))
            ids += [self._ids[sound] for sound in known]
        if all(start == end for start, end in edges):
            raise FirstwordError("Kokoro has no sounds for this text; choose a voice of its language")
        inputs = {
            "input_ids": np.array([[*ids, 0]], np.int64),
            "style": self._styles[min(len(ids) - 2, len(self._styles) - 1)],
            "speed": np.array([speed], np.float32),
        }
        audio, durations = self._session.run(None, inputs, options)
        if not np.isfinite(audio).all():
            raise FirstwordError("Kokoro gave samples that are not numbers; check its voice file, or try --device cpu")
        frames = np.concatenate([[0], durations.ravel().cumsum()]).astype(int)
        samples = (np.maximum(frames - EARLY_FRAMES, 0) * HOP).tolist()
        return Rendering(audio.ravel(), [(samples[start], samples[end]) for start, end in edges], int(frames[1]) * HOP)
