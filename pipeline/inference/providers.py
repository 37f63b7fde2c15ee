"""ONNX Runtime's execution providers: which one a device means, how it is set up, and which are really in use."""

import ctypes
import functools
import sys
from contextlib import redirect_stdout
from types import ModuleType
from typing import Any

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)

NAMES = {"cuda": "CUDAExecutionProvider", "coreml": "CoreMLExecutionProvider", "cpu": "CPUExecutionProvider"}
OPTIONS = {
    "cuda": {"cudnn_conv_algo_search": "HEURISTIC"},  # the default tries every algorithm on each new shape
    "coreml": {"ModelFormat": "MLProgram"},
    "cpu": {},
}
FIXES = {
    "cuda": "it needs an NVIDIA driver and firstword's `cuda` extra; install those, or use --device cpu",
    "coreml": "it needs macOS; use --device cpu",
}
NO_CUDA_BUILD = (
    "this ONNX Runtime has no CUDA, and the `cuda` extra installs nothing except on x86-64 Linux and Windows; "
    "replace onnxruntime with an onnxruntime-gpu that is built for this machine, or use --device cpu"
)

in_use: set[str] = set()
"""The devices that this process's models have loaded on."""
_noted: set[tuple[str, str]] = set()


def resolve(device: str, runtime: ModuleType) -> str:
    """`auto` is CUDA if there is a GPU, and otherwise the CPU. A device that is named must be there."""
    offered = runtime.get_available_providers()
    if device in ("auto", "cuda") and NAMES["cuda"] in offered and has_nvidia_gpu():
        _load_nvidia_libraries(runtime)
        return "cuda"
    if device in ("auto", "cpu"):
        return "cpu"
    if device == "coreml" and NAMES[device] in offered:
        return device
    if device == "cuda" and NAMES[device] not in offered:
        raise FirstwordError(f"the device cuda is not available: {NO_CUDA_BUILD}")
    raise missing(device)


def has_unusable_gpu(runtime: ModuleType) -> bool:
    return NAMES["cuda"] not in runtime.get_available_providers() and has_nvidia_gpu()


def listed(device: str) -> list[tuple[str, dict[str, Any]]]:
    """The CPU comes last, for the operators that the device lacks."""
    return [(NAMES[name], dict(OPTIONS[name])) for name in dict.fromkeys([device, "cpu"])]


def missing(device: str, error: Exception | None = None) -> FirstwordError:
    cause = f" ({describe(error)[:160]})" if error else ""
    return FirstwordError(f"the device {device} is not available{cause}; {FIXES[device]}")


def note(device: str, *, meant: str) -> None:
    """Say once where models run, unless it is the CPU that was meant."""
    if (device, meant) not in _noted and device != meant:
        logger.warning("Models run on the CPU, since CUDA does not load; install firstword's `cuda` extra to use it")
    elif (device, meant) not in _noted and device != "cpu":
        logger.warning("Models run on %s", NAMES[device])
    _noted.add((device, meant))
    in_use.add(device)


@functools.cache
def has_nvidia_gpu() -> bool:
    """Asks the driver, which takes no time where there is none. The runtime lists CUDA on any machine."""
    count = ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value > 0


@functools.cache
def _load_nvidia_libraries(runtime: ModuleType) -> None:
    """Those that pip installed are not on the loader's path."""
    runtime.set_default_logger_severity(4)
    with redirect_stdout(sys.stderr):  # it prints what is missing
        runtime.preload_dlls()
