"""Copies of a float32 graph in a lower precision. Their inputs and outputs stay float32."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from firstword.pipeline.inference.planar import planar, with_nodes

DEFAULTS: dict[str, Any] = {"group": 1, "strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4, "auto_pad": b"NOTSET"}
FEWEST_CHANNELS = 96  # narrower layers are those nearest the sound, where rounding is heard and little time is saved


def lower(source: Path, target: Path, precision: str) -> None:
    model = onnx.load(source)
    onnx.save(_fp16(model) if precision == "fp16" else _int8(planar(model)), target)


def _fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    with warnings.catch_warnings(action="ignore"):  # of each weight that is too small to keep
        halved: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    return halved


def _int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Wide convolutions become 8-bit matrix products. The runtime's own 8-bit convolution is slower than float32."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        sizes = DEFAULTS | {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        shape = weights[node.input[1]].dims if node.op_type == "Conv" and node.input[1] in weights else []
        is_plain = all(sizes[name] == DEFAULTS[name] for name in ("group", "strides", "auto_pad"))
        is_row = len(shape) == 4 and shape[2] == 1 and not any(sizes["pads"][::2])
        if is_row and min(shape[:2]) >= FEWEST_CHANNELS and is_plain:
            nodes += _as_product(node, sizes, numpy_helper.to_array(weights[node.input[1]])[:, :, 0], graph)
        else:
            nodes.append(node)
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return with_nodes(model, nodes)


def _as_product(
    conv: onnx.NodeProto, sizes: dict[str, Any], weight: Any, graph: onnx.GraphProto
) -> Iterator[onnx.NodeProto]:
    name, taps, step = conv.output[0], weight.shape[2], sizes["dilations"][1]

    def constant(part: str, value: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), f"{name}.{part}"))
        return f"{name}.{part}"

    rows = f"{name}.rows"
    yield helper.make_node("Transpose", conv.input[:1], [rows], perm=[0, 2, 3, 1])
    if taps > 1:  # each row is laid beside its neighbours
        before, after = sizes["pads"][1::2]
        yield helper.make_node("Pad", [rows, constant("pads", [0, 0, before, 0, 0, 0, after, 0])], [f"{name}.padded"])
        for tap in range(taps):
            start, end = tap * step, (tap + 1 - taps) * step or 2**31
            edges = [constant(f"start{tap}", [start]), constant(f"end{tap}", [end]), constant(f"axis{tap}", [2])]
            yield helper.make_node("Slice", [f"{name}.padded", *edges], [f"{name}.tap{tap}"])
        rows = f"{name}.taps"
        yield helper.make_node("Concat", [f"{name}.tap{tap}" for tap in range(taps)], [rows], axis=3)
    matrix = weight.transpose(2, 1, 0).reshape(-1, len(weight))
    scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / np.float32(127)
    # Unsigned, since pairs of products with signed weights overflow on processors without VNNI.
    codes, zeros = (np.rint(matrix / scales) + 128).astype(np.uint8), np.full(len(scales), 128, np.uint8)
    inputs = [rows, constant("codes", codes), constant("scales", scales), constant("zeros", zeros), *conv.input[2:]]
    yield helper.make_node("DynamicQuantizeMatMul", inputs, [f"{name}.product"], domain="com.microsoft")
    yield helper.make_node("Transpose", [f"{name}.product"], [name], perm=[0, 3, 1, 2])
