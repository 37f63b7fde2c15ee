"""What it takes to run a convolutional graph on a window of its input and get what the whole would give."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

CROPS = "crops"


class Crop(NamedTuple):
    """A place where a graph can drop the context that its later layers do not need."""

    rate: int
    """Samples for each input frame there."""
    margin: int
    """How many of those the later layers need on each side."""


def reach(graph: onnx.GraphProto) -> int:
    """The receptive field on one side, in input frames, along the widest path."""
    return math.ceil(_fields(graph)[graph.output[0].name][0])


def _fields(graph: onnx.GraphProto) -> dict[str, tuple[float, int]]:
    """For each tensor, how many frames it has seen on one side, and its samples for each frame."""
    seen = {value.name: (0.0, 1) for value in graph.input}
    for node in graph.node:
        if not (known := [seen[name] for name in node.input if name in seen]):
            continue
        frames, rate = max(known)
        sizes = {attribute.name: attribute.ints[-1] for attribute in node.attribute if attribute.ints}
        if node.op_type in ("Conv", "ConvTranspose"):
            rate *= sizes.get("strides", 1)
            frames += sizes.get("pads", 0) / rate
        seen.update(dict.fromkeys(node.output, (frames, rate)))
    return seen
