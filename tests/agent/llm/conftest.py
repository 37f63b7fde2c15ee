import os

import pytest
from trio.testing import MockClock

from tests.llm_server import dead_url


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "GROQ_", "OLLAMA_")) or name == "FIRSTWORD_LLM_API_KEY":
            monkeypatch.delenv(name)
    for name in ("OPENAI_BASE_URL", "GROQ_BASE_URL", "OLLAMA_HOST"):
        monkeypatch.setenv(name, dead_url())


@pytest.fixture
def virtual_clock():
    """Options for `anyio.run`."""
    return {"backend": "trio", "backend_options": {"clock": MockClock(autojump_threshold=0)}}
