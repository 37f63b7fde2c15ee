"""A convolution with a long kernel, done block by block in the frequency domain with a third of the multiplications.

The runtime's own convolution already runs near the processor's peak, so only less work can be faster. The Fourier
transforms are matrix products too, and each complex product takes three real ones. The result is the same to 1e-5.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import numpy_helper

from firstword.pipeline.inference.graph import GraphBuilder


def fourier_convolution(graph: GraphBuilder, x: str, kernel: NDArray[Any], dilation: int, block: int) -> str:
    """Convolve `x`, shaped (time, channels), with no padding. `kernel` is shaped as a Conv's, and `block` is even."""
    outputs, inputs, taps = kernel.shape
    forward, for_kernel, inverse = _transforms(block, taps)
    products, results = len(forward), len(inverse)

    def constant(value: Any) -> str:
        return graph.op("Constant", [], value=numpy_helper.from_array(np.asarray(value)))

    def reshaped(name: str, *shape: int) -> str:
        return graph.op("Reshape", [name, graph.integers(*shape)])

    length = graph.op("Shape", [x], end=1)
    kept = graph.op("Sub", [length, graph.integers((taps - 1) * dilation)])
    starts = graph.op("Range", [constant(np.int64(0)), reshaped(kept), constant(np.int64(results * dilation))])
    # A dilated convolution is that many plain ones, interleaved. The last block is filled up with the last step.
    offsets = np.arange(block * dilation, dtype=np.int64).reshape(block, 1, dilation)
    steps = graph.op("Add", [constant(offsets), reshaped(starts, -1, 1)])
    y = graph.op("Gather", [x, graph.op("Min", [steps, graph.op("Sub", [length, graph.integers(1)])])])
    y = graph.op("MatMul", [constant(forward), reshaped(y, block, -1)])
    weights = np.einsum("pt,oit->pio", for_kernel, kernel)
    y = graph.op("MatMul", [reshaped(y, products, -1, inputs), graph.stored(weights)])
    y = graph.op("MatMul", [constant(inverse), reshaped(y, products, -1)])
    y = graph.op("Transpose", [reshaped(y, results, -1, dilation * outputs)], perm=[1, 0, 2])
    return graph.op("Slice", [reshaped(y, -1, outputs), graph.integers(0), kept])


def _transforms(block: int, taps: int) -> tuple[NDArray[np.float32], ...]:
    """Matrices for which `inverse @ ((forward @ x) * (for_kernel @ w))` is the correlation of a block x with w."""
    rows = []
    for frequency in range(block // 2 + 1):
        angles = 2 * np.pi * frequency * np.arange(block) / block
        cos, sin = np.cos(angles), np.sin(angles)
        if frequency in (0, block // 2):
            rows.append((cos, cos, cos))
        else:
            rows += [(cos, cos, 2 * (cos - sin)), (sin, sin, 2 * (cos + sin)), (cos + sin, cos - sin, 2 * sin)]
    forward, for_kernel, inverse = np.array(rows, np.float32).transpose(1, 0, 2)
    return forward, for_kernel[:, :taps], inverse.T[: block - taps + 1] / np.float32(block)
