"""Kokoro's graph as it was published: its layers by name, and the parts that are used as they are."""

import copy
import re
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.utils import Extractor

from firstword.pipeline.inference.graph import GraphBuilder, floats

DECODER = "/decoder/decoder/"
# The names that the parts give to the tensors at which the graph is cut.
CUTS = {
    "/encoder/Clip_output_0": "durations",
    "/encoder/MatMul_1_output_0": "text",
    f"{DECODER}Unsqueeze_output_0": "pitch",
    f"{DECODER}Unsqueeze_1_output_0": "energy",
    f"{DECODER}generator/Concat_3_output_0": "source",
}
NORM_END = re.compile(rf"{DECODER}(.*/(?:norm|adain)[\d.]+)/Add_\d")
LARGE = 20_000  # bytes


class Published:
    """Layers are named as in the model's source, such as `generator/ups.0`. One that is missing is a `KeyError`.

    Large weights are moved to the file of `store` in `folder`, which all the graphs that are made from this one share.
    """

    def __init__(self, path: Path, store: GraphBuilder, folder: Path) -> None:
        self._folder = folder
        self._model = onnx.load(path)
        graph = self._model.graph
        for tensor in graph.initializer:
            if tensor.ByteSize() > LARGE:
                store.stored(numpy_helper.to_array(tensor))
                store.constants[-1].name = tensor.name
                tensor.CopyFrom(store.constants[-1])
        for node in graph.node:
            node.input[:] = [CUTS.get(name, name) for name in node.input]
            node.output[:] = [CUTS.get(name, name) for name in node.output]
        del graph.value_info[:]
        graph.value_info.extend(map(floats, CUTS.values()))
        self._model = onnx.load_from_string(self._model.SerializeToString())  # only a copy lets go of the weights
        graph = self._model.graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._nodes = {node.name: node for node in graph.node}

    def layer(self, name: str, kind: str = "Conv") -> tuple[list[onnx.TensorProto], dict[str, Any]]:
        """A node's weights, and its attributes."""
        node = self._nodes[f"{DECODER}{name}/{kind}"]
        weights = [self._weights[each] for each in node.input if each in self._weights]
        return weights, {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}

    def values(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        return numpy_helper.to_array(copy.copy(tensor), str(self._folder))  # reading it changes it

    def parameter(self, name: str) -> NDArray[Any]:
        return self.values(self._weights[f"decoder.decoder.{name.replace('/', '.')}"])

    def harmonics(self) -> dict[str, Any]:
        """How the source mixes its harmonics."""
        [weights], [bias] = (self.layer("generator/m_source/l_linear", kind)[0] for kind in ("MatMul", "Add"))
        return {"weights": numpy_helper.to_array(weights).ravel().tolist(), "bias": numpy_helper.to_array(bias).item()}

    def encoder(self) -> onnx.ModelProto:
        """From phonemes to their durations, and to frames of text features, pitch and energy."""
        outputs = ["durations", "text", "pitch", "energy"]
        return Extractor(self._model).extract_model(["input_ids", "style", "speed"], outputs)

    def norms(self) -> onnx.ModelProto:
        """From a whole utterance's frames to the scale and the shift that each instance norm comes to on it."""
        graph, outputs = self._model.graph, []
        makers = {name: node for node in graph.node for name in node.output}
        for name, node in self._nodes.items():
            if (found := NORM_END.fullmatch(name)) and makers[node.input[0]].op_type == "Mul":
                # It gives gain * ((x - mean) / spread) + bias.
                norm = found[1]
                scaled, bias = node.input
                gain, normalised = makers[scaled].input
                centred, spread = makers[normalised].input
                _, mean = makers[centred].input
                outputs += [f"{norm}.scale", f"{norm}.shift"]
                graph.node.append(helper.make_node("Div", [gain, spread], [f"{norm}.scale"]))
                graph.node.append(helper.make_node("Mul", [f"{norm}.scale", mean], [f"{norm}.offset"]))
                graph.node.append(helper.make_node("Sub", [bias, f"{norm}.offset"], [f"{norm}.shift"]))
        graph.value_info.extend(map(floats, outputs))
        return Extractor(self._model).extract_model(["text", "pitch", "energy", "source", "style"], outputs)
