"""ONNX Runtime, set up for short steps on a few cores."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

# Official builds send telemetry unless this is set before the import. Import the runtime only from here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache, providers
from firstword.pipeline.inference.placement import placed, placement
from firstword.pipeline.inference.workers import thread_count

__all__ = [
    "Session",
    "device_of",
    "device_to_use",
    "in_precision",
    "onnxruntime",
    "open_session",
    "run_in_place",
    "simplify",
]

Session: TypeAlias = onnxruntime.InferenceSession


def device_to_use() -> str:
    """The device that `placement` names, once a graph has run on it. Only `auto` may end up on the CPU instead."""
    asked = placement().device
    meant = providers.resolve(asked, onnxruntime)
    if meant == "cpu" or not (fault := _fault_on(meant)):
        return meant
    if asked != "auto":
        raise providers.missing(meant, fault)
    return "cpu"


def open_session(path: Path, *, suits_gpu: bool = True) -> Session:
    """A graph with operators that CUDA lacks would cross to the CPU in every layer, so `auto` leaves it there."""
    if placement().device == "auto" and not suits_gpu:
        with placed("cpu"):
            return open_session(path)
    asked, device = placement().device, device_to_use()
    try:
        session = _open(path, device)
    except Exception as error:  # the runtime's exceptions share no narrower base
        if device == "cpu":
            raise _broken(path, error) from error
        try:
            session = _open(path, "cpu")
        except Exception as cause:
            raise _broken(path, cause) from cause
        if asked != "auto":
            raise providers.missing(device, error) from error
    providers.note(device_of(session), meant=providers.resolve(asked, onnxruntime))
    return session


def in_precision(path: Path, *, suits_int8: bool = True) -> Path:
    """A voice's graph in the precision that `placement` names, converted on first use."""
    precision = placement().precision
    if precision == "fp32" or (precision == "int8" and not suits_int8):
        return path
    if precision == "int8" and device_to_use() != "cpu":
        raise FirstwordError("int8 runs only on the CPU; add --device cpu, or use fp16")

    def build(folder: Path) -> None:
        from firstword.pipeline.inference.precision import lower

        lower(path, folder / path.name, precision)

    return cache.built(cache.entry(precision, path.stem, recipe=3, sources=[path]), build) / path.name


def device_of(session: Session) -> str:
    """Where it really runs. The runtime only warns when a provider that was asked for cannot load."""
    return next(device for device, name in providers.NAMES.items() if name in session.get_providers())


def run_in_place(session: Session, inputs: Mapping[str, Any], reader: Session) -> Any:
    """The first output as an OrtValue, left in the GPU's memory if the session that reads it runs there too."""
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    on_gpu = device_of(session) == device_of(reader) == "cuda"
    binding.bind_output(session.get_outputs()[0].name, "cuda" if on_gpu else "cpu")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


@functools.cache
def _fault_on(device: str) -> Exception | None:
    """A provider can load and yet not run: cuDNN is only looked for at the first convolution."""
    from onnx import parser

    graph = "trial (float[1, 1, 8] x, float[1, 1, 3] w) => (float[1, 1, 6] y) { y = Conv(x, w) }"
    trial = parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}').SerializeToString()
    try:
        _open(trial, device).run(None, {"x": np.ones((1, 1, 8), np.float32), "w": np.ones((1, 1, 3), np.float32)})
    except Exception as error:  # the runtime's exceptions share no narrower base
        return error
    return None


def _broken(path: Path, error: Exception) -> FirstwordError:
    """A graph in our cache is mended by deleting its folder. Nobody must be told that of their own."""
    if cache.is_entry(path.parent):
        return cache.damaged(path.parent, error)
    return FirstwordError(f"cannot load {path} ({describe(error)[-200:]}); download or export it again")


def _open(graph: Path | bytes, device: str) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = thread_count()
    # Spinning gains a millisecond on an idle machine, and doubles a step's time when anything else wants a core.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Shapes change with every call, and a plan kept for each would grow without end.
    options.enable_mem_pattern = False
    # Left to itself, the runtime would answer a failure by printing it and moving to the CPU.
    session = onnxruntime.InferenceSession(graph, options, providers=providers.listed(device), enable_fallback=False)
    if device_of(session) != device:
        raise RuntimeError("its libraries do not load")
    return session


def simplify(path: Path) -> None:
    """Fold a graph's constants and recast its convolutions, once and in place. The result suits any processor."""
    import onnx

    from firstword.pipeline.inference.planar import planar

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    onnx.save(planar(onnx.load(path)), path)
