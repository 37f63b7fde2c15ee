"""The three graphs of a cut Piper voice. Every method blocks, so it belongs on a worker thread."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference.sessions import Session, device_of, in_precision, open_session, run_in_place
from firstword.tts.level import gain_for
from firstword.tts.piper.symbols import Symbols
from firstword.tts.windowed import Encoding, Frames, Manner, steady_end

FAITHFUL_DB = 70  # how close windows must come to the whole sentence
MOST_PHONEMES = 600  # the encoder's memory grows with the square of this; only spelled-out text reaches it
STEADY_IDS = 768  # on an accelerator, the encoder's input is padded to this, which holds the longest usual sentence


class Features(NamedTuple):
    """The flow's output for the frames from `start` to `end`. It stays on the device, and begins at `offset`."""

    tensor: Any
    offset: int
    start: int
    end: int


class Model:
    most_phonemes = MOST_PHONEMES

    def __init__(self, folder: Path, settings: dict[str, Any], speaker: str = "") -> None:
        self.sample_rate: int = settings["sample_rate"]
        self.hop: int = settings["hop"]
        self.gain: float = settings.get("gain", 1.0)
        self.symbols = Symbols(settings, speaker)
        self.crops: list[tuple[int, int]] = settings["crops"]
        self.overhead = self.crops[0][1]
        self._context: int = settings["context"]
        self._encoder = open_session(folder / "encoder.onnx")  # durations are rounded up, so they need every bit
        self._flow = open_session(in_precision(folder / "flow.onnx"))
        self._vocoder = open_session(in_precision(folder / "vocoder.onnx", suits_int8=False))  # it would be slower
        self.steady = device_of(self._vocoder) != "cpu"

    def sounds(self, words: Sequence[str]) -> list[str]:
        return self.symbols.sounds(words)

    def sample(self) -> list[str]:
        return self.symbols.sample()

    def smoothed(self, replaced: Frames, fresh: Frames) -> Frames:
        return fresh  # the flow blends them

    def encode(self, sounds: Sequence[str], manner: Manner, *, final: bool = True) -> Encoding:
        """The lack of an end mark is enough to keep a sentence's tune open."""
        ids, firsts, lasts = self.symbols.spell(sounds)
        inputs = self.symbols.inputs(ids, manner, STEADY_IDS if self.steady else 1)
        latents, durations = self._encoder.run(None, _taken(self._encoder, [], inputs))
        frames = np.concatenate([[0], durations.ravel().cumsum()]).astype(int).tolist()
        starts = [0]
        for first in firsts[1:]:
            # Sound runs ahead of the phonemes: a word begins in the blank before it, or half way through the space.
            space = first - 2 if ids[first - 2] == self.symbols.ids[" "] else first - 1
            starts.append((frames[space] + frames[first - 1] + 1) // 2)
        return Encoding(latents, starts, [frames[last] for last in lasts], frames[2], "".join(sounds).lstrip("ˈˌ")[:1])

    def flow(self, latents: Frames, start: int, end: int) -> Features:
        low, high = start - self._context, self._padded(start, end) + self._context
        before, after = max(0, -low), max(0, high - latents.shape[-1])
        window = np.ascontiguousarray(latents[..., low + before : high])
        mask = np.ones((1, 1, window.shape[-1]), np.float32)
        if self.steady:
            window, mask = (np.pad(each, [(0, 0), (0, 0), (before, after)]) for each in (window, mask))
        tensor = run_in_place(self._flow, _taken(self._flow, [window, mask], self.symbols.speaker), self._vocoder)
        return Features(tensor, low if self.steady else low + before, start, end)

    def vocode(self, features: Features) -> Samples:
        tensor, offset, start, end = features
        inputs, rate = dict(self.symbols.speaker), 1
        for number, (finer, margin) in enumerate(self.crops):
            offset, rate = offset * finer // rate, finer
            low = max(0, start * rate - margin - offset)
            inputs[f"start{number}"] = np.array([low], np.int64)
            inputs[f"end{number}"] = np.array([self._padded(start, end) * rate + margin - offset], np.int64)
            offset += low
        audio: Samples = self._vocoder.run(None, _taken(self._vocoder, [tensor], inputs))[0].ravel()
        return audio[start * self.hop - offset * self.hop // rate :][: (end - start) * self.hop]

    def measure(self) -> dict[str, float]:
        """The gain that suits this voice, and the context that its windows really need."""
        latents = self.encode(self.symbols.sample(), Manner(noise=False)).latents
        audio = self.vocode(self.flow(latents, 0, latents.shape[-1]))
        windows = [(start, start + 6) for start in range(0, latents.shape[-1] - 6, max(6, latents.shape[-1] // 12))]
        right = np.concatenate([audio[start * self.hop : end * self.hop] for start, end in windows])
        # The graphs reach much further than their weights matter.
        whole = self._context
        for self._context in [*range(self.crops[0][1], whole, 3), whole]:  # noqa: B020
            wrong = np.concatenate([self.vocode(self.flow(latents, *window)) for window in windows]) - right
            if np.sum(wrong**2) * 10 ** (FAITHFUL_DB / 10) <= np.sum(right**2):
                break
        return {"gain": gain_for(audio), "context": self._context}

    def _padded(self, start: int, end: int) -> int:
        return steady_end(start, end) if self.steady else end


def _taken(session: Session, leading: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """A graph's inputs: the first ones by position, since their names vary, and those of the rest that it has."""
    names = [value.name for value in session.get_inputs()]
    return dict(zip(names, leading, strict=False)) | {name: named[name] for name in names[len(leading) :]}
