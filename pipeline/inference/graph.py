"""Builds a transformer's ONNX graph node by node, with its weights in 8 bits in a file beside it."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

BLOCK = 32  # weights that share one scale
ROWS_AT_ONCE = 1024  # keeps the conversion's memory small
ALIGNMENT = 4096  # lets the runtime map a tensor from the file instead of copying it
WEIGHTS_FILE = "weights.bin"
CONTRIB = "com.microsoft"


class GraphBuilder:
    """Values are known by their names. Each method adds to the graph, and gives the name of its result."""

    def __init__(self, weights: BinaryIO) -> None:
        self._weights = weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, inputs: list[str], also: tuple[str, ...] = (), **attributes: Any) -> str:
        """`also` names the node's further outputs."""
        output = f"{kind}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output, *also], **attributes))
        return output

    def integers(self, *values: int) -> str:
        return self.op("Constant", [], value=numpy_helper.from_array(np.array(values, np.int64)))

    def stored(self, array: NDArray[Any]) -> str:
        """Write a tensor to the weights file at once, so that the model is never whole in memory."""
        self._weights.write(bytes(-self._weights.tell() % ALIGNMENT))
        tensor = TensorProto(
            name=f"weight.{len(self.constants)}",
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {"location": WEIGHTS_FILE, "offset": self._weights.tell(), "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(np.ascontiguousarray(array).data)
        self.constants.append(tensor)
        return tensor.name

    def embeddings(self, table: NDArray[Any]) -> str:
        """The rows of `table` that the input `tokens` picks."""
        rows = self.op("Gather", [self.stored(table.astype(np.float16)), "tokens"])
        return self.op("Cast", [rows], to=TensorProto.FLOAT)

    def blockwise_product(self, x: str, matrix: NDArray[Any]) -> str:
        """`x` times the transpose of `matrix`, with one scale to a block of weights."""
        rows, columns = matrix.shape
        codes, scales = quantize(matrix)
        return self.op(
            "MatMulNBits",
            [x, self.stored(codes), self.stored(scales)],
            domain=CONTRIB,
            K=columns,
            N=rows,
            bits=8,
            block_size=BLOCK,
            accuracy_level=4,  # multiplies in 8 bits too
        )

    def cached_attention(self, packed: str, layer: int, heads: int, kv_heads: int, rotary: tuple[str, ...] = ()) -> str:
        """Causal attention over one layer's key-value cache. `packed` holds queries, keys and values side by side."""
        keys, values = 2 * layer, 2 * layer + 1
        return self.op(
            "GroupQueryAttention",
            [packed, "", "", f"past.{keys}", f"past.{values}", "last", "length", *rotary],
            also=(f"present.{keys}", f"present.{values}"),
            domain=CONTRIB,
            num_heads=heads,
            kv_num_heads=kv_heads,
            do_rotary=int(bool(rotary)),
        )

    def decoder_model(self, logits: str, layers: int, cache_shape: list[int], *more_inputs: Any) -> Any:
        """The finished model, as `Decoder` runs it.

        Inputs: `tokens`, `last` (the position of the last of them), `length` (one more), `more_inputs`, and `past.N`
        for each cache tensor. Outputs: `logits`, whose last row is for the token that follows, and `present.N`.
        """
        self.nodes.append(helper.make_node("Identity", [logits], ["logits"]))
        tensors = range(2 * layers)
        inputs = [
            helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, "count"]),
            *(helper.make_tensor_value_info(name, TensorProto.INT32, [1]) for name in ("last", "length")),
            *more_inputs,
            *(floats(f"past.{n}", cache_shape) for n in tensors),
        ]
        outputs = [floats("logits", [1, "rows", "vocabulary"]), *(floats(f"present.{n}", cache_shape) for n in tensors)]
        return model_of(helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants))


def floats(name: str, shape: list[Any] | None = None) -> Any:
    """Declares an input or an output."""
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def model_of(graph: Any) -> Any:
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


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
