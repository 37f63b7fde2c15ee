"""Builds the ONNX graph of a Llama or Qwen2 model straight from its weights, in 8 bits.

Inputs: `tokens`, `last` (the position of the last of them), `length` (one more), and `past.N` for each cache tensor.
Outputs: `logits` for the token that follows, and `present.N`.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, save_model

from firstword.agent.llm.checkpoint import Checkpoint

CONTEXT = 2048  # tokens; the key-value cache of a longer one outgrows a small machine
BLOCK = 32  # weights that share one scale
ROWS_AT_ONCE = 1024  # keeps the conversion's memory small
ALIGNMENT = 4096  # lets the runtime map a tensor from the file instead of copying it
WEIGHTS_FILE = "weights.bin"
CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden_size: int
    inner_size: int
    heads: int
    kv_heads: int
    head_size: int
    context: int
    epsilon: float
    rope: dict[str, Any]
    tied: bool
    """Whether the embeddings may serve as the output layer too."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        config = checkpoint.read_json("config.json")
        rope = {"rope_theta": config.get("rope_theta", 10_000)}
        rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
        for what, found, supported in [
            ("architecture", config.get("model_type"), ("llama", "qwen2")),
            ("activation", config.get("hidden_act", "silu"), ("silu",)),
            ("position scaling", rope.get("rope_type", rope.get("type")), (None, "default", "llama3")),
            ("quantisation", config.get("quantization_config", {}).get("quant_method"), (None,)),
        ]:
            if found not in supported:
                raise checkpoint.unusable(f"its {what}, {found}, is not supported")
        hidden_size, inner_size, heads = (
            config["hidden_size"],
            config["intermediate_size"],
            config["num_attention_heads"],
        )
        head_size = config.get("head_dim") or hidden_size // heads
        if head_size % 16 or any(size % BLOCK for size in (hidden_size, inner_size, heads * head_size)):
            raise checkpoint.unusable("its layer sizes are not supported")
        window = config.get("use_sliding_window") and config.get("sliding_window")
        return cls(
            layers=config["num_hidden_layers"],
            hidden_size=hidden_size,
            inner_size=inner_size,
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=head_size,
            context=min(CONTEXT, config.get("max_position_embeddings", CONTEXT), window or CONTEXT),
            epsilon=float(config.get("rms_norm_eps", 1e-6)),
            rope=rope,
            tied=config.get("tie_word_embeddings", True),
        )

    def layer_shapes(self) -> dict[str, tuple[int, int]]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        rows = {
            "q_proj": queries,
            "k_proj": keys,
            "v_proj": keys,
            "gate_proj": self.inner_size,
            "up_proj": self.inner_size,
        }
        return {
            **{name: (count, self.hidden_size) for name, count in rows.items()},
            "o_proj": (self.hidden_size, queries),
            "down_proj": (self.hidden_size, self.inner_size),
        }

    def rotary_angles(self) -> NDArray[np.float64]:
        rope = self.rope
        frequencies = float(rope["rope_theta"]) ** -(np.arange(0, self.head_size, 2) / self.head_size)
        if rope.get("rope_type") == "llama3":  # slows the long waves, keeps the short, and blends those between
            turns = rope["original_max_position_embeddings"] * frequencies / math.tau
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            frequencies *= kept + (1 - kept) / rope["factor"]
        return np.outer(np.arange(self.context), frequencies)


def write_model(checkpoint: Checkpoint, architecture: Architecture, path: Path) -> None:
    with path.with_name(WEIGHTS_FILE).open("wb") as weights:
        save_model(GraphBuilder(checkpoint, architecture, weights).model(), path)


class GraphBuilder:
    def __init__(self, checkpoint: Checkpoint, architecture: Architecture, weights: BinaryIO) -> None:
        self._checkpoint = checkpoint
        self._shape = architecture
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def model(self) -> Any:
        angles = self._shape.rotary_angles()
        rotary = [self._stored(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
        table = self._stored(self._checkpoint["model.embed_tokens.weight"].astype(np.float16))
        x = self._op("Cast", [self._op("Gather", [table, "tokens"])], to=TensorProto.FLOAT)
        for layer in range(self._shape.layers):
            x = self._op("Add", [x, self._attention(x, layer, rotary)])
            x = self._op("Add", [x, self._feed_forward(x, layer)])
        self._constants.append(numpy_helper.from_array(np.array([-1]), "final"))
        x = self._norm(self._op("Gather", [x, "final"], axis=1), "model.norm")
        head = "model.embed_tokens" if self._shape.tied and "lm_head.weight" not in self._checkpoint else "lm_head"
        self._nodes.append(helper.make_node("Identity", [self._linear(x, head)], ["logits"]))

        value = helper.make_tensor_value_info
        caches = range(2 * self._shape.layers)
        cache_shape = [1, self._shape.kv_heads, self._shape.context, self._shape.head_size]
        inputs = [
            value("tokens", TensorProto.INT64, [1, "count"]),
            value("last", TensorProto.INT32, [1]),
            value("length", TensorProto.INT32, [1]),
            *(value(f"past.{n}", TensorProto.FLOAT, cache_shape) for n in caches),
        ]
        outputs = [
            value("logits", TensorProto.FLOAT, [1, 1, "vocabulary"]),
            *(value(f"present.{n}", TensorProto.FLOAT, cache_shape) for n in caches),
        ]
        graph = helper.make_graph(self._nodes, "llama", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _attention(self, x: str, layer: int, rotary: list[str]) -> str:
        name = f"model.layers.{layer}"
        x = self._norm(x, f"{name}.input_layernorm")
        packed = self._linear(x, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        keys, values = 2 * layer, 2 * layer + 1
        attended = self._op(
            "GroupQueryAttention",
            [packed, "", "", f"past.{keys}", f"past.{values}", "last", "length", *rotary],
            also=(f"present.{keys}", f"present.{values}"),
            domain=CONTRIB,
            num_heads=self._shape.heads,
            kv_num_heads=self._shape.kv_heads,
            do_rotary=1,
        )
        return self._linear(attended, f"{name}.self_attn.o_proj")

    def _feed_forward(self, x: str, layer: int) -> str:
        name = f"model.layers.{layer}"
        x = self._norm(x, f"{name}.post_attention_layernorm")
        silu = self._op("QuickGelu", [self._linear(x, f"{name}.mlp.gate_proj")], domain=CONTRIB, alpha=1.0)
        return self._linear(self._op("Mul", [silu, self._linear(x, f"{name}.mlp.up_proj")]), f"{name}.mlp.down_proj")

    def _norm(self, x: str, name: str) -> str:
        scale = self._stored(self._checkpoint[f"{name}.weight"].astype(np.float32))
        return self._op("SimplifiedLayerNormalization", [x, scale], axis=-1, epsilon=self._shape.epsilon)

    def _linear(self, x: str, *names: str) -> str:
        """The named layers applied to `x`, with their outputs side by side."""
        matrix = np.concatenate([self._matrix(name) for name in names])
        rows, columns = matrix.shape
        codes, scales = quantize(matrix)
        x = self._op(
            "MatMulNBits",
            [x, self._stored(codes), self._stored(scales)],
            domain=CONTRIB,
            K=columns,
            N=rows,
            bits=8,
            block_size=BLOCK,
            accuracy_level=4,  # multiplies in 8 bits too
        )
        if f"{names[0]}.bias" in self._checkpoint:
            bias = np.concatenate([self._checkpoint[f"{name}.bias"] for name in names])
            x = self._op("Add", [x, self._stored(bias.astype(np.float32))])
        return x

    def _matrix(self, name: str) -> NDArray[Any]:
        matrix = self._checkpoint[f"{name}.weight"]
        if matrix.shape != self._shape.layer_shapes().get(name.rpartition(".")[2], matrix.shape):
            raise self._checkpoint.unusable(f"its config.json and the shape of {name} do not match")
        return matrix

    def _op(self, kind: str, inputs: list[str], also: tuple[str, ...] = (), **attributes: Any) -> str:
        output = f"{kind}.{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output, *also], **attributes))
        return output

    def _stored(self, array: NDArray[Any]) -> str:
        """Write a tensor to the weights file at once, so that the model is never whole in memory."""
        self._weights.write(bytes(-self._weights.tell() % ALIGNMENT))
        tensor = TensorProto(
            name=f"weight.{len(self._constants)}",
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {"location": WEIGHTS_FILE, "offset": self._weights.tell(), "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(np.ascontiguousarray(array).data)
        self._constants.append(tensor)
        return tensor.name


def quantize(matrix: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Each block of a row as bytes centred on 128, and its scale."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK)
    codes = np.empty(blocks.shape, np.uint8)
    scales = np.empty(blocks.shape[:2], np.float32)
    for start in range(0, len(blocks), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        exact = blocks[rows].astype(np.float32)
        scales[rows] = np.maximum(np.abs(exact).max(axis=2) / 127, 1e-12)
        codes[rows] = np.rint(exact / scales[rows, :, None]) + 128
    return codes, scales
