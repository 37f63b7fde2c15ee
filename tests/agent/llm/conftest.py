import os

import pytest
from trio.testing import MockClock

from tests.llm_server import LLMServer, dead_url


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "GROQ_", "OLLAMA_", "ANTHROPIC_", "GEMINI_")) or name == "FIRSTWORD_LLM_API_KEY":
            monkeypatch.delenv(name)
    for name in ("OPENAI_BASE_URL", "GROQ_BASE_URL", "OLLAMA_HOST", "ANTHROPIC_BASE_URL", "GEMINI_BASE_URL"):
        monkeypatch.setenv(name, dead_url())


@pytest.fixture
def server(monkeypatch):
    """One stand-in, at the address of every named service."""
    with LLMServer("Hello there.") as server:
        for name, url in {
            "OPENAI": server.url,
            "GROQ": server.root,
            "ANTHROPIC": server.root,
            "GEMINI": server.url,
        }.items():
            monkeypatch.setenv(f"{name}_BASE_URL", url)
            monkeypatch.setenv(f"{name}_API_KEY", f"{name.lower()}-key\n")
        monkeypatch.setenv("OLLAMA_HOST", server.root.removeprefix("http://"))
        yield server


@pytest.fixture
def virtual_clock():
    """Options for `anyio.run`."""
    return {"backend": "trio", "backend_options": {"clock": MockClock(autojump_threshold=0)}}
