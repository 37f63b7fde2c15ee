"""Cuts a published Piper graph into encoder, flow and vocoder, so that it can be run in windows.

Tensor names differ between exports, so the cuts are found by structure.
"""

from pathlib import Path
from typing import Any

import onnx
from onnx import helper
from onnx.utils import Extractor

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference.windows import add_crops, reach, upsampling

INPUTS = ["input", "input_lengths", "scales"]


def cut(source: Path, folder: Path) -> dict[str, Any]:
    """Write encoder.onnx, flow.onnx and vocoder.onnx into `folder`, and return what their windows need.

    A graph in which the cuts cannot be found is written as whole.onnx.
    """
    try:
        if source.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:  # it would be read whole before it was refused
            raise ValueError("it is larger than the format allows")
        model = onnx.load(source, format="protobuf")
    except Exception as error:  # protobuf's errors are not ours to import
        raise FirstwordError(f"{source} is not an ONNX model ({describe(error)}); download it again") from error
    inputs = [value.name for value in model.graph.input]
    if inputs not in (INPUTS, [*INPUTS, "sid"]):
        raise FirstwordError(f"{source} is not shaped like a Piper voice; choose another --voice")
    try:
        parts = _parts(model, speaker=inputs[len(INPUTS) :])
    except (StopIteration, LookupError, ValueError):
        onnx.save(onnx.load(source, format="protobuf"), folder / "whole.onnx")
        return {"whole": True}
    vocoder = parts["vocoder"].graph
    needs = {
        "context": reach(parts["flow"].graph) + reach(vocoder),
        "hop": upsampling(vocoder),
        "crops": add_crops(vocoder),
    }
    for name, part in parts.items():
        onnx.save(part, folder / f"{name}.onnx")
    return needs


def _parts(model: onnx.ModelProto, speaker: list[str]) -> dict[str, onnx.ModelProto]:
    durations, latents, mask, features = _Graph(model.graph).cuts()
    del model.graph.value_info[:]
    for name in (durations, latents, mask, features):
        model.graph.value_info.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, None]))
    extractor = Extractor(model)
    parts = {
        "encoder": extractor.extract_model([*INPUTS, *speaker], [latents, durations]),
        "flow": extractor.extract_model([latents, mask, *speaker], [features]),
        "vocoder": extractor.extract_model([features, *speaker], [model.graph.output[0].name]),
    }
    for part in parts.values():  # a cut in the wrong place leaves a tensor that nothing makes
        graph = part.graph
        known = {"", *(value.name for value in (*graph.input, *graph.initializer))}
        if {name for node in graph.node for name in node.input} - known - set(_Graph(graph).makers):
            raise ValueError("the parts are not separate")
    return parts


class _Graph:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)
        self.makers = {name: node for node in self.nodes for name in node.output}

    def cuts(self) -> tuple[str, str, str, str]:
        """The frames per phoneme, the latent frames, their mask, and what the vocoder takes."""
        durations = next(node for node in self.nodes if node.op_type == "Ceil").output[0]
        # The second noise source is the prior's: latents = mean + noise * spread.
        noise = [node for node in self.nodes if node.op_type == "RandomNormalLike"][-1:]
        latents = self._after(next(iter(noise)), "Add").output[0]
        widening = next(node for node in self.nodes if node.op_type == "ConvTranspose")
        masking = self._before(self._before(widening, "Conv"), "Mul")
        mask = masking.input[1]
        return durations, latents, mask, masking.output[0]

    def _after(self, node: onnx.NodeProto, kind: str) -> onnx.NodeProto:
        while node.op_type != kind:
            node = next(user for user in self.nodes if node.output[0] in user.input)
        return node

    def _before(self, node: onnx.NodeProto, kind: str) -> onnx.NodeProto:
        while node.op_type != kind:
            node = self.makers[node.input[0]]
        return node
