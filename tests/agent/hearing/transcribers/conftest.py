import pytest

from tests.agent.hearing.transcribers.servers import KEY, AzureServer, DeepgramServer, OpenAIServer

SERVICES = {
    "openai": (OpenAIServer, "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "groq": (OpenAIServer, "GROQ_API_KEY", "GROQ_BASE_URL", ""),
    "azure": (AzureServer, "AZURE_SPEECH_KEY", "AZURE_STT_BASE_URL", ""),
    "deepgram": (DeepgramServer, "DEEPGRAM_API_KEY", "DEEPGRAM_BASE_URL", ""),
}


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for _, key_variable, url_variable, _ in SERVICES.values():
        monkeypatch.delenv(key_variable, raising=False)
        monkeypatch.delenv(url_variable, raising=False)
    monkeypatch.delenv("AZURE_SPEECH_REGION", raising=False)
    monkeypatch.delenv("FIRSTWORD_TRANSCRIBER_API_KEY", raising=False)


@pytest.fixture
def server(service, monkeypatch):
    """The stand-in for the test's `service`, with the variables that point at it."""
    kind, key_variable, url_variable, path = SERVICES[service]
    with kind() as server:
        monkeypatch.setenv(key_variable, KEY)
        monkeypatch.setenv(url_variable, server.root + path)
        yield server
    assert server.broken_rules == []
