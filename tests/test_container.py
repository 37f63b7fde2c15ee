"""What can be checked of the container file without building it."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.agent.server import plugins
from tests.agent.server.running import running

ROOT = Path(__file__).parents[1]


def test_the_build_is_given_every_file_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {project["project"]["readme"], *project["project"]["license-files"], "pyproject.toml"}
    needed |= set(project["tool"]["setuptools"]["package-dir"].values())
    assert needed == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


def test_the_health_check_passes_only_while_the_server_takes_sessions(monkeypatch):
    _, *arguments = json.loads(re.search(r"CMD (\[.*)", (ROOT / "Dockerfile").read_text())[1])
    with running(llm=plugins.llm, voice=plugins.voice, transcriber=plugins.transcribe, token="sesame") as url:
        monkeypatch.setenv("FIRSTWORD_PORT", url.rpartition(":")[2])
        assert subprocess.run([sys.executable, *arguments], check=False).returncode == 0
        url.portal.call(url.engine.drain)
        assert subprocess.run([sys.executable, *arguments], check=False).returncode == 1
