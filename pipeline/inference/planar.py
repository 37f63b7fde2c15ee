"""Rewrites one-dimensional convolutions as two-dimensional ones of height 1.

Only for those does the runtime pack the weights ahead and use its blocked kernels. The results are the same.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

FEWEST_CHANNELS = 16  # one block


def planar(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "Conv" else None
        if weight and len(weight.dims) == 3 and weight.dims[1] >= FEWEST_CHANNELS:
            nodes += _raised(node, weight, graph)
        else:
            nodes.append(node)
    return with_nodes(model, nodes)


def with_nodes(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    """A copy that has these nodes, and only the weights that they use."""
    graph, used = model.graph, _inputs(nodes)
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _inputs(nodes: list[onnx.NodeProto]) -> set[str]:
    """Branches and loops may use the outer graph's weights too."""
    inner = [_inputs(list(each.g.node)) for node in nodes for each in node.attribute if each.HasField("g")]
    return {name for node in nodes for name in node.input}.union(*inner)


def _raised(conv: onnx.NodeProto, weight: onnx.TensorProto, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    name = conv.output[0]
    graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(weight)[:, :, None], f"{name}.kernel"))
    for part, shape in (("tall", [0, 0, 1, -1]), ("flat", [0, 0, -1])):
        graph.initializer.append(numpy_helper.from_array(np.array(shape, np.int64), f"{name}.{part}"))
    sizes = {attribute.name: helper.get_attribute_value(attribute) for attribute in conv.attribute}
    sizes |= {key: [1, *sizes[key]] for key in ("kernel_shape", "strides", "dilations") if key in sizes}
    if "pads" in sizes:
        sizes["pads"] = [0, sizes["pads"][0], 0, sizes["pads"][1]]
    return [
        helper.make_node("Reshape", [conv.input[0], f"{name}.tall"], [f"{name}.plane"]),
        helper.make_node("Conv", [f"{name}.plane", f"{name}.kernel", *conv.input[2:]], [f"{name}.result"], **sizes),
        helper.make_node("Reshape", [f"{name}.result", f"{name}.flat"], [name]),
    ]
