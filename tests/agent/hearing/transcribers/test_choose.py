import subprocess
import sys

import numpy as np
import pytest

from firstword.agent.hearing.transcribers import Whisper, choose_transcriber, services
from firstword.agent.hearing.transcribers.conformance import CHECKS, Utterance
from firstword.pipeline.errors import FirstwordError
from tests.agent.hearing.transcribers.conftest import SERVICES
from tests.agent.hearing.transcribers.servers import said

PLUGIN = """
async def transcribe(samples):
    return f"{len(samples)} samples"

class Counter:
    async def __call__(self, samples):
        return await transcribe(samples)

def blocking(samples):
    return ""
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "my_ears.py").write_text(PLUGIN)
    (info := tmp_path / "my_ears-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-ears\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[firstword.transcribers]\nears = my_ears:transcribe\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_ears", None)


@pytest.mark.parametrize("spec", ["whisper:openai/whisper-base", "whisper", " whisper:not/fetched-yet "])
def test_whisper(spec):
    assert isinstance(choose_transcriber(spec), Whisper)


def test_choosing_imports_nothing_heavy():
    program = """
import os, sys
import firstword.agent
before = set(sys.modules)
from firstword.agent.hearing.transcribers import choose_transcriber
os.environ.update(OPENAI_API_KEY="k", DEEPGRAM_API_KEY="k")
for spec in ("whisper", "openai", "deepgram"):
    choose_transcriber(spec)
print(*{"onnx", "onnxruntime", "openai", "tokenizers", "websockets"} & (set(sys.modules) - before))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.anyio
@pytest.mark.parametrize("spec", ["my_ears:transcribe", "my_ears:Counter", "ears"])
async def test_a_plug_in(plugin, spec):
    assert await choose_transcriber(spec)(np.zeros(3, np.float32)) == "3 samples"


@pytest.mark.parametrize(
    ("spec", "language", "words"),
    [
        ("wisper", "en", "unknown transcriber 'wisper'; choose whisper.*azure, wyoming://HOST:PORT, ears"),
        ("", "en", "unknown transcriber"),
        ("my_ears:blocking", "en", "async def transcribe"),
        ("http://", "en", "not a valid address"),
        ("whisper", "en&x=1", "not a language code"),
    ],
)
def test_a_bad_choice(plugin, spec, language, words):
    with pytest.raises(FirstwordError, match=words):
        choose_transcriber(spec, language=language)


@pytest.mark.parametrize("service", SERVICES)
def test_a_missing_key_names_its_variable(service):
    with pytest.raises(FirstwordError, match=f"needs a key; set {SERVICES[service][1]}"):
        choose_transcriber(service)


def test_azure_needs_regions(monkeypatch):
    monkeypatch.setenv("AZURE_SPEECH_KEY", "k")
    with pytest.raises(FirstwordError, match="AZURE_SPEECH_REGION"):
        choose_transcriber("azure")
    monkeypatch.setenv("AZURE_SPEECH_REGION", "westeurope")
    assert services.azure().base_url == "https://westeurope.stt.speech.microsoft.com"
    with pytest.raises(FirstwordError, match="sv-SE"):
        choose_transcriber("azure", language="sv")


@pytest.mark.anyio
@pytest.mark.parametrize("check", CHECKS)
async def test_each_check_fails_a_transcriber_that_makes_words_up(check):
    class MakesWordsUp:
        async def __call__(self, samples):
            return "Thanks for watching!"

        def begin(self):
            pass

        def feed(self, samples):
            pass

        def start_transcription(self):
            return self

        draft = final = __call__

    with pytest.raises(AssertionError, match="Thanks for watching"):
        await check(MakesWordsUp(), Utterance(said("open"), "open"), Utterance(said("close"), "close"))
