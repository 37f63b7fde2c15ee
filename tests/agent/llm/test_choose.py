import subprocess
import sys

import pytest

from firstword.agent.llm import DEFAULT_LLM, PacedLLM, choose_llm, services
from firstword.pipeline.errors import FirstwordError


async def own_llm(messages):
    yield "Hello."


async def returns_instead_of_yielding(messages):
    return "Hello."


def test_choosing_imports_no_heavy_library(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    code = f"""
import sys
from firstword.agent.llm import choose_llm
for spec in [{DEFAULT_LLM!r}, "local", "openai", "ollama:x", "http://127.0.0.1:1/v1", "paced"]:
    choose_llm(spec)
print(*sorted(sys.modules))
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "firstword.agent.llm" in loaded
    assert not {"openai", "httpx2", "onnx", "onnxruntime", "tokenizers", "jinja2", "huggingface_hub"} & set(loaded)


def test_paced_and_a_users_own():
    assert isinstance(choose_llm("paced"), PacedLLM)
    assert choose_llm(f"{__name__}:own_llm") is own_llm


@pytest.mark.parametrize("spec", ["", "gpt", "nowhere:llm", "localhost:8000", "ftp://host", "paced:fast", "a\nb"])
def test_an_unknown_name_lists_the_choices_on_one_line(spec):
    with pytest.raises(FirstwordError, match=r"^unknown LLM .*local.*openai.*groq.*ollama.*paced.*URL.*module:attr"):
        choose_llm(spec)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("openai", {}, "set OPENAI_API_KEY"),
        ("groq:some-model", {}, "set GROQ_API_KEY"),
        ("ollama", {}, "needs a model"),
        ("http://", {}, "not a valid address"),
        ("http://localhost:port/v1", {}, "not a valid address"),
        ("local", {"max_tokens": 0}, "max_tokens is 0"),
        ("local", {"temperature": float("nan")}, "temperature is nan"),
        (f"{__name__}:returns_instead_of_yielding", {}, "not a language model"),
        ("os:sep", {}, "not a language model"),
    ],
)
def test_bad_choices(spec, options, message):
    with pytest.raises(FirstwordError, match=message):
        choose_llm(spec, **options)


def test_a_garbled_key_is_named_but_not_shown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "“sk-secret”")
    with pytest.raises(FirstwordError, match="OPENAI_API_KEY holds") as caught:
        choose_llm("openai")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("localhost:9000", "http://localhost:9000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://localhost/ollama/v1/", "https://localhost/ollama/v1"),
    ],
)
def test_the_forms_of_ollama_host(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert services.ollama("llama3.2").base_url == url
