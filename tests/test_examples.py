import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.system import without_devices

ROOT = Path(__file__).parents[1]


def run(script, folder):
    command = [sys.executable, script]
    done = subprocess.run(command, cwd=folder, env=without_devices(folder), capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("own_llm", "You said: Hello there."),
        ("own_voice", "It costs $3.50."),
        ("interrupt", "role"),
        ("tools", "It is 21 degrees."),
    ],
)
def test_example(tmp_path, name, printed):
    assert printed in run(ROOT / "examples" / f"{name}.py", tmp_path)
    assert (tmp_path / "firstword-1.wav").exists()


def test_the_readmes_program(tmp_path):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "agent.py").write_text(program)  # what users call their own scripts
    assert "Hello there." in run(tmp_path / "agent.py", tmp_path)


def test_the_wheel_would_hold_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    markers = [path for top in ("agent", "configs", "pipeline", "tts") for path in (ROOT / top).rglob("__init__.py")]
    assert sorted(listed) == sorted(".".join(["firstword", *path.parent.relative_to(ROOT).parts]) for path in markers)
