"""Builds the ONNX graph of a Llama, Qwen2 or Qwen3 model straight from its weights, in 8 bits."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from onnx import save_model

from firstword.pipeline.inference.checkpoint import Checkpoint
from firstword.pipeline.inference.graph import BLOCK, CONTRIB, WEIGHTS_FILE, GraphBuilder

CONTEXT = 2048  # tokens; the key-value cache of a longer one outgrows a small machine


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
    head_norms: bool
    """Whether each head's queries and keys are normalised, as in Qwen3."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        config = checkpoint.read_json("config.json")
        rope = {"rope_theta": config.get("rope_theta", 10_000)}
        rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
        for what, found, supported in [
            ("architecture", config.get("model_type"), ("llama", "qwen2", "qwen3")),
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
            head_norms=config["model_type"] == "qwen3",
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


def write_model(checkpoint: Checkpoint, path: Path) -> None:
    with path.with_name(WEIGHTS_FILE).open("wb") as weights:
        save_model(_LlamaBuilder(checkpoint, GraphBuilder(weights)).model(), path)


class _LlamaBuilder:
    def __init__(self, checkpoint: Checkpoint, graph: GraphBuilder) -> None:
        self._checkpoint = checkpoint
        self._shape = Architecture.of(checkpoint)
        self._graph = graph

    def model(self) -> Any:
        shape, graph = self._shape, self._graph
        angles = shape.rotary_angles()
        rotary = tuple(graph.stored(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin))
        x = graph.embeddings(self._checkpoint["model.embed_tokens.weight"])
        for layer in range(shape.layers):
            x = graph.op("Add", [x, self._attention(x, layer, rotary)])
            x = graph.op("Add", [x, self._feed_forward(x, layer)])
        x = self._norm(graph.op("Gather", [x, graph.integers(-1)], axis=1), "model.norm")
        head = "model.embed_tokens" if shape.tied and "lm_head.weight" not in self._checkpoint else "lm_head"
        cache_shape = [1, shape.kv_heads, shape.context, shape.head_size]
        return graph.decoder_model(self._linear(x, head), shape.layers, cache_shape)

    def _attention(self, x: str, layer: int, rotary: tuple[str, ...]) -> str:
        name = f"model.layers.{layer}"
        x = self._norm(x, f"{name}.input_layernorm")
        packed = self._linear(x, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        if self._shape.head_norms:
            packed = self._with_head_norms(packed, f"{name}.self_attn")
        attended = self._graph.cached_attention(packed, layer, self._shape.heads, self._shape.kv_heads, rotary)
        return self._linear(attended, f"{name}.self_attn.o_proj")

    def _with_head_norms(self, packed: str, name: str) -> str:
        shape, graph = self._shape, self._graph
        heads = graph.op("Reshape", [packed, graph.integers(0, 0, -1, shape.head_size)])
        keys, values = f"{name}.keys", f"{name}.values"
        counts = graph.integers(shape.heads, shape.kv_heads, shape.kv_heads)
        queries = graph.op("Split", [heads, counts], also=(keys, values), axis=2)
        parts = [self._norm(queries, f"{name}.q_norm"), self._norm(keys, f"{name}.k_norm"), values]
        return graph.op("Reshape", [graph.op("Concat", parts, axis=2), graph.integers(0, 0, -1)])

    def _feed_forward(self, x: str, layer: int) -> str:
        name = f"model.layers.{layer}"
        x = self._norm(x, f"{name}.post_attention_layernorm")
        silu = self._graph.op("QuickGelu", [self._linear(x, f"{name}.mlp.gate_proj")], domain=CONTRIB, alpha=1.0)
        return self._linear(
            self._graph.op("Mul", [silu, self._linear(x, f"{name}.mlp.up_proj")]), f"{name}.mlp.down_proj"
        )

    def _norm(self, x: str, name: str) -> str:
        scale = self._graph.stored(self._checkpoint[f"{name}.weight"].astype(np.float32))
        return self._graph.op("SimplifiedLayerNormalization", [x, scale], axis=-1, epsilon=self._shape.epsilon)

    def _linear(self, x: str, *names: str) -> str:
        """The named layers applied to `x`, with their outputs side by side."""
        x = self._graph.blockwise_product(x, np.concatenate([self._matrix(name) for name in names]))
        if f"{names[0]}.bias" in self._checkpoint:
            bias = np.concatenate([self._checkpoint[f"{name}.bias"] for name in names])
            x = self._graph.op("Add", [x, self._graph.stored(bias.astype(np.float32))])
        return x

    def _matrix(self, name: str) -> NDArray[Any]:
        matrix = self._checkpoint[f"{name}.weight"]
        if matrix.shape != self._shape.layer_shapes().get(name.rpartition(".")[2], matrix.shape):
            raise self._checkpoint.unusable(f"its config.json and the shape of {name} do not match")
        return matrix
