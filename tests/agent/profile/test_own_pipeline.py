"""Runs the example in the environment that OWN_PIPELINE_PYTHON names: see docs/traces.md for how to make it."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.llm_server import LLMServer

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_pipeline.py"
PYTHON = os.environ.get("OWN_PIPELINE_PYTHON") and Path(os.environ["OWN_PIPELINE_PYTHON"]).absolute()
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.mark.skipif(not PYTHON, reason="OWN_PIPELINE_PYTHON names no Python that has piper-tts")
def test_the_example_gives_a_trace_that_profile_reads(profile):
    from huggingface_hub import hf_hub_download

    _, voice = (hf_hub_download("rhasspy/piper-voices", name) for name in (f"{VOICE}.json", VOICE))
    with LLMServer("The moon pulls on the sea.") as server:
        subprocess.run([PYTHON, EXAMPLE, "--url", server.url, "--model", "any", "--voice", voice], check=True)
    assert profile("own.jsonl", "--report", "report.html", "--json") == 0
    assert (profile.json["turns"], profile.json["failed"], profile.json["ttfaw_ms"]["n"]) == (3, 0, 2)
    assert list(profile.json["waits"])[:4] == ["llm_first_token", "chunk", "tts", "leading_silence"]
