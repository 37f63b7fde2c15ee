"""Rewrites Smart Turn's published graph so that it is quicker, and gives the same answer on every processor.

Its 8-bit products overflow on processors without VNNI, which moves the logit by 2 or more, so the rewritten graph
computes in float32. It also takes any choice of the 400 frames, so that most of the padding can be left out.
Inputs: `input_features`, the `positions` of its frames, and the logarithm of each frame's weight as `bias`.
Output: the logit.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from firstword.pipeline.inference.graph import floats
from firstword.pipeline.inference.planar import with_nodes

FRAMES = 400
PASSED_THROUGH = ("QuantizeLinear", "DequantizeLinear", "Sigmoid")


def rewrite(published: Path, target: Path) -> None:
    model = onnx.load(published, format="protobuf")
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    tables = [name for name in weights if name.endswith("embed_positions.weight")]
    if [value.name for value in graph.input] != ["input_features"] or len(tables) != 1:
        raise ValueError("it is another kind of model")

    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.INT64 and numpy_helper.to_array(tensor).tolist() == [FRAMES]:
            tensor.CopyFrom(numpy_helper.from_array(np.array([-1], np.int64), tensor.name))  # a part of a shape
    nodes = [
        helper.make_node("Gather", [tables[0], "positions"], ["positions.embedded"]),
        helper.make_node("Constant", [], ["bias.axes"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["bias", "bias.axes"], ["bias.column"]),
    ]
    for node in graph.node:
        inputs = ["positions.embedded" if name == tables[0] else name for name in node.input]
        if node.op_type in PASSED_THROUGH and inputs[0] not in weights:
            nodes.append(helper.make_node("Identity", inputs[:1], node.output))
            continue
        if node.op_type == "Softmax":  # attention has the frames on its last axis, and the final pooling on axis 1
            pools = any(attribute.name == "axis" and attribute.i == 1 for attribute in node.attribute)
            biased = f"{node.output[0]}.biased"
            nodes.append(helper.make_node("Add", [inputs[0], "bias.column" if pools else "bias"], [biased]))
            inputs = [biased]
        node.input[:] = inputs
        nodes.append(node)

    del graph.input[:], graph.value_info[:]
    positions = helper.make_tensor_value_info("positions", TensorProto.INT64, ["frames"])
    graph.input.extend([floats("input_features", [1, 80, "columns"]), positions, floats("bias", ["frames"])])
    onnx.save(with_nodes(model, nodes), target)
