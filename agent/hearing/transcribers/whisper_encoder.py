"""Runs Whisper's encoder on a window fitted to the utterance.

Whisper was trained on 30 s, and stammers when the silence after an utterance is simply left off. But that silence
comes out nearly the same whatever was said. So its keys and values are computed once, and every eighth frame of them
is attended to with the weight of eight. Only the utterance itself is encoded.

In the same way, speech well before the end hardly changes as the utterance grows. So its keys and values are kept
from the last draft, and only the end is encoded again.
"""

import math
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.agent.hearing.transcribers.mels import HOP, RANGE, SPAN, log_mels
from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.inference.sessions import Session, onnxruntime, open_session

Tensor: TypeAlias = NDArray[np.float32]

FRAME = 2 * HOP  # samples
FULL_WINDOW = 1500  # frames
MARGIN = 25  # frames of silence that are encoded too, since those next to the utterance do depend on it
STRIDE = 8
LARGE_WINDOW = 600  # frames; the scratch memory of a larger one is given back

PEAK = 1.3  # of the mels of speech that was recorded at a good level
FLOOR = PEAK - RANGE
HEADROOM = 0.15  # 6 dB; speech that grows louder by more is all encoded again


class EncodedAudio(NamedTuple):
    stages: list[tuple[Tensor, Tensor]]
    """The keys and values of each stage."""
    bias: Tensor
    length: int
    """In samples."""
    peak: float


class Encoder:
    def __init__(self, path: Path, padding: Path, config: dict[str, Any]) -> None:
        self._session = open_session(path, suits_gpu=False)
        self._padding: Tensor = np.load(padding)
        self._bands: int = config["num_mel_bins"]
        self._layers: int = config["encoder_layers"]

    def encode(
        self, samples: Samples, frames: int, earlier: EncodedAudio | None = None, overlap_s: float = 0
    ) -> Generator[None, None, EncodedAudio]:
        """Yields between stages. `frames` is the window, which `fitted` gives.

        `earlier` began with the same samples. Its last `overlap_s` are encoded again, now that more is known of them.
        """
        known = min(earlier.length, len(samples)) if earlier else 0
        first = max(0, known - round(overlap_s * SAMPLE_RATE)) // FRAME
        skipped = 2 * max(0, first - 1)
        levels = log_mels(np.pad(samples, (0, SPAN + HOP)), self._bands, skipped)[:, : 2 * frames - skipped]
        peak = float(levels.max())
        if earlier and first:
            if peak > earlier.peak + HEADROOM:
                return (yield from self.encode(samples, frames))
            peak = earlier.peak
        # Whisper's own floor follows the peak. Here the peak is moved instead, so that silence always looks the same.
        x = np.full((1, self._bands, 2 * frames - skipped), FLOOR, np.float32)
        x[0, :, : levels.shape[1]] = np.maximum(levels - peak + PEAK, FLOOR)

        padding = self._padding[..., math.ceil(frames / STRIDE) :, :]
        weights = np.repeat(np.array([0, math.log(STRIDE)], np.float32), [frames, padding.shape[-2]])
        bias = np.tile(weights, (1, 1, frames - first, 1))
        stages = []
        for stage in range(len(padding)):
            release = frames - first > LARGE_WINDOW and stage == len(padding) - 1
            before = earlier.stages[stage] if earlier else padding[stage, ..., :0, :]
            x, keys, values = _run(self._session, stage, x, padding[stage], bias, first, before, release=release)
            stages.append((keys, values))
            if stage < self._layers:  # the later stages are too short to be worth a step each
                yield
        return EncodedAudio(stages, weights[None, None, None], len(samples), peak)

    def decoder_inputs(self, audio: EncodedAudio) -> dict[str, Tensor]:
        tensors = [tensor for pair in audio.stages[self._layers :] for tensor in pair]
        return {"bias": audio.bias, **{f"heard.{n}": tensor for n, tensor in enumerate(tensors)}}


def fitted(samples: Samples, margin: int = MARGIN) -> int:
    return min(math.ceil((len(samples) / FRAME + margin) / STRIDE) * STRIDE, FULL_WINDOW)


def padding_of(path: Path, config: dict[str, Any]) -> Tensor:
    """The sampled keys and values of 30 s of silence, shaped (stage, 2, 1, heads, frames, head size)."""
    with placed("cpu"):
        session = open_session(path)
    _, heads, _, head_size = session.get_inputs()[-2].shape
    nothing = np.zeros((2, 1, heads, 0, head_size), np.float32)
    bias = np.zeros((1, 1, FULL_WINDOW, FULL_WINDOW), np.float32)
    x = np.full((1, config["num_mel_bins"], 2 * FULL_WINDOW), FLOOR, np.float32)
    stages = []
    for stage in range(config["encoder_layers"] + config["decoder_layers"]):
        x, keys, values = _run(session, stage, x, nothing, bias, 0, nothing)
        # The very last frame is unlike its neighbours, and must not stand in for them.
        stages.append(np.stack([keys, values])[..., STRIDE // 2 : -1 : STRIDE, :])
    return np.stack(stages)


def _run(
    session: Session,
    stage: int,
    x: Tensor,
    padding: Tensor,
    bias: Tensor,
    first: int,
    earlier: Tensor | tuple[Tensor, Tensor],
    release: bool = False,
) -> list[Tensor]:
    options = onnxruntime.RunOptions()
    if release:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    inputs = {"stage": np.array(stage, np.int64), "first": np.array([first], np.int64), "x": x, "bias": bias}
    for name, (keys, values) in {"earlier": earlier, "padding": padding}.items():
        inputs |= {f"{name}.keys": keys, f"{name}.values": values}
    outputs: list[Tensor] = session.run(None, inputs, options)
    return outputs
