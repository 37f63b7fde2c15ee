"""The observers in real Pipecat and LiveKit Agents. PIPECAT_PYTHON and LIVEKIT_PYTHON name their environments."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from firstword.pipeline.trace import Record, Turn, read_trace
from firstword.pipeline.trace.livekit import observe
from firstword.pipeline.trace.storage import BackgroundWriter
from tests.agent.profile.planted import results_of
from tests.pipeline.trace.frameworks import REPLY, converse, python_of
from tests.speaking import spoken
from tests.system import require, until

FRAMEWORKS = ("pipecat", "livekit")
STAGES = ("endpoint", "transcribe", "context", "llm_first_token", "tool", "chunk", "tts", "leading_silence", "playback")
PLANTED_MS = 400
TURNS = {
    "warm-up": {},
    "plain": {},
    **{stage: {stage: PLANTED_MS / 1000} for stage in STAGES},
    "holding": {"tool": 0.8, "holding": True},
    "typed": {"typed": True},
    "failed": {"fails": True},
    "interrupted": {"interrupted": True, "length": 4},
    "interrupting": {},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Both at once, since they mostly wait."""
    require(all(map(python_of, FRAMEWORKS)), "PIPECAT_PYTHON and LIVEKIT_PYTHON name no environments: see .ci/run")
    folder = tmp_path_factory.mktemp("observed")
    spoken("Are you open today?")

    def run(name):
        printed, records = converse(python_of(name), name, list(TURNS.values()), folder / name)
        assert printed["refused_hosts"] == []
        assert "observer failed" not in printed["stderr"]
        return dict(zip(TURNS, records, strict=True)), dict(zip(TURNS, printed["heard_ms"], strict=True))

    with ThreadPoolExecutor() as threads:
        return dict(zip(FRAMEWORKS, threads.map(run, FRAMEWORKS), strict=True))


@pytest.mark.peers
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_planted_delay_lands_in_its_wait(runs, framework, stage):
    records, heard = runs[framework]
    turn, plain = records[stage].turn, records["plain"].turn
    grown = {name: ms - plain.waits.get(name, 0) for name, ms in turn.waits.items()}
    assert grown.pop(stage) == pytest.approx(PLANTED_MS, abs=100)
    assert max(grown.values()) < 150
    assert turn.ttfaw_ms == pytest.approx(heard[stage], abs=120)  # their detectors place the end of speech late
    assert (turn.prompt, turn.reply, turn.stall_ms < 100) == ("Is it open?", REPLY, True)


@pytest.mark.peers
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_other_kinds_of_turn(runs, framework):
    records, heard = runs[framework]
    for kind in ("holding", "typed", "interrupting"):
        assert records[kind].turn.ttfaw_ms == pytest.approx(heard[kind], abs=120)
    assert [kind for kind, record in records.items() if record.turn.interrupted] == ["interrupted"]
    assert [kind for kind, record in records.items() if record.turn.error] == ["failed"]
    assert "sk-secret" not in records["failed"].turn.error
    [advice, *_] = results_of([records["chunk"]]).findings({})["advice"]
    assert advice["setting"] == {"pipecat": "text_aggregation_mode", "livekit": "sentence_tokenizer"}[framework]


def test_a_host_that_is_not_what_was_expected_is_not_raised_into(caplog, tmp_path):
    class Session:
        def __init__(self):
            self.handlers = []

        def on(self, name, handler):
            self.handlers.append(handler)

    observe(session := Session(), tmp_path / "t.jsonl")
    for handler in session.handlers:
        handler(object())
    observe(object(), tmp_path / "t.jsonl")
    assert [message[:19] for message in caplog.messages] == ["The observer failed"] * 2  # once for each observer


def test_a_trace_that_cannot_be_written_is_warned_of_and_tried_again(caplog, tmp_path):
    path, before = tmp_path / "later" / "t.jsonl", threading.active_count()
    writer = BackgroundWriter(path)
    for prompt in ("lost", "lost too"):
        writer.write(Record(Turn(prompt=prompt)))
    until(lambda: threading.active_count() <= before)
    path.parent.mkdir()
    writer.write(Record(Turn(prompt="kept")))
    until(lambda: threading.active_count() <= before)
    assert len(caplog.messages) == 1
    assert [record.turn.prompt for record in read_trace(path)] == ["kept"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_exit_waits_for_the_last_turn_but_not_for_a_disk_that_hangs(tmp_path):
    os.mkfifo(tmp_path / "hangs")
    script = """
from firstword.pipeline.trace import Record, Turn, storage
storage.EXIT_WITHIN_S = 0.5
for name in ("hangs", "t.jsonl"):
    storage.BackgroundWriter(name).write(Record(Turn(prompt="last")))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)
    assert [record.turn.prompt for record in read_trace(tmp_path / "t.jsonl")] == ["last"]
