"""Runs Whisper's encoder on a window fitted to the utterance.

Whisper was trained on 30 s, and stammers when the silence after an utterance is simply left off. But that silence
comes out nearly the same whatever was said. So its keys and values are computed once, and every eighth frame of them
is attended to with the weight of eight. Only the utterance itself is encoded.
"""

import math
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from firstword.agent.hearing.transcribers.mels import FLOOR, HOP, log_mels
from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.inference.sessions import Session, onnxruntime, open_session

Tensor: TypeAlias = NDArray[np.float32]

FRAME = 2 * HOP  # samples
FULL_WINDOW = 1500  # frames
MARGIN = 25  # frames of silence that are encoded too, since those next to the utterance do depend on it
STRIDE = 8
LARGE_WINDOW = 600  # frames; the scratch memory of a larger one is given back


class EncodedAudio(NamedTuple):
    """What the decoder attends to."""

    tensors: list[Tensor]
    """Keys, then values, for each of its layers."""
    bias: Tensor


class Encoder:
    def __init__(self, path: Path, padding: Path, config: dict[str, Any]) -> None:
        self._session = open_session(path, suits_gpu=False)
        self._padding: Tensor = np.load(padding)
        self._bands: int = config["num_mel_bins"]
        self._layers: int = config["encoder_layers"]

    def encode(self, samples: Samples, frames: int) -> Generator[None, None, EncodedAudio]:
        """Yields between stages. `frames` is the window, which `fitted` gives."""
        padding = self._padding[..., math.ceil(frames / STRIDE) :, :]
        weights = np.repeat(np.array([0, math.log(STRIDE)], np.float32), [frames, padding.shape[-2]])
        bias = np.tile(weights, (1, 1, frames, 1))
        x = log_mels(samples, self._bands, 2 * frames)[None]
        tensors = []
        for stage in range(len(padding)):
            release = frames > LARGE_WINDOW and stage == len(padding) - 1
            x, keys, values = _run(self._session, stage, x, padding[stage], bias, release=release)
            if stage < self._layers:  # the later stages are too short to be worth a step each
                yield
            else:
                tensors += [keys, values]
        return EncodedAudio(tensors, weights[None, None, None])


def fitted(samples: Samples) -> int:
    return min(math.ceil((len(samples) / FRAME + MARGIN) / STRIDE) * STRIDE, FULL_WINDOW)


def padding_of(path: Path, config: dict[str, Any]) -> Tensor:
    """The sampled keys and values of 30 s of silence, shaped (stage, 2, 1, heads, frames, head size)."""
    with placed("cpu"):
        session = open_session(path)
    _, heads, _, head_size = session.get_inputs()[2].shape
    nothing = np.zeros((2, 1, heads, 0, head_size), np.float32)
    bias = np.zeros((1, 1, FULL_WINDOW, FULL_WINDOW), np.float32)
    x = np.full((1, config["num_mel_bins"], 2 * FULL_WINDOW), FLOOR, np.float32)
    stages = []
    for stage in range(config["encoder_layers"] + config["decoder_layers"]):
        x, keys, values = _run(session, stage, x, nothing, bias)
        # The very last frame is unlike its neighbours, and must not stand in for them.
        stages.append(np.stack([keys, values])[..., STRIDE // 2 : -1 : STRIDE, :])
    return np.stack(stages)


def _run(session: Session, stage: int, x: Tensor, padding: Tensor, bias: Tensor, release: bool = False) -> list[Tensor]:
    options = onnxruntime.RunOptions()
    if release:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    inputs = {"stage": np.array(stage), "x": x, "padding.keys": padding[0], "padding.values": padding[1], "bias": bias}
    outputs: list[Tensor] = session.run(None, inputs, options)
    return outputs
