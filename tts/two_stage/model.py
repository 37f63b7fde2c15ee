"""The two graphs of a described voice. Every method blocks, so it belongs on a worker thread."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference.sessions import in_precision, open_session
from firstword.pipeline.inference.windows import reach
from firstword.pipeline.logs import get_logger
from firstword.tts.level import COUNTING, gain_for
from firstword.tts.phonemes import MARKS, phonemize
from firstword.tts.two_stage.description import FILLERS, Graph, read

WIDEST_CONTEXT = 64  # frames
TYPES = {"float": "f4", "float16": "f2", "double": "f8", "int32": "i4", "int64": "i8", "bool": "?"}

Frames = NDArray[np.float32]
"""A spectrogram, or latent frames, shaped (channels, time)."""

logger = get_logger(__name__)


class Encoding(NamedTuple):
    frames: Frames
    spans: list[tuple[float, float]]
    """Where each word starts and ends, from 0 to 1."""


class Stage:
    """One graph, and what goes into each of its inputs."""

    def __init__(self, part: str, graph: Graph, durations: str | None = None) -> None:
        self._session = open_session(Path(graph.model))
        self._inputs = {value.name: value for value in self._session.get_inputs()}
        main = FILLERS[part][0]
        self._given = graph.inputs or dict.fromkeys(list(self._inputs)[:1], main)
        if self._given.keys() != self._inputs.keys() or main not in self._given.values():
            names = ", ".join(self._inputs)
            raise FirstwordError(f"{graph.model} takes {names}; set each under [{part}.inputs], one to {main!r}")
        self.shape: list[Any] = next(self._inputs[name].shape for name, value in self._given.items() if value == main)
        self.has_speed = any("speed" in str(value) for value in self._given.values())
        outputs = [value.name for value in self._session.get_outputs()]
        self._outputs = [graph.output or outputs[0], *filter(None, [durations])]
        for name in set(self._outputs) - set(outputs):
            raise FirstwordError(f"{graph.model} has no output {name!r}; choose from {', '.join(outputs)}")

    def run(self, fillers: dict[str, Any]) -> list[NDArray[Any]]:
        inputs = {}
        for name, given in self._given.items():
            wanted = self._inputs[name]
            value = (
                [fillers.get(each, each) for each in given] if isinstance(given, list) else fillers.get(given, given)
            )
            inputs[name] = np.array(value, TYPES[wanted.type[7:-1]], order="C", ndmin=len(wanted.shape))
        return list(self._session.run(self._outputs, inputs))


class Model:
    def __init__(self, path: Path) -> None:
        description = read(path)
        self.sample_rate, self.language, self._text = description.sample_rate, description.language, description.text
        special = (self._text.start, self._text.end, self._text.blank, "")
        # espeak-ng's phonemes come decomposed, so the symbols and any characters are made to match.
        self._ids = {_decomposed(key): value for key, value in self._text.symbols.items() if key not in special}
        self._symbol = re.compile("|".join(map(re.escape, sorted(self._ids, key=len, reverse=True))) or "(?!)")
        self._acoustic = Stage("acoustic", description.acoustic, description.acoustic.durations)
        self._vocoder = Stage("vocoder", description.vocoder)
        self.has_speed = self._acoustic.has_speed
        self.context: int | None = None
        """The frames that a window needs on each side. None if the vocoder must see a phrase whole."""
        try:
            self._measure(description.vocoder.model)  # in float32, since rounding would hide whether windows match
            if (lowered := str(in_precision(Path(description.vocoder.model)))) != description.vocoder.model:
                self._vocoder = Stage("vocoder", description.vocoder.model_copy(update={"model": lowered}))
        except FirstwordError:
            raise
        except Exception as error:  # the runtime's exceptions share no narrower base
            raise FirstwordError(
                f"the graphs of {path} do not run ({describe(error)[:300]}); check inputs, symbols and --precision"
            ) from error

    def sounds(self, words: Sequence[str]) -> list[str]:
        """What the model reads for each word, with the space after it."""
        if self._text.units == "phonemes":
            return phonemize(words, self.language)
        cased = ["".join(each if each in self._ids else each.lower() for each in _decomposed(word)) for word in words]
        return [*(f"{word} " for word in cased[:-1]), *cased[-1:]]

    def sample(self) -> list[str]:
        """Something to say, whatever the language."""
        if self._text.units == "phonemes":
            return self.sounds(COUNTING)
        letters = "".join(symbol for symbol in self._ids if symbol.isalpha())[:30] or "a"
        return self.sounds((re.findall(".{1,5}", letters) * len(COUNTING))[: len(COUNTING)])

    def encode(self, words: Sequence[str], speed: float) -> Encoding:
        frames, spans = self._encode(words, speed)
        return Encoding(frames.T if self._time_first else frames, spans)

    def _encode(self, words: Sequence[str], speed: float) -> Encoding:
        text = self._text
        start, end, blank = ([] if key is None else [text.symbols[key]] for key in (text.start, text.end, text.blank))
        ids, edges = [*start, *blank], []
        for sounds in words:
            spoken = len(self._symbol.findall(sounds.rstrip(f"{MARKS} ")))
            edges.append((len(ids), len(ids) + spoken * (1 + len(blank))))
            ids += [value for symbol in self._symbol.findall(sounds) for value in (self._ids[symbol], *blank)]
        if all(first == last for first, last in edges):
            raise FirstwordError("the voice has no symbols for this text; check its language, units and symbols")
        ids += end
        frames, *given = self._acoustic.run({"ids": ids, "length": len(ids), "speed": speed, "1/speed": 1 / speed})
        durations = given[0].ravel() if given else np.ones(len(ids))
        if len(durations) < len(ids) or durations.min() < 0 or not durations.any():
            raise FirstwordError(
                "the voice's durations are not a count of frames for each id; check acoustic.durations"
            )
        # As shares of the whole, since some models count in groups of frames.
        shares = np.concatenate([[0], durations.cumsum()]) / durations.sum()
        return Encoding(frames.reshape(frames.shape[-2:]), [(shares[first], shares[last]) for first, last in edges])

    def vocode(self, frames: Frames, start: int, end: int) -> Samples:
        """The audio of frames `start` to `end`."""
        low, high = (0, None) if self.context is None else (max(0, start - self.context), end + self.context)
        return self._vocode(frames[:, low:high])[(start - low) * self.hop : (end - low) * self.hop]

    def _vocode(self, frames: Frames) -> Samples:
        audio = self._vocoder.run(
            {"frames": frames.T if self._vocoder_time_first else frames, "length": frames.shape[1]}
        )
        scale = 2**15 if audio[0].dtype.kind == "i" else 1
        return np.nan_to_num(audio[0].ravel().astype(np.float32) / np.float32(scale))

    def _measure(self, vocoder: str) -> None:
        """Find the graphs' layouts, the samples in a frame, the gain, and the context that makes windows exact."""
        sample = self.sample()
        short, frames = (self._encode(words, 1).frames for words in (sample[:1], sample))
        self._time_first = short.shape[0] != frames.shape[0]
        frames = frames.T if self._time_first else frames
        fixed = [size == len(frames) for size in self._vocoder.shape[-2:]]
        self._vocoder_time_first = fixed[-1] if any(fixed) else self._time_first
        whole, middle = self._vocode(frames), frames.shape[1] // 2
        self.hop = round(len(whole) / frames.shape[1])
        if self.hop < 16:
            raise FirstwordError(f"{vocoder} gives {self.hop} samples for a frame; name a vocoder that gives audio")
        self.gain = gain_for(whole)
        # Padding that is done apart from the convolutions hides from `reach`, so its answer is tried out.
        wanted = whole[middle * self.hop : (middle + 8) * self.hop]
        self.context = max(1, reach(onnx.load(vocoder, load_external_data=False).graph))
        while self.context <= min(WIDEST_CONTEXT, middle - 1):
            if np.std(self.vocode(frames, middle, middle + 8) - wanted) <= np.std(wanted) / 300:  # 50 dB
                return
            self.context *= 2
        self.context = None
        logger.warning(f"{vocoder} does not give the same sound in windows, so each phrase is rendered whole")


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)
