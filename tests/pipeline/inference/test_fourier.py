import numpy as np
import onnx
import pytest
from onnx import helper

from firstword.pipeline.inference.fourier import fourier_convolution
from firstword.pipeline.inference.graph import WEIGHTS_FILE, GraphBuilder, floats, model_of
from firstword.pipeline.inference.sessions import open_session


@pytest.mark.parametrize(("taps", "dilation", "block"), [(3, 1, 8), (7, 3, 16), (11, 5, 28)])
def test_it_gives_what_a_plain_convolution_gives_at_any_length(tmp_path, taps, dilation, block):
    draw = np.random.default_rng(0)
    kernel, reach = draw.normal(size=(5, 4, taps)).astype("f"), (taps - 1) * dilation
    with (tmp_path / WEIGHTS_FILE).open("wb") as weights:
        graph = GraphBuilder(weights)
        result = fourier_convolution(graph, "x", kernel, dilation, block)
    made = helper.make_graph(graph.nodes, "one", [floats("x", ["time", 4])], [floats(result)], graph.constants)
    onnx.save(model_of(made), tmp_path / "one.onnx")
    session = open_session(tmp_path / "one.onnx")
    for length in (1, 2, (block - taps + 1) * dilation, 203):
        x = draw.normal(size=(length + reach, 4)).astype("f")
        plain = sum(x[tap * dilation :][:length] @ kernel[..., tap].T for tap in range(taps))
        assert session.run(None, {"x": x})[0] == pytest.approx(plain, abs=1e-4)
