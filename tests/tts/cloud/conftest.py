import pytest

from tests.tts.cloud.vendors import SERVERS, pointing_at


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for _, *variables in SERVERS.values():
        for variable in filter(None, variables):
            monkeypatch.delenv(variable, raising=False)
    monkeypatch.delenv("AZURE_SPEECH_REGION", raising=False)


@pytest.fixture
def server(kind, monkeypatch):
    """The stand-in for the test's `kind` of voice. The variables point at it, and its `spec` chooses it."""
    with SERVERS[kind][0]() as server:
        server.spec, variables = pointing_at(kind, server.root)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.broken_rules == []
