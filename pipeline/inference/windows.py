"""What it takes to run a convolutional graph on a window of its input and get what the whole would give."""

import math

import onnx
from onnx import TensorProto, helper


def reach(graph: onnx.GraphProto) -> int:
    """The receptive field on one side, in input frames, along the widest path."""
    return math.ceil(_fields(graph)[graph.output[0].name][0])


def add_crops(graph: onnx.GraphProto) -> list[tuple[int, int]]:
    """Let a vocoder drop, at its input and before each upsampling, the context that later layers do not need.

    Most of its work comes last, where hardly any is needed. Crop N takes the new inputs `startN` and `endN`.
    The result gives, for each, the samples in a frame there and how many must be kept on each side of the window.
    """
    fields = _fields(graph)
    whole = fields[graph.output[0].name][0]
    names = [graph.input[0].name, *(node.input[0] for node in graph.node if node.op_type == "ConvTranspose")]
    graph.initializer.append(helper.make_tensor("time_axis", TensorProto.INT64, [1], [2]))
    for number, name in enumerate(names):
        edges = [f"start{number}", f"end{number}"]
        graph.input.extend(helper.make_tensor_value_info(edge, TensorProto.INT64, [1]) for edge in edges)
        users = [index for index, node in enumerate(graph.node) if name in node.input]
        for index in users:
            inputs = graph.node[index].input
            inputs[:] = [f"cropped{number}" if each == name else each for each in inputs]
        graph.node.insert(users[0], helper.make_node("Slice", [name, *edges, "time_axis"], [f"cropped{number}"]))
    del graph.value_info[:]
    return [(rate, math.ceil((whole - seen) * rate) + 1) for seen, rate in (fields[name] for name in names)]


def upsampling(graph: onnx.GraphProto) -> int:
    """How many samples it gives for each input frame."""
    return _fields(graph)[graph.output[0].name][1]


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
