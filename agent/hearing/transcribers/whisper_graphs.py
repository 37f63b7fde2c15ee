"""Builds Whisper's two ONNX graphs straight from its weights, in 8 bits.

The encoder runs one `stage` a call, so that it can be cancelled between them. The first stages are its own layers,
and each of the rest makes the keys and values of one decoder layer's cross-attention.
It encodes the frames from `first` on. Those before it are attended to as an earlier run left them.
Inputs: `stage`, `first`, `x`, the keys and values `earlier.*` and `padding.*`, and `bias` over all keys. The mels that
are the first stage's `x` begin one frame before `first`, if there is one.
Outputs: the next `x`, and the stage's keys and values: the earlier ones, the new ones, and the padding's.

The decoder has the usual inputs and outputs, and also takes `bias` and those keys and values as `heard.N`.
It gives logits after every token, so that one pass can check a draft.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, save_model

from firstword.pipeline.inference.checkpoint import Checkpoint
from firstword.pipeline.inference.graph import CONTRIB, WEIGHTS_FILE, GraphBuilder, floats, model_of

HEAD_SIZE = 64  # in every size of Whisper
LARGEST_CODE = 64  # with more, pairs of products overflow on processors without VNNI


def write_graphs(checkpoint: Checkpoint, config: dict[str, Any], encoder: Path, decoder: Path) -> None:
    with encoder.with_name(WEIGHTS_FILE).open("wb") as weights:
        save_model(_EncoderBuilder(checkpoint, config, GraphBuilder(weights)).model(), encoder)
        save_model(_DecoderBuilder(checkpoint, config, GraphBuilder(weights)).model(), decoder)


def _rowwise_product(graph: GraphBuilder, x: str, matrix: NDArray[np.float32]) -> str:
    """One scale to a row of weights. On many frames at once, this is about three times as fast as blocks."""
    scales = np.maximum(np.abs(matrix).max(axis=1) / np.float32(LARGEST_CODE), np.float32(1e-12))
    weights = [graph.stored(np.rint(matrix.T / scales).astype(np.int8)), graph.stored(scales)]
    # The runtime gives all of `x` one scale, so level the frames first: a few are far larger than the rest.
    peaks = graph.op("ReduceMax", [graph.op("Abs", [x]), graph.integers(-1)])
    product = graph.op("DynamicQuantizeMatMul", [graph.op("Div", [x, peaks]), *weights], domain=CONTRIB)
    return graph.op("Mul", [product, peaks])


class _Layers:
    """What the two graphs share. `product` multiplies a value by the transpose of a matrix of weights."""

    def __init__(
        self, checkpoint: Checkpoint, heads: int, graph: GraphBuilder, product: Callable[[str, NDArray[Any]], str]
    ) -> None:
        self._checkpoint = checkpoint
        self._heads = heads
        self._graph = graph
        self._product = product

    def attend(self, x: str, keys: str, values: str, bias: str, name: str) -> str:
        inputs = [self.linear(x, f"{name}.q_proj"), keys, values, "", "", bias]
        attended = self._graph.op("MultiHeadAttention", inputs, domain=CONTRIB, num_heads=self._heads)
        return self.linear(attended, f"{name}.out_proj")

    def mlp(self, x: str, name: str) -> str:
        x = self.linear(self.layer_norm(x, f"{name}.final_layer_norm"), f"{name}.fc1")
        return self.linear(self._graph.op("Gelu", [x], domain=CONTRIB), f"{name}.fc2")

    def linear(self, x: str, *names: str) -> str:
        """The named layers applied to `x`, with their outputs side by side."""
        matrices = [self._checkpoint[f"{name}.weight"].astype(np.float32) for name in names]
        x = self._product(x, np.concatenate(matrices))
        biases = [
            self._checkpoint[f"{name}.bias"] if f"{name}.bias" in self._checkpoint else np.zeros(len(matrix))
            for name, matrix in zip(names, matrices, strict=True)
        ]
        bias = np.concatenate(biases).astype(np.float32)
        return self._graph.op("Add", [x, self._graph.stored(bias)]) if bias.any() else x

    def layer_norm(self, x: str, name: str) -> str:
        return self._graph.op("LayerNormalization", [x, self.weight(f"{name}.weight"), self.weight(f"{name}.bias")])

    def weight(self, name: str) -> str:
        return self._graph.stored(self._checkpoint[name].astype(np.float32))


class _EncoderBuilder:
    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any], graph: GraphBuilder) -> None:
        self._config = config
        self._heads: int = config["d_model"] // HEAD_SIZE
        self._graph = graph
        self._layers = _Layers(checkpoint, self._heads, graph, partial(_rowwise_product, graph))

    def model(self) -> Any:
        stages = range(self._config["encoder_layers"] + self._config["decoder_layers"])
        inputs = [
            helper.make_tensor_value_info("stage", TensorProto.INT64, []),
            helper.make_tensor_value_info("first", TensorProto.INT64, [1]),
            floats("x", [1, None, None]),
            *(
                floats(name, [1, self._heads, None, HEAD_SIZE])
                for name in ("earlier.keys", "earlier.values", "padding.keys", "padding.values")
            ),
            floats("bias", [1, 1, None, None]),
        ]
        graph = self._switch(stages)
        graph.input.extend(inputs)
        graph.initializer.extend(self._graph.constants)
        return model_of(graph)

    def _switch(self, stages: range) -> Any:
        """A graph that runs whichever of `stages` is asked for. One session shares its scratch memory among them."""
        if len(stages) == 1:
            first = len(self._graph.nodes)
            outputs = self._stage(stages[0])
        else:
            half = len(stages) // 2
            lower, upper = self._switch(stages[:half]), self._switch(stages[half:])
            first = len(self._graph.nodes)
            others = (f"keys.{first}", f"values.{first}")
            is_lower = self._graph.op("Less", ["stage", self._graph.integers(stages[half])])
            outputs = [self._graph.op("If", [is_lower], also=others, then_branch=lower, else_branch=upper), *others]
        return helper.make_graph(self._graph.nodes[first:], "encoder", [], [floats(name) for name in outputs])

    def _stage(self, stage: int) -> list[str]:
        last = self._config["encoder_layers"] - 1
        if stage > last:
            keys, values = self._keys_and_values("x", f"model.decoder.layers.{stage - last - 1}.encoder_attn")
            return [self._graph.op("Identity", ["x"]), keys, values]
        name = f"model.encoder.layers.{stage}"
        x = self._stem("x") if stage == 0 else "x"
        normal = self._layers.layer_norm(x, f"{name}.self_attn_layer_norm")
        keys, values = self._keys_and_values(normal, f"{name}.self_attn")
        x = self._graph.op("Add", [x, self._layers.attend(normal, keys, values, "bias", f"{name}.self_attn")])
        x = self._graph.op("Add", [x, self._layers.mlp(x, name)])
        return [self._layers.layer_norm(x, "model.encoder.layer_norm") if stage == last else x, keys, values]

    def _stem(self, mels: str) -> str:
        x = mels
        for name, stride in (("model.encoder.conv1", 1), ("model.encoder.conv2", 2)):
            x = self._graph.op(
                "Conv",
                [x, self._layers.weight(f"{name}.weight"), self._layers.weight(f"{name}.bias")],
                pads=[1, 1],
                strides=[stride],
            )
            x = self._graph.op("Gelu", [x], domain=CONTRIB)
        x = self._graph.op("Transpose", [x], perm=[0, 2, 1])
        positions = self._layers.weight("model.encoder.embed_positions.weight")
        lead_in = self._graph.op("Min", ["first", self._graph.integers(1)])
        x = self._graph.op("Slice", [x, lead_in, self._graph.integers(2**31), self._graph.integers(1)])
        end = self._graph.op("Add", ["first", self._graph.op("Shape", [x], start=1, end=2)])
        return self._graph.op("Add", [x, self._graph.op("Slice", [positions, "first", end])])

    def _keys_and_values(self, x: str, name: str) -> list[str]:
        results = []
        for part, kind in (("k_proj", "keys"), ("v_proj", "values")):
            split = self._graph.op(
                "Reshape",
                [self._layers.linear(x, f"{name}.{part}"), self._graph.integers(1, -1, self._heads, HEAD_SIZE)],
            )
            new = self._graph.op("Transpose", [split], perm=[0, 2, 1, 3])
            bounds = [self._graph.integers(0), "first", self._graph.integers(2)]
            earlier = self._graph.op("Slice", [f"earlier.{kind}", *bounds])
            results.append(self._graph.op("Concat", [earlier, new, f"padding.{kind}"], axis=2))
        return results


class _DecoderBuilder:
    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any], graph: GraphBuilder) -> None:
        self._checkpoint = checkpoint
        self._config = config
        self._heads: int = config["d_model"] // HEAD_SIZE
        self._graph = graph
        # On one token at a time, a scale to each block of weights is as fast as one to each row, and more exact.
        self._layers = _Layers(checkpoint, self._heads, graph, graph.blockwise_product)

    def model(self) -> Any:
        layers = self._config["decoder_layers"]
        count = self._graph.op("Shape", ["tokens"], start=1)
        end = self._graph.op("Cast", ["length"], to=TensorProto.INT64)
        positions = self._layers.weight("model.decoder.embed_positions.weight")
        x = self._graph.embeddings(self._checkpoint["model.decoder.embed_tokens.weight"])
        x = self._graph.op("Add", [x, self._graph.op("Slice", [positions, self._graph.op("Sub", [end, count]), end])])
        bias = self._graph.op("Expand", ["bias", self._graph.op("Concat", [count, self._graph.integers(1)], axis=0)])
        for layer in range(layers):
            x = self._layer(x, layer, bias)
        x = self._layers.layer_norm(x, "model.decoder.layer_norm")
        logits = self._layers.linear(x, "model.decoder.embed_tokens")

        cache_shape = [1, self._heads, self._config["max_target_positions"], HEAD_SIZE]
        audio = [floats(f"heard.{n}", [1, self._heads, "frames", HEAD_SIZE]) for n in range(2 * layers)]
        return self._graph.decoder_model(logits, layers, cache_shape, floats("bias", [1, 1, 1, "frames"]), *audio)

    def _layer(self, x: str, layer: int, bias: str) -> str:
        name = f"model.decoder.layers.{layer}"
        keys, values = 2 * layer, 2 * layer + 1
        normal = self._layers.layer_norm(x, f"{name}.self_attn_layer_norm")
        packed = self._layers.linear(normal, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        attended = self._graph.cached_attention(packed, layer, self._heads, self._heads)
        x = self._graph.op("Add", [x, self._layers.linear(attended, f"{name}.self_attn.out_proj")])
        normal = self._layers.layer_norm(x, f"{name}.encoder_attn_layer_norm")
        x = self._graph.op(
            "Add", [x, self._layers.attend(normal, f"heard.{keys}", f"heard.{values}", bias, f"{name}.encoder_attn")]
        )
        return self._graph.op("Add", [x, self._layers.mlp(x, name)])
