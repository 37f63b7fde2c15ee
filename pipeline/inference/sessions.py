"""ONNX Runtime, set up for short steps on a few cores."""

import os
from pathlib import Path
from typing import TypeAlias

# Official builds send telemetry unless this is set before the import. Import the runtime only from here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from firstword.pipeline.inference.cache import damaged

__all__ = ["Session", "onnxruntime", "open_session", "simplify", "thread_count"]

Session: TypeAlias = onnxruntime.InferenceSession

MOST_THREADS = 4  # the steps are too small to gain from more


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


def open_session(path: Path) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = thread_count()
    # Threads that went on spinning after a step would take a core from the next model's step.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change with every call, and a plan kept for each would grow without end.
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise damaged(path.parent, error) from error


def simplify(path: Path) -> None:
    """Fold a graph's constants once, in place, so that it loads faster. The result suits any processor."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
