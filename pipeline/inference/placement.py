"""Where local models run, and in what precision. Naming this does not load the runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple, TypeAlias

Device: TypeAlias = Literal["auto", "cpu", "cuda", "coreml"]
Precision: TypeAlias = Literal["fp32", "fp16", "int8"]


class Placement(NamedTuple):
    device: Device = "auto"
    precision: Precision = "fp32"
    """Of the voice. The LLM and the transcriber choose their own."""


_current: ContextVar[Placement] = ContextVar("placement", default=Placement())  # noqa: B039


def placement() -> Placement:
    return _current.get()


@contextmanager
def placed(device: Device, precision: Precision = "fp32") -> Iterator[None]:
    """Models that load inside, in this task or in those that it starts, go to `device`."""
    token = _current.set(Placement(device, precision))
    try:
        yield
    finally:
        _current.reset(token)
