"""Cuts a published Piper graph into encoder, flow and vocoder, so that it can be run in windows.

Tensor names differ between exports, so the cuts are found by structure.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper
from onnx.utils import Extractor

from firstword.pipeline.errors import FirstwordError, describe


@dataclass(frozen=True)
class Reach:
    """How many frames on each side of a window can change its output."""

    flow: int
    vocoder: int


def cut(source: Path, folder: Path) -> Reach:
    """Write encoder.onnx, flow.onnx and vocoder.onnx into `folder`."""
    try:
        model = onnx.load(source)
    except Exception as error:  # protobuf's errors are not ours to import
        raise FirstwordError(f"{source} is not an ONNX model ({describe(error)}); download it again") from error
    graph = _Graph(model.graph)
    try:
        durations, latents, mask, features = graph.cuts()
    except (StopIteration, KeyError, ValueError) as error:
        raise FirstwordError(f"{source} is not shaped like a Piper voice; choose another --voice") from error
    inputs = [value.name for value in model.graph.input]
    if "sid" in inputs:
        raise FirstwordError(f"{source.name} has several speakers, which is not supported; choose a single-speaker one")

    del model.graph.value_info[:]
    for name in (durations, latents, mask, features):
        model.graph.value_info.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, None]))
    extractor = Extractor(model)
    parts = {
        "encoder": extractor.extract_model(inputs, [latents, durations]),
        "flow": extractor.extract_model([latents, mask], [features]),
        "vocoder": extractor.extract_model([features], [model.graph.output[0].name]),
    }
    for name, part in parts.items():
        onnx.save(part, folder / f"{name}.onnx")
    return Reach(_reach(parts["flow"].graph), _reach(parts["vocoder"].graph))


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
        upsampling = next(node for node in self.nodes if node.op_type == "ConvTranspose")
        masking = self._before(self._before(upsampling, "Conv"), "Mul")
        mask = next(name for name in masking.input if self.makers[name].op_type == "Cast")
        return durations, latents, mask, masking.output[0]

    def _after(self, node: onnx.NodeProto, kind: str) -> onnx.NodeProto:
        while node.op_type != kind:
            node = next(user for user in self.nodes if node.output[0] in user.input)
        return node

    def _before(self, node: onnx.NodeProto, kind: str) -> onnx.NodeProto:
        while node.op_type != kind:
            node = self.makers[node.input[0]]
        return node


def _reach(graph: onnx.GraphProto) -> int:
    """The receptive field on one side, in input frames, along the widest path."""
    seen: dict[str, tuple[float, int]] = {value.name: (0.0, 1) for value in graph.input}  # reach, samples a frame
    for node in graph.node:
        if not (known := [seen[name] for name in node.input if name in seen]):
            continue
        reach, rate = max(known)
        sizes = {attribute.name: attribute.ints[-1] for attribute in node.attribute if attribute.ints}
        if node.op_type in ("Conv", "ConvTranspose"):
            rate *= sizes.get("strides", 1)
            reach += sizes.get("pads", 0) / rate
        seen.update(dict.fromkeys(node.output, (reach, rate)))
    return math.ceil(seen[graph.output[0].name][0])
