import sys

import pytest

from firstword.pipeline import plugins
from firstword.pipeline.errors import FirstwordError

GROUP = "firstword.tests"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder that is not on the path, as under a console script."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    (tmp_path / "mine.py").write_text("def llm(): ...\nclass Backend:\n    inner = 'nested'\n")
    yield tmp_path
    sys.modules.pop("mine", None)


def install(folder, *entry_points):
    info = folder / "plug-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("\n".join([f"[{GROUP}]", *entry_points]))
    sys.path.append(str(folder))


@pytest.mark.parametrize("spec", ["mine:llm", "mine.py:llm"])
def test_a_module_in_the_working_folder(spec):
    assert plugins.find(spec, GROUP) is sys.modules["mine"].llm


def test_a_class_is_made_and_attributes_nest():
    assert isinstance(plugins.find("mine:Backend", GROUP), sys.modules["mine"].Backend)
    assert plugins.find("mine:Backend.inner", GROUP) == "nested"


def test_the_working_folder_hides_no_library(folder, monkeypatch):
    (folder / "colorsys.py").write_text("raise RuntimeError")
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    assert plugins.find("colorsys:rgb_to_hsv", GROUP).__name__ == "rgb_to_hsv"


def test_entry_points(folder):
    install(folder, "zed = mine:Backend", "my-llm = mine:llm")
    assert plugins.installed(GROUP) == ["my-llm", "zed"]
    assert plugins.find("my-llm", GROUP) is sys.modules["mine"].llm
    assert plugins.find("my-llm", "another.group") is None


def test_an_entry_point_whose_module_is_gone_is_broken_rather_than_unknown(folder):
    install(folder, "gone = gone:llm")
    with pytest.raises(FirstwordError, match=r"cannot load gone .*No module named"):
        plugins.find("gone", GROUP)


@pytest.mark.parametrize("spec", ["", "mine", "mine:", ":llm", "absent:llm", "absent.part:llm", "a b:c", "host:8000"])
def test_what_names_no_plugin(spec):
    assert plugins.find(spec, GROUP) is None


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "no attribute 'llm'"),
        ("import absent_library", "absent_library"),
        ("def llm(:", "SyntaxError"),
        ("raise ValueError('two\\nlines')", "two lines"),
        ("raise SystemExit(0)", "SystemExit"),
        ("class llm:\n    def __init__(self, needed): ...", "needed"),
    ],
)
def test_a_broken_module_gives_its_cause(folder, source, cause):
    (folder / "mine.py").write_text(source)
    with pytest.raises(FirstwordError, match=f"^cannot load mine:llm .*{cause}"):
        plugins.find("mine:llm", GROUP)
