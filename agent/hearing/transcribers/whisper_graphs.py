"""Builds Whisper's two ONNX graphs straight from its weights, in 8 bits.

The encoder runs one `stage` a call, so that it can be cancelled between them. The first stages are its own layers,
and each of the rest makes the keys and values of one decoder layer's cross-attention.
Inputs: `stage`, `x`, `padding.keys`, `padding.values`, and `bias` over the window and then the padding.
Outputs: the next `x`, and the stage's keys and values with the padding's after them.

The decoder has the embedded LLM's inputs and outputs, and also takes `bias` and those keys and values as `heard.N`.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, save_model

from firstword.agent.llm.checkpoint import Checkpoint
from firstword.agent.llm.llama import BLOCK, CONTRIB, WEIGHTS_FILE, GraphBuilder, quantize
from firstword.pipeline.errors import FirstwordError

HEAD_SIZE = 64  # in every size of Whisper
LARGEST_CODE = 64  # with more, pairs of products overflow on processors without VNNI


class WhisperCheckpoint(Checkpoint):
    def unusable(self, why: str) -> FirstwordError:
        return FirstwordError(
            f"cannot run {self._source}: {why}; name a Whisper model in safetensors, such as openai/whisper-base"
        )


def write_graphs(checkpoint: Checkpoint, config: dict[str, Any], encoder: Path, decoder: Path) -> None:
    with encoder.with_name(WEIGHTS_FILE).open("wb") as weights:
        save_model(_EncoderBuilder(checkpoint, config, weights).model(), encoder)
        save_model(_DecoderBuilder(checkpoint, config, weights).model(), decoder)


class _Layers(GraphBuilder, ABC):
    """What the two graphs share. From the LLM's builder it takes only `_op` and `_stored`."""

    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any], weights: BinaryIO) -> None:
        self._checkpoint = checkpoint
        self._weights = weights
        self._nodes = []
        self._constants = []
        self._config = config
        self._heads: int = config["d_model"] // HEAD_SIZE

    def _attend(self, x: str, keys: str, values: str, bias: str, name: str) -> str:
        inputs = [self._linear(x, f"{name}.q_proj"), keys, values, "", "", bias]
        attended = self._op("MultiHeadAttention", inputs, domain=CONTRIB, num_heads=self._heads)
        return self._linear(attended, f"{name}.out_proj")

    def _mlp(self, x: str, name: str) -> str:
        x = self._linear(self._layer_norm(x, f"{name}.final_layer_norm"), f"{name}.fc1")
        return self._linear(self._op("Gelu", [x], domain=CONTRIB), f"{name}.fc2")

    def _linear(self, x: str, *names: str) -> str:
        """The named layers applied to `x`, with their outputs side by side."""
        matrices = [self._checkpoint[f"{name}.weight"].astype(np.float32) for name in names]
        x = self._product(x, np.concatenate(matrices))
        biases = [
            self._checkpoint[f"{name}.bias"] if f"{name}.bias" in self._checkpoint else np.zeros(len(matrix))
            for name, matrix in zip(names, matrices, strict=True)
        ]
        bias = np.concatenate(biases).astype(np.float32)
        return self._op("Add", [x, self._stored(bias)]) if bias.any() else x

    @abstractmethod
    def _product(self, x: str, matrix: NDArray[np.float32]) -> str: ...

    def _layer_norm(self, x: str, name: str) -> str:
        return self._op("LayerNormalization", [x, self._float(f"{name}.weight"), self._float(f"{name}.bias")])

    def _float(self, name: str) -> str:
        return self._stored(self._checkpoint[name].astype(np.float32))

    def _integers(self, *values: int) -> str:
        return self._op("Constant", [], value=numpy_helper.from_array(np.array(values, np.int64)))


class _EncoderBuilder(_Layers):
    def model(self) -> Any:
        stages = range(self._config["encoder_layers"] + self._config["decoder_layers"])
        inputs = [
            helper.make_tensor_value_info("stage", TensorProto.INT64, []),
            _floats("x", [1, None, None]),
            *(_floats(f"padding.{part}", [1, self._heads, None, HEAD_SIZE]) for part in ("keys", "values")),
            _floats("bias", [1, 1, None, None]),
        ]
        graph = self._switch(stages)
        graph.input.extend(inputs)
        graph.initializer.extend(self._constants)
        return _model(graph)

    def _switch(self, stages: range) -> Any:
        """A graph that runs whichever of `stages` is asked for. One session shares its scratch memory among them."""
        if len(stages) == 1:
            first = len(self._nodes)
            outputs = self._stage(stages[0])
        else:
            half = len(stages) // 2
            lower, upper = self._switch(stages[:half]), self._switch(stages[half:])
            first = len(self._nodes)
            others = (f"keys.{first}", f"values.{first}")
            is_lower = self._op("Less", ["stage", self._integers(stages[half])])
            outputs = [self._op("If", [is_lower], also=others, then_branch=lower, else_branch=upper), *others]
        return helper.make_graph(self._nodes[first:], "encoder", [], [_floats(name) for name in outputs])

    def _stage(self, stage: int) -> list[str]:
        last = self._config["encoder_layers"] - 1
        if stage > last:
            keys, values = self._keys_and_values("x", f"model.decoder.layers.{stage - last - 1}.encoder_attn")
            return [self._op("Identity", ["x"]), keys, values]
        name = f"model.encoder.layers.{stage}"
        x = self._stem("x") if stage == 0 else "x"
        normal = self._layer_norm(x, f"{name}.self_attn_layer_norm")
        keys, values = self._keys_and_values(normal, f"{name}.self_attn")
        x = self._op("Add", [x, self._attend(normal, keys, values, "bias", f"{name}.self_attn")])
        x = self._op("Add", [x, self._mlp(x, name)])
        return [self._layer_norm(x, "model.encoder.layer_norm") if stage == last else x, keys, values]

    def _stem(self, mels: str) -> str:
        x = mels
        for name, stride in (("model.encoder.conv1", 1), ("model.encoder.conv2", 2)):
            x = self._op(
                "Conv", [x, self._float(f"{name}.weight"), self._float(f"{name}.bias")], pads=[1, 1], strides=[stride]
            )
            x = self._op("Gelu", [x], domain=CONTRIB)
        x = self._op("Transpose", [x], perm=[0, 2, 1])
        positions = self._float("model.encoder.embed_positions.weight")
        frames = self._op("Shape", [x], start=1, end=2)
        return self._op("Add", [x, self._op("Slice", [positions, self._integers(0), frames])])

    def _keys_and_values(self, x: str, name: str) -> list[str]:
        results = []
        for part, padding in (("k_proj", "padding.keys"), ("v_proj", "padding.values")):
            split = self._op(
                "Reshape", [self._linear(x, f"{name}.{part}"), self._integers(1, -1, self._heads, HEAD_SIZE)]
            )
            results.append(self._op("Concat", [self._op("Transpose", [split], perm=[0, 2, 1, 3]), padding], axis=2))
        return results

    def _product(self, x: str, matrix: NDArray[np.float32]) -> str:
        """One scale to a row of weights. On many frames at once, this is about three times as fast as blocks."""
        scales = np.maximum(np.abs(matrix).max(axis=1) / np.float32(LARGEST_CODE), np.float32(1e-12))
        weights = [self._stored(np.rint(matrix.T / scales).astype(np.int8)), self._stored(scales)]
        # The runtime gives all of `x` one scale, so level the frames first: a few are far larger than the rest.
        peaks = self._op("ReduceMax", [self._op("Abs", [x]), self._integers(-1)])
        product = self._op("DynamicQuantizeMatMul", [self._op("Div", [x, peaks]), *weights], domain=CONTRIB)
        return self._op("Mul", [product, peaks])


class _DecoderBuilder(_Layers):
    def model(self) -> Any:
        layers = self._config["decoder_layers"]
        count = self._op("Shape", ["tokens"], start=1)
        end = self._op("Cast", ["length"], to=TensorProto.INT64)
        positions = self._float("model.decoder.embed_positions.weight")
        table = self._stored(self._checkpoint["model.decoder.embed_tokens.weight"].astype(np.float16))
        x = self._op("Cast", [self._op("Gather", [table, "tokens"])], to=TensorProto.FLOAT)
        x = self._op("Add", [x, self._op("Slice", [positions, self._op("Sub", [end, count]), end])])
        bias = self._op("Expand", ["bias", self._op("Concat", [count, self._integers(1)], axis=0)])
        for layer in range(layers):
            x = self._layer(x, layer, bias)
        x = self._layer_norm(self._op("Gather", [x, self._integers(-1)], axis=1), "model.decoder.layer_norm")
        self._nodes.append(helper.make_node("Identity", [self._linear(x, "model.decoder.embed_tokens")], ["logits"]))

        tensors = range(2 * layers)
        cache_shape = [1, self._heads, self._config["max_target_positions"], HEAD_SIZE]
        inputs = [
            helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, "count"]),
            *(helper.make_tensor_value_info(name, TensorProto.INT32, [1]) for name in ("last", "length")),
            _floats("bias", [1, 1, 1, "frames"]),
            *(_floats(f"heard.{n}", [1, self._heads, "frames", HEAD_SIZE]) for n in tensors),
            *(_floats(f"past.{n}", cache_shape) for n in tensors),
        ]
        outputs = [_floats("logits", [1, 1, "vocabulary"]), *(_floats(f"present.{n}", cache_shape) for n in tensors)]
        return _model(helper.make_graph(self._nodes, "decoder", inputs, outputs, self._constants))

    def _layer(self, x: str, layer: int, bias: str) -> str:
        name = f"model.decoder.layers.{layer}"
        keys, values = 2 * layer, 2 * layer + 1
        normal = self._layer_norm(x, f"{name}.self_attn_layer_norm")
        packed = self._linear(normal, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        attended = self._op(
            "GroupQueryAttention",
            [packed, "", "", f"past.{keys}", f"past.{values}", "last", "length"],
            also=(f"present.{keys}", f"present.{values}"),
            domain=CONTRIB,
            num_heads=self._heads,
            kv_num_heads=self._heads,
        )
        x = self._op("Add", [x, self._linear(attended, f"{name}.self_attn.out_proj")])
        normal = self._layer_norm(x, f"{name}.encoder_attn_layer_norm")
        x = self._op("Add", [x, self._attend(normal, f"heard.{keys}", f"heard.{values}", bias, f"{name}.encoder_attn")])
        return self._op("Add", [x, self._mlp(x, name)])

    def _product(self, x: str, matrix: NDArray[np.float32]) -> str:
        """One scale to a block of weights. On one token at a time, this is as fast and more exact."""
        rows, columns = matrix.shape
        codes, scales = quantize(matrix)
        inputs = [x, self._stored(codes), self._stored(scales)]
        return self._op(
            "MatMulNBits", inputs, domain=CONTRIB, K=columns, N=rows, bits=8, block_size=BLOCK, accuracy_level=4
        )


def _floats(name: str, shape: list[Any] | None = None) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _model(graph: Any) -> Any:
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
