"""Choosing a device. These hold with a GPU and without one."""

import onnx
import pytest
from onnx import helper

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import providers, sessions
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.inference.sessions import device_of, onnxruntime, open_session


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    monkeypatch.setattr(providers, "in_use", set())
    monkeypatch.setattr(providers, "_noted", set())
    sessions._fault_on.cache_clear()
    yield
    sessions._fault_on.cache_clear()


@pytest.fixture
def pretend_gpu(monkeypatch):
    """A stand-in for CUDA: sessions that claim to be there, and run on the CPU."""

    class Session(onnxruntime.InferenceSession):
        fault = None

        def __init__(self, graph, options, providers, **_):
            super().__init__(graph, options, providers=["CPUExecutionProvider"])
            self.names = [name for name, _ in providers]

        def get_providers(self):
            return self.names

        def run(self, *arguments):
            if self.fault and len(self.names) > 1:
                raise self.fault
            return super().run(*arguments)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(providers, "resolve", lambda device, _: device.replace("auto", "cuda"))
    return Session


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
    with placed("cpu"):  # as when a voice is converted on first use
        open_session(graph)
    providers._load_nvidia_libraries.cache_clear()
    devices = {device_of(open_session(graph)) for _ in range(2)}
    assert providers.in_use == {"cpu", *devices}
    assert len(caplog.messages) == 1
    assert ("CUDA does not load" in caplog.text) == (devices == {"cpu"})
    assert not capsys.readouterr().out  # which `--json` needs


def test_a_gpu_that_loads_but_cannot_convolve_is_found_out_at_the_start(graph, pretend_gpu, caplog):
    pretend_gpu.fault = RuntimeError("no cuDNN")
    assert device_of(open_session(graph)) == "cpu"
    assert "CUDA does not load" in caplog.text
    with placed("cuda"), pytest.raises(FirstwordError, match=r"cuda is not available \(RuntimeError: no cuDNN"):
        open_session(graph)


@pytest.mark.parametrize("device", ["cpu", "cuda", "auto"])
def test_a_broken_file_is_not_blamed_on_the_device_and_nobody_is_told_to_delete_their_own(graph, pretend_gpu, device):
    with placed(device):
        assert device_of(open_session(graph)) == device.replace("auto", "cuda")
        graph.write_bytes(graph.read_bytes()[:20])
        with pytest.raises(FirstwordError, match="download or export it again"):
            open_session(graph)


@pytest.mark.parametrize(("asked", "used"), [("auto", "cpu"), ("cuda", "cuda")])
def test_a_graph_that_does_not_suit_the_gpu_goes_there_only_when_asked(graph, pretend_gpu, asked, used):
    with placed(asked):
        assert device_of(open_session(graph, suits_gpu=False)) == used


def test_cuda_does_not_search_for_algorithms_on_each_new_shape():
    assert providers.listed("cuda") == [
        ("CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"}),
        ("CPUExecutionProvider", {}),
    ]


def test_a_runtime_without_cuda_says_that_the_extra_will_not_help(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(providers, "has_nvidia_gpu", lambda: True)
    assert providers.has_unusable_gpu(onnxruntime) and providers.resolve("auto", onnxruntime) == "cpu"
    with pytest.raises(FirstwordError, match="extra installs nothing except on x86-64"):
        providers.resolve("cuda", onnxruntime)
