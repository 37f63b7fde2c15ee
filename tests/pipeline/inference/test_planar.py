import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from firstword.pipeline.inference.planar import planar
from firstword.pipeline.inference.sessions import onnxruntime

RANDOM = np.random.default_rng(0)


def graph_of(body, opset=17):
    text = f"g (float[1, 32, T] x) => (float[1, 32, U] y) {{ {body} }}"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    for name, shape in {"w": (32, 32, 3), "b": (32,), "half": (32, 16, 3), "single": (32, 1, 3)}.items():
        model.graph.initializer.append(numpy_helper.from_array(RANDOM.normal(0, 0.1, shape).astype("f"), name))
    return model


def output(model, x):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {"x": x})[0]


def ranks(model):
    weights = {tensor.name: len(tensor.dims) for tensor in model.graph.initializer}
    return [weights[node.input[1]] for node in model.graph.node if node.op_type == "Conv"]


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Conv(x, w)", [4]),
        ("y = Conv<pads = [4, 1], dilations = [2], strides = [3], kernel_shape = [3]>(x, w, b)", [4]),
        ('y = Conv<auto_pad = "SAME_UPPER">(x, w)', [4]),
        ("y = Conv<group = 2>(x, half)", [4]),
        ("y = Conv<group = 32>(x, single)", [3]),
        ("once = Conv(x, w) y = Conv(once, w)", [4, 4]),
        (
            "once = Conv(x, w) yes = Constant<value = bool {1}>() y = If(yes) <"
            "then_branch = a () => (float[1, 32, U] p) { p = Conv(once, w, b) },"
            "else_branch = b () => (float[1, 32, U] q) { q = Identity(once) }>",
            [4],
        ),
    ],
)
def test_a_planar_graph_gives_what_the_original_does(body, expected, opset):
    model, x = graph_of(body, opset), RANDOM.normal(size=(1, 32, 21)).astype("f")
    right, raised = output(model, x), planar(model)
    onnx.checker.check_model(raised)
    assert ranks(raised) == ranks(planar(raised)) == expected
    np.testing.assert_allclose(output(raised, x), right, atol=1e-5)
