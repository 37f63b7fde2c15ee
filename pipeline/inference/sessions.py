"""ONNX Runtime, set up for short steps on a few cores."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

# Official builds send telemetry unless this is set before the import. Import the runtime only from here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache, providers
from firstword.pipeline.inference.placement import placement

__all__ = [
    "Session",
    "device_of",
    "in_precision",
    "onnxruntime",
    "open_session",
    "run_in_place",
    "simplify",
    "thread_count",
]

Session: TypeAlias = onnxruntime.InferenceSession

MOST_THREADS = 4  # the steps are too small to gain from more


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


def open_session(path: Path) -> Session:
    """On the device that `placement` names. Only `auto` may end up on the CPU when it meant another."""
    asked = placement().device
    device = providers.resolve(asked, onnxruntime)
    try:
        session = _open(path, device)
    except FirstwordError:
        if device == "cpu" or asked != "auto":
            raise
        session = _open(path, "cpu")
    if device_of(session) != device and asked != "auto":
        raise providers.missing(device)
    providers.note(device_of(session), meant=device)
    return session


def in_precision(path: Path) -> Path:
    """A voice's graph in the precision that `placement` names, converted on first use."""
    device, precision = placement()
    if precision == "fp32":
        return path
    if precision == "int8" and providers.resolve(device, onnxruntime) != "cpu":
        raise FirstwordError("int8 runs only on the CPU; add --device cpu, or use fp16")

    def build(folder: Path) -> None:
        from firstword.pipeline.inference.precision import lower

        lower(path, folder / path.name, precision)

    return cache.built(cache.entry(precision, path.stem, recipe=1, sources=[path]), build) / path.name


def device_of(session: Session) -> str:
    """Where it really runs. The runtime only warns when a provider that was asked for cannot load."""
    return next(device for device, name in providers.NAMES.items() if name in session.get_providers())


def run_in_place(session: Session, inputs: Mapping[str, Any]) -> Any:
    """The first output, left in the device's memory as an OrtValue. The inputs are arrays or OrtValues."""
    binding = session.io_binding()
    for name, value in inputs.items():
        bind = binding.bind_ortvalue_input if isinstance(value, onnxruntime.OrtValue) else binding.bind_cpu_input
        bind(name, value)
    binding.bind_output(session.get_outputs()[0].name, "cuda" if device_of(session) == "cuda" else "cpu")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


def _open(path: Path, device: str) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = thread_count()
    # Threads that went on spinning after a step would take a core from the next model's step.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change with every call, and a plan kept for each would grow without end.
    options.enable_mem_pattern = False
    try:
        # Left to itself, the runtime would answer a failure by printing it and moving to the CPU.
        return onnxruntime.InferenceSession(path, options, providers=providers.listed(device), enable_fallback=False)
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise (cache.damaged(path.parent, error) if device == "cpu" else providers.missing(device, error)) from error


def simplify(path: Path) -> None:
    """Fold a graph's constants once, in place, so that it loads faster. The result suits any processor."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
