"""Rebuilds Kokoro's decoder and generator from their weights, so that they can run on a window of frames.

Two things differ from the published graph. Each instance norm, which looks at the whole utterance, becomes a fixed
scale and shift, given as the inputs `NORM.scale` and `NORM.shift`. And no convolution pads: each uses up some of
the context around the window, so that no layer works on more than the layers after it need.
"""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from firstword.pipeline.inference.fourier import fourier_convolution
from firstword.pipeline.inference.graph import WEIGHTS_FILE, GraphBuilder, floats, model_of
from firstword.tts.kokoro.margins import DECODER_MARGIN, FEATURE_MARGIN, SOURCE_MARGIN
from firstword.tts.kokoro.published import Published

KERNELS = (3, 7, 11)  # of the three residual blocks that follow each upsampling
REACH = 12  # of a residual block, in half kernels: three layers dilated by 1, 3 and 5, and three plain ones
# By channels and kernel size. Longer blocks save multiplications, but have more weights to read for each window.
FOURIER_BLOCKS = {(256, 7): 16, (256, 11): 20, (128, 7): 24, (128, 11): 28}


class Signal(NamedTuple):
    """A tensor shaped (1, channels, 1, time), and how many of its steps lie on each side of the window."""

    name: str
    margin: int
    time_axis: int = 3
    """It is 0 for one shaped (time, channels)."""


def write_graphs(source: Path, folder: Path) -> dict[str, Any]:
    """Write four graphs that share one file of weights, and return how the harmonic source is mixed."""
    with (folder / WEIGHTS_FILE).open("wb") as weights:
        published = Published(source, GraphBuilder(weights), folder)
        weights.flush()
        for name, build in (("decoder", _decoder), ("generator", _generator)):
            layers = _Layers(published, GraphBuilder(weights))
            onnx.save(layers.finish(name, build(layers)), folder / f"{name}.onnx")
    onnx.save(published.encoder(), folder / "encoder.onnx")
    onnx.save(published.norms(), folder / "norms.onnx")
    return published.harmonics()


def _decoder(layers: "_Layers") -> Signal:
    """From frames of 25 ms to the generator's features, two to a frame."""
    text = layers.input("text", 512, DECODER_MARGIN)
    curves = [
        layers.conv(layers.input(name, 1, 2 * DECODER_MARGIN + 1), layer)
        for name, layer in (("pitch", "F0_conv"), ("energy", "N_conv"))
    ]
    skip = layers.conv(text, "asr_res/asr_res.0")
    x = _decoder_block(layers, layers.join("Concat", text, *curves, axis=1), "encode")
    for number in range(4):
        x = _decoder_block(layers, layers.join("Concat", x, skip, *curves, axis=1), f"decode.{number}", number == 3)
    return layers.crop(x, FEATURE_MARGIN)


def _decoder_block(layers: "_Layers", x: Signal, name: str, upsamples: bool = False) -> Signal:
    y = layers.apply("LeakyRelu", layers.norm(x, f"{name}/norm1"), alpha=0.2)
    shortcut = layers.conv(layers.crop(x, x.margin - (1 if upsamples else 2)), f"{name}/conv1x1")
    if upsamples:
        y, shortcut = layers.upsample(y, f"{name}/pool"), layers.repeat(shortcut)
    y = layers.apply("LeakyRelu", layers.norm(layers.conv(y, f"{name}/conv1"), f"{name}/norm2"), alpha=0.2)
    return layers.apply("Mul", layers.join("Add", layers.conv(y, f"{name}/conv2"), shortcut), np.float32(0.5**0.5))


def _generator(layers: "_Layers") -> Signal:
    """From those features and the spectrum of the harmonic source to sound."""
    x, source = layers.input("features", 512, FEATURE_MARGIN), layers.input("source", 22, SOURCE_MARGIN)
    # What each stage must leave for those after it, and how far the block on its source reaches.
    for stage, (margin, source_reach) in enumerate([(12, 3 * REACH), (5, 5 * REACH)]):
        wide = margin + REACH * (max(KERNELS) // 2)
        x = layers.upsample(layers.apply("LeakyRelu", x, alpha=0.1), f"generator/ups.{stage}", delay=stage)
        needed = wide + source_reach
        excitation = layers.crop(source, needed if stage else 6 * needed + 3)
        excitation = layers.conv(excitation, f"generator/noise_convs.{stage}")
        x = layers.join("Add", x, _residual_block(layers, excitation, f"generator/noise_res.{stage}"))
        blocks = [
            _residual_block(layers, layers.crop(x, margin + REACH * (size // 2)), f"generator/resblocks.{number}")
            for number, size in enumerate(KERNELS, stage * len(KERNELS))
        ]
        x = layers.apply("Mul", layers.join("Sum", *blocks), np.float32(1 / len(blocks)))
    x = layers.conv(layers.apply("LeakyRelu", x, alpha=0.01), "generator/conv_post")
    size = layers.apply("Exp", layers.channels(x, 0, 11))
    angle = layers.apply("Sin", layers.channels(x, 11, 22))
    parts = [layers.join("Mul", size, layers.apply(kind, angle)) for kind in ("Cos", "Sin")]
    [basis], _ = layers.published.layer("generator/istft/stft", "ConvTranspose")
    spectrum = layers.join("Concat", *parts, axis=1)
    sound = layers.apply("ConvTranspose", spectrum, basis, strides=[1, 5], pads=[0, 20, 0, 15])
    return layers.apply("Mul", Signal(sound.name, 0), np.float32(4))  # the windows overlap four times


def _residual_block(layers: "_Layers", x: Signal, name: str) -> Signal:
    """Nine tenths of the model's work is in these."""
    (kernel, _), _ = layers.published.layer(f"{name}/convs1.0")
    block = FOURIER_BLOCKS.get((kernel.dims[0], kernel.dims[2]))
    if block:
        x = layers.transposed(x)
    for number in range(3):
        y = x
        for half in (1, 2):
            alpha = layers.published.parameter(f"{name}.alpha{half}.{number}").reshape(-1 if block else (-1, 1, 1))
            y = layers.norm(y, f"{name}/adain{half}.{number}")
            sine = layers.apply("Sin", layers.apply("Mul", y, alpha))  # the snake activation
            y = layers.join("Add", y, layers.apply("Mul", layers.join("Mul", sine, sine), 1 / alpha))
            layer = f"{name}/convs{half}.{number}"
            y = layers.fourier_conv(y, layer, block) if block else layers.conv(y, layer)
        x = layers.join("Add", x, y)
    return layers.transposed(x) if block else x


class _Layers:
    """Adds layers to a graph, and keeps count of the context that each leaves."""

    def __init__(self, published: Published, graph: GraphBuilder) -> None:
        self.published, self._graph = published, graph
        self._inputs: list[Any] = []

    def input(self, name: str, channels: int, margin: int) -> Signal:
        self._inputs.append(floats(name, [1, channels, 1, f"{name}_steps"]))
        return Signal(name, margin)

    def finish(self, name: str, result: Signal) -> Any:
        nodes = [*self._graph.nodes, helper.make_node("Identity", [result.name], ["output"])]
        return model_of(helper.make_graph(nodes, name, self._inputs, [floats("output")], self._graph.constants))

    def apply(self, kind: str, x: Signal, *weights: Any, **attributes: Any) -> Signal:
        return x._replace(name=self._graph.op(kind, [x.name, *map(self._constant, weights)], **attributes))

    def join(self, kind: str, *signals: Signal, **attributes: Any) -> Signal:
        margin = min(signal.margin for signal in signals)
        name = self._graph.op(kind, [self.crop(each, margin).name for each in signals], **attributes)
        return Signal(name, margin, signals[0].time_axis)

    def crop(self, x: Signal, margin: int) -> Signal:
        if (spare := x.margin - margin) < 0:
            raise ValueError("a layer reaches further than was expected")
        return Signal(self._slice(x, spare, -spare, x.time_axis), margin, x.time_axis) if spare else x

    def channels(self, x: Signal, start: int, end: int) -> Signal:
        return Signal(self._slice(x, start, end, axis=1), x.margin)

    def norm(self, x: Signal, name: str) -> Signal:
        count = len(self.published.parameter(f"{name}.fc.bias")) // 2
        self._inputs += [floats(f"{name}.{part}", [count]) for part in ("scale", "shift")]
        if not x.time_axis:
            scaled = self._graph.op("Mul", [x.name, f"{name}.scale"])
            return x._replace(name=self._graph.op("Add", [scaled, f"{name}.shift"]))
        neutral = [self._constant(np.full(count, value, np.float32)) for value in (0, 1)]
        inputs = [x.name, f"{name}.scale", f"{name}.shift", *neutral]
        return Signal(self._graph.op("BatchNormalization", inputs, epsilon=0.0), x.margin)  # it takes one pass

    def conv(self, x: Signal, name: str) -> Signal:
        weights, sizes = self.published.layer(name)
        [stride], [dilation] = sizes["strides"], sizes["dilations"]
        y = self.apply("Conv", x, *weights, strides=[1, stride], dilations=[1, dilation])
        return Signal(y.name, (x.margin - sizes["pads"][0]) // stride)

    def fourier_conv(self, x: Signal, name: str, block: int) -> Signal:
        (kernel, bias), sizes = self.published.layer(name)
        y = fourier_convolution(self._graph, x.name, self.published.values(kernel), sizes["dilations"][0], block)
        return self.apply("Add", Signal(y, x.margin - sizes["pads"][0], 0), bias)

    def transposed(self, x: Signal) -> Signal:
        """From either shape to the other."""
        if x.time_axis:
            rows = self._graph.op("Squeeze", [x.name, self._graph.integers(0, 2)])
            return Signal(self._graph.op("Transpose", [rows]), x.margin, 0)
        rows = self._graph.op("Transpose", [x.name])
        return Signal(self._graph.op("Unsqueeze", [rows, self._graph.integers(0, 2)]), x.margin)

    def upsample(self, x: Signal, name: str, delay: int = 0) -> Signal:
        """Keeps only the steps that got all their input. The published graph pads `delay` steps before it."""
        weights, sizes = self.published.layer(name, "ConvTranspose")
        [stride], [size], pad = sizes["strides"], sizes["kernel_shape"], sizes["pads"][0]
        before, after = pad - delay, size - stride - pad + delay  # the steps that it gives beyond its input
        lost = max(size - stride - before, size - stride - after)
        pads = [0, before + lost, 0, after + lost]
        y = self.apply("ConvTranspose", x, *weights, strides=[1, stride], pads=pads, group=sizes["group"])
        return Signal(y.name, x.margin * stride - lost)

    def repeat(self, x: Signal) -> Signal:
        scales = self._graph.op("Constant", [], value_floats=[1.0, 1.0, 1.0, 2.0])
        modes: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return Signal(self._graph.op("Resize", [x.name, "", scales], **modes), 2 * x.margin)

    def _constant(self, weight: Any) -> str:
        """Published kernels get a height of 1, since the runtime's fastest convolutions have two dimensions."""
        tensor = (
            copy.copy(weight) if isinstance(weight, onnx.TensorProto) else numpy_helper.from_array(np.array(weight))
        )
        if isinstance(weight, onnx.TensorProto) and len(weight.dims) == 3:
            tensor.dims.insert(2, 1)
        tensor.name = f"constant.{len(self._graph.constants)}"
        self._graph.constants.append(tensor)
        return tensor.name

    def _slice(self, x: Signal, start: int, end: int, axis: int) -> str:
        return self._graph.op("Slice", [x.name, *map(self._graph.integers, (start, end, axis))])
