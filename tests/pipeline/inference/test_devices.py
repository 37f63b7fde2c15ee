"""Choosing a device. These hold with a GPU and without one."""

import onnx
import pytest
from onnx import helper

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import providers
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.inference.sessions import device_of, onnxruntime, open_session


@pytest.fixture
def graph(tmp_path):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    made = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    onnx.save(helper.make_model(made, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("driver", [False, True])
@pytest.mark.parametrize("device", ["cpu", "cuda", "coreml"])
def test_a_device_that_is_named_is_used_or_is_an_error(graph, device, driver, monkeypatch):
    monkeypatch.setattr(providers, "has_nvidia_gpu", lambda: driver)  # with it, the runtime's own refusal is met
    with placed(device):
        try:
            outcome = device_of(open_session(graph))
        except FirstwordError as error:
            outcome = str(error)
    assert outcome == device or (device != "cpu" and outcome.startswith(f"the device {device} is not available"))


def test_auto_says_so_when_there_is_a_gpu_that_it_cannot_use(graph, monkeypatch, caplog, capsys):
    if providers.NAMES["cuda"] not in onnxruntime.get_available_providers():
        pytest.skip("this platform's ONNX Runtime has no CUDA provider")
    monkeypatch.setattr(providers, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(providers, "in_use", set())
    providers._load_nvidia_libraries.cache_clear()
    devices = {device_of(open_session(graph)) for _ in range(2)}
    assert providers.in_use == devices
    assert len(caplog.messages) == 1
    assert ("CUDA does not load" in caplog.text) == (devices == {"cpu"})
    assert not capsys.readouterr().out  # which `--json` needs


def test_cuda_does_not_search_for_algorithms_on_each_new_shape():
    assert providers.listed("cuda") == [
        ("CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"}),
        ("CPUExecutionProvider", {}),
    ]
