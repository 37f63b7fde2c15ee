"""Runs a graph from `GraphBuilder.decoder_model` over one key-value cache."""

import math
import mmap
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.inference.sessions import Session, onnxruntime

# A step cannot be interrupted, and a voice may be waiting for the cores. Under 8 tokens, each costs more.
STEP_TOKENS, SHORT_STEP_TOKENS = 24, 8


class Decoder:
    """Remembers the tokens that it has read, and reads only those of a prompt that differ from them.

    It starts out knowing what `like` has read. `inputs` are the graph's further inputs, the same in every step.
    """

    def __init__(
        self, session: Session, like: "Decoder | None" = None, inputs: Mapping[str, NDArray[Any]] | None = None
    ) -> None:
        self._session = session
        self._binding = session.io_binding()
        self._inputs = inputs or {}  # the binding does not keep its arrays alive
        for name, value in self._inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._tokens: list[int] = []
        self._lock = threading.Lock()  # asyncio's own cancel leaves a step running on its thread
        self._tensors = []
        self._caches: list[NDArray[np.float32]] = []
        for past in session.get_inputs():
            if past.name.startswith("past."):
                # As both input and output, the tensor is updated in place. Zeros take no memory until written.
                self._caches.append(_untouched_zeros(past.shape))
                tensor = onnxruntime.OrtValue.ortvalue_from_numpy(self._caches[-1])
                self._binding.bind_ortvalue_input(past.name, tensor)
                self._binding.bind_ortvalue_output(past.name.replace("past", "present"), tensor)
                self._tensors.append(tensor)
        if like:
            with like._lock:
                self._tokens = list(like._tokens)
                for own, other in zip(self._caches, like._caches, strict=True):
                    own[:, :, : len(self._tokens)] = other[:, :, : len(self._tokens)]

    def has_read(self, tokens: list[int]) -> bool:
        with self._lock:
            return self._tokens[: len(tokens)] == tokens

    def step(self, tokens: list[int], most: int = STEP_TOKENS) -> NDArray[np.float32] | None:
        """Read a little more of `tokens`. On reaching their end, give the logits of the token that follows."""
        with self._lock:
            start = min(_shared_length(self._tokens, tokens), len(tokens) - 1)
            end = min(start + most, len(tokens))
            logits = self._run(tokens, start, end)
            return logits[-1] if end == len(tokens) else None

    def read(self, tokens: list[int], rows: int = 1) -> NDArray[np.float32]:
        """Read the rest of `tokens` in one pass, and at least the last `rows`. Gives the graph's rows of logits."""
        with self._lock:
            return self._run(tokens, min(_shared_length(self._tokens, tokens), len(tokens) - rows), len(tokens))

    def _run(self, tokens: list[int], start: int, end: int) -> NDArray[np.float32]:
        del self._tokens[start:]
        inputs: dict[str, NDArray[np.integer]] = {
            "tokens": np.array([tokens[start:end]], np.int64),
            "last": np.array([end - 1], np.int32),
            "length": np.array([end], np.int32),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        self._tokens += tokens[start:end]
        return np.array(self._binding.get_outputs()[-1].numpy()[0])


def _untouched_zeros(shape: list[int]) -> NDArray[np.float32]:
    """Straight from the system, and back to it. The allocator would clear, and keep, a used block of this size."""
    return np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), np.float32).reshape(shape)


def _shared_length(a: list[int], b: list[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
