"""The peers' benchmark, with no peer installed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from firstword.pipeline.inference import cache
from firstword.tts.piper import files

pytestmark = pytest.mark.peers

COMPARE = Path(__file__).parents[1] / "benchmarks/peers/compare.py"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.fixture
def environments(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The voice, already converted, and a Pipecat environment that has no Python in it."""
    voice = tmp_path / "voices" / VOICE
    voice.parent.mkdir(parents=True)
    for name in (VOICE, f"{VOICE}.json"):
        (tmp_path / "voices" / name).symlink_to(cache.download(files.HUB_REPO, name))
    converted = files.prepared(voice.stem)
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))
    entry = files.cache_entry(str(voice))
    entry.parent.mkdir(parents=True)
    entry.symlink_to(converted)
    (tmp_path / ".venv-pipecat").mkdir()
    return tmp_path


def test_firstword_is_timed_and_tabled_though_a_peer_fails(
    environments: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    replies, results = tmp_path / "replies.jsonl", tmp_path / "results"
    replies.write_text(json.dumps({"prompt": "Is it far?", "reply": "It is just down the road."}))
    monkeypatch.setenv("REPLIES", str(replies))
    options = ["--only", "pipecat:default", "firstword:default", "--environments", environments, "--results", results]

    run = subprocess.run([sys.executable, COMPARE, *options], capture_output=True, text=True, timeout=120)

    assert run.returncode == 1, run.stderr
    table = (results / "table.md").read_text()
    assert table == run.stdout
    peer, ours = table.splitlines()[2:4]
    assert peer.startswith("| Pipecat |") and "| failed |" in peer
    assert ours.startswith("| firstword ") and ours.endswith("| 1 of 1 |"), table
    assert "its own `ttfaw_ms`" in table
    (turn,) = json.loads((results / "firstword-default.json").read_text())["turns"]
    assert turn["ttfaw_ms"] > 200  # no word can be heard before the server's first token
