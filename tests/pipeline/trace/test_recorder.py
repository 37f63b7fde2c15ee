import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from firstword.pipeline.trace import read_trace, record_turn, stage, start_turn

RATE = 8000
SOUND = np.concatenate([np.zeros(RATE // 50), np.full(RATE * 2 // 25, 0.25)])  # 20 ms of silence, 80 ms of sound


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=50.0, unix=lambda: 1_700_000_000.0 + clock.now)
    fake = SimpleNamespace(perf_counter=lambda: clock.now, time=clock.unix)
    monkeypatch.setattr("firstword.pipeline.trace.recorder.time", fake)
    return clock


@pytest.mark.parametrize("audio", [SOUND, (SOUND * 32767).astype(np.int16), (SOUND * 32767).astype("<i2").tobytes()])
def test_plain_code_gets_the_same_waterfall(clock, tmp_path, audio):
    with record_turn(tmp_path / "t.jsonl", prompt="Hi") as recorder:
        with stage("retrieval"):
            clock.now += 0.03
        clock.now += 0.2
        recorder.token("Hello")
        clock.now += 0.5
        recorder.token(" there.")
        with recorder.stage("tts"):
            clock.now += 0.1
        recorder.audio(audio, RATE, latency_ms=10)
        clock.now += 0.25
        recorder.audio(audio, RATE)
    [saved] = read_trace(tmp_path / "t.jsonl")
    assert saved.turn.summary() == recorder.turn.summary()
    waits = {"retrieval": 30, "llm_first_token": 200, "chunk": 500, "tts": 100, "leading_silence": 20, "playback": 10}
    assert list(saved.turn.waits.items()) == [*waits.items(), ("other", 0)]
    assert (saved.turn.ttfaw_ms, saved.turn.stall_ms, saved.turn.reply) == (860, 150, "Hello there.")


def test_silence_does_not_stop_the_clock(clock):
    with record_turn() as recorder:
        recorder.audio(np.zeros(RATE // 10), RATE)
        clock.now += 0.4
        recorder.audio(SOUND, RATE)
    assert (recorder.turn.ttfaw_ms, recorder.turn.stall_ms) == (420, 0)


def test_a_turn_that_raises_is_saved_as_failed(tmp_path):
    with pytest.raises(ValueError, match="mono"), record_turn(tmp_path / "t.jsonl") as recorder:
        recorder.audio(np.zeros((100, 2)), RATE)
    [saved] = read_trace(tmp_path / "t.jsonl")
    assert "mono" in saved.turn.error


def test_it_needs_no_library_but_numpy_and_anyio():
    script = """
import sys
sys.modules.update(dict.fromkeys(["onnxruntime", "onnx", "soxr", "sounddevice", "pydantic", "opentelemetry", "rich"]))
from firstword.pipeline.trace import record_turn
with record_turn() as recorder:
    recorder.audio(b"\\x00\\x40" * 800, 8000)
print(recorder.turn.ttfaw_ms is not None)
"""
    assert subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True).stdout == "True\n"


def test_a_turn_starts_in_the_past_and_is_marked_from_other_threads(clock, tmp_path):
    def later(seconds, call, *arguments, **keywords):
        clock.now += seconds
        thread = threading.Thread(target=call, args=arguments, kwargs=keywords)
        thread.start()
        thread.join()

    recorder = start_turn(tmp_path / "t.jsonl", started=clock.unix() - 0.25, variant="new")
    recorder.begin("transcribe")
    later(0.3, recorder.end, "transcribe", at=clock.unix() + 0.1)
    later(0, recorder.token, "Hello")
    later(0.05, recorder.begin, "tts")
    later(0.05, recorder.begin, "tts")
    later(0.05, recorder.audio, SOUND, RATE)
    later(0.1, recorder.audio, np.repeat(SOUND, 2), 2 * RATE)
    later(0.15, recorder.audio, SOUND, RATE)
    later(0, recorder.finish, interrupted=True)
    recorder.token("too late")
    recorder.finish(error="too late")

    [saved] = read_trace(tmp_path / "t.jsonl")
    waits = {"endpoint": 250, "transcribe": 100, "llm_first_token": 200, "chunk": 50, "tts": 100, "leading_silence": 20}
    assert saved.turn.waits == waits | {"playback": 0, "other": 0}
    assert (saved.turn.stall_ms, saved.turn.reply, saved.turn.interrupted, saved.variant) == (50, "Hello", True, "new")
    assert saved.turn.summary() == recorder.turn.summary()


def test_a_start_on_another_clock_is_refused():
    with pytest.raises(ValueError, match=r"time\.time"):
        start_turn(started=1234.5)
