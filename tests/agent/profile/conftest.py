import logging

import pytest

from tests.agent.profile.planted import Command


@pytest.fixture
def profile(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("firstword"), "handlers", [])
    monkeypatch.setattr("firstword.agent.profile.runner.SETTLE_S", 0)
    return Command(monkeypatch, capsys)
