"""firstword-trace, the small distribution of the observers and record_turn."""

import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import anyio
import numpy
import pytest

from tests.system import require

ROOT = Path(__file__).parents[3]
SMALL = ROOT / "distributions" / "trace"
USE = """
import sys
sys.path += sys.argv[1:]
from firstword.pipeline.trace import livekit, record_turn
with record_turn() as recorder:
    recorder.audio(b"\\x00\\x40" * 800, 8000)
assert recorder.turn.ttfaw_ms is not None
print("small" if "_firstword_trace" in livekit.__file__ else "full")
"""


@pytest.fixture
def libraries(tmp_path):
    """A folder with numpy, anyio and what they need, and nothing else."""
    (folder := tmp_path / "libraries").mkdir()
    for site in {Path(module.__file__).parents[1] for module in (numpy, anyio)}:
        for name in ("numpy", "numpy.libs", "anyio", "idna", "sniffio", "typing_extensions.py"):
            if (site / name).exists():
                (folder / name).symlink_to(site / name)
    return folder


def test_its_files_import_nothing_that_it_lacks(tmp_path, libraries):
    wheel = tomllib.loads((SMALL / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    for source, target in wheel["force-include"].items():
        (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (SMALL / source).is_dir() else shutil.copy)(SMALL / source, tmp_path / target)
    command = [sys.executable, "-I", "-S", "-c", USE, tmp_path / "_firstword_trace", libraries]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout == "small\n"


@pytest.mark.peers
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_either_distribution_may_come_and_go(installer, tmp_path, libraries):
    require(uv := shutil.which("uv"), "needs uv")
    clone = tmp_path / "clone"  # building leaves files behind
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests"))
    venv.create(tmp_path / "env", with_pip=installer == "pip")
    python = tmp_path / "env" / "bin" / "python"

    def then(action, what):
        """Which one is imported afterwards."""
        options = {("install", "pip"): ["--no-deps"], ("install", "uv"): ["--no-deps"], ("uninstall", "pip"): ["-y"]}
        tool = [python, "-m", "pip", action] if installer == "pip" else [uv, "pip", action, "-p", python]
        subprocess.run([*tool, "-q", *options.get((action, installer), []), what], cwd=clone, check=True)
        return subprocess.run([python, "-I", "-c", USE, libraries], capture_output=True, text=True).stdout.strip()

    assert then("install", "./distributions/trace") == "small"
    assert then("install", ".") == "full"
    assert then("uninstall", "firstword-trace") == "full"
    assert then("install", "./distributions/trace") == "full"
    assert then("uninstall", "firstword") == "small"
    assert then("uninstall", "firstword-trace") == ""
