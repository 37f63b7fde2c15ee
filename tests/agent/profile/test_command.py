import csv
import json
import signal
import subprocess
import sys
import wave
from pathlib import Path

import pytest
import soundfile

from firstword.pipeline.trace import read_trace
from tests.agent.profile import planted
from tests.agent.profile.planted import QUICK, RATE, REPLY, record, save
from tests.speaking import silence, spoken


def test_a_run_saves_what_a_later_reading_finds(profile):
    assert profile(*QUICK, "--turns", 3, "--trace", "t.jsonl", "--json") == 0
    ran = profile.json
    assert (ran["output"], ran["turns"], ran["ttfaw_ms"]["n"]) == ("simulated", 3, 3)
    assert profile("t.jsonl", "--json") == 0
    assert profile.json == ran | {"output": "trace"}
    assert profile("--replay", "t.jsonl", *QUICK[2:], "--json") == 0
    assert [(each["name"], each["turns"]) for each in profile.json["variants"]] == [("recorded", 3), ("replayed", 3)]


def test_the_ladder_is_shown_and_reported(profile):
    assert profile(*QUICK, "--ladder", "--turns", 1, "--report", "r.html") == 0
    page = Path("r.html").read_text(encoding="utf-8")
    for said in ("simulated timeline", "tokens streamed", "OS file cache stay warm", "llm_first_token"):
        assert said in profile.out
        assert said in page
    assert 'src="data:audio/' in page


def test_voices_of_different_rates_are_compared_into_one_wav(profile):
    finer = f"voice={planted.__name__}:finer_voice"
    assert profile(*QUICK, "--compare", finer, "--turns", 1, "--out", "o.wav", "--report", "r.html", "--json") == 0
    assert [each["name"] for each in profile.json["variants"]] == ["baseline", finer]
    with wave.open("o.wav") as wav:
        assert wav.getnframes() / RATE == pytest.approx(2 * 0.3 * len(REPLY.split()), abs=0.1)


def test_the_turns_can_go_into_an_mp3(profile):
    assert profile(*QUICK, "--turns", 2, "--out", "o.mp3") == 0
    sound = soundfile.info("o.mp3")
    assert (sound.format, len(soundfile.read("o.mp3")[0]) / sound.samplerate) == (
        "MP3",
        pytest.approx(2 * 0.3 * len(REPLY.split()), abs=0.3),
    )


def test_the_voice_alone_needs_no_llm(profile):
    assert profile(*QUICK[2:], "--voice-only", "--turns", 3, "--json") == 0
    assert profile.json["last_sample_ms"]["n"] == 3


def test_a_run_in_which_every_turn_fails_is_a_failure(profile):
    assert profile("--llm", f"{planted.__name__}:broken_llm", *QUICK[2:], "--turns", 2, "--report", "r", "--json") == 1
    assert (profile.json["failed"], profile.json["ttfaw_ms"]) == (2, None)
    assert "every turn failed" in profile.err
    assert "out of order" in Path("r").read_text(encoding="utf-8")


def test_a_trace_with_a_variant_that_only_failed_is_reported_on(profile):
    assert profile(Path(__file__).parents[2] / "released" / "trace-1.jsonl", "--report", "r.html") == 0
    assert "1 failed: failed; the trace leaves out" in profile.out
    assert profile(save("t.jsonl", [record(variant="a", error="no"), record(variant="b")]), "--json") == 0
    assert (profile.json["name"], profile.json["variants"][0]["failed"]) == ("b", 1)


@pytest.mark.parametrize(("budget", "status"), [("ttfaw=300", 0), ("ttfaw=200", 1), ("tss=300", 1)])
def test_a_budget_sets_the_exit_status(profile, budget, status):
    assert profile(save("t.jsonl", [record()]), "--budget", budget) == status


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("--prompts", "empty.txt"), "is empty"),
        (("--report", "nowhere/r.html"), "cannot write"),
        (("--csv", "."), "is a folder"),
        (("--out", "o.ogg"), ".wav or .mp3"),
        (("--trace", "kept.html"), "other than a trace"),
        (("--prompts", "empty.txt", "--csv", "empty.txt"), "are both"),
        (("--turns", "0"), "1 or more"),
        (("--compare", "voice"), "bad --compare"),
        (("--compare", "chunkin=whole"), "did you mean 'chunking'"),
        (("--compare", "buffer_ms=10"), "--play"),
        (("--ladder", "--voice-only"), "do not go together"),
        (("--compare", "llm=nonesuch"), "unknown LLM"),
        (("empty.txt",), "only read"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(profile, tmp_path, arguments, says):
    Path("empty.txt").touch()
    Path("kept.html").write_text("an earlier report")
    report = () if {"--report", "--trace"} & set(arguments) else ("--report", "kept.html")
    assert profile(*QUICK, *report, *arguments) == 1
    [complaint] = [line for line in profile.err.splitlines() if line.startswith("firstword:")]
    assert says in complaint
    assert profile.out == ""
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "empty.txt": "",
        "kept.html": "an earlier report",
    }


def test_a_trace_without_text_cannot_be_replayed(profile):
    assert profile(*QUICK, "--turns", 1, "--trace", "t.jsonl", "--no-trace-text") == 0
    assert profile("--replay", "t.jsonl", *QUICK[2:]) == 1
    assert "--no-trace-text" in profile.err


def test_csv_keeps_text_from_becoming_a_formula(profile):
    turns = [record(prompt="=1+1", reply=" @SUM(A1)", heard='a,"b"\nc'), record({"late": 3.0}, error="-2+3")]
    assert profile(save("t.jsonl", turns), "--csv", "t.csv") == 0
    with Path("t.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["prompt"], first["reply"], first["heard"]) == ("'=1+1", "' @SUM(A1)", 'a,"b"\nc')
    assert (second["error"], first["wait_late_ms"], second["wait_late_ms"]) == ("'-2+3", "", "3.0")


def test_perfetto_gets_the_waits_end_to_end_in_microseconds(profile):
    assert profile(save("t.jsonl", [record(tokens=[(200.0, "Hi")])]), "--perfetto", "p.json") == 0
    events = json.loads(Path("p.json").read_text())["traceEvents"]
    [waits] = [event["tid"] for event in events if event.get("args") == {"name": "waits"}]
    slices = [(each["name"], each["ts"], each["dur"]) for each in events if each["ph"] == "X" and each["tid"] == waits]
    assert slices == [("llm_first_token", 0, 200_000), ("tts", 200_000, 50_000)]
    assert [(each["name"], each["ts"]) for each in events if each["ph"] == "i"] == [("Hi", 200_000)]


STOPS_ON_THE_THIRD = """
import anyio
import numpy as np
from firstword.tts import FunctionVoice

calls = []

async def llm(messages):
    calls.append(messages)
    if len(calls) == 3:
        print("waiting", flush=True)
        await anyio.sleep_forever()
    yield "Yes."

async def hum(text):
    yield np.full(800, 0.2, np.float32)

voice = FunctionVoice(hum, 8000)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_reports_the_turns_done_so_far(tmp_path):
    (tmp_path / "stops.py").write_text(STOPS_ON_THE_THIRD)
    flags = ["--llm", "stops:llm", "--voice", "stops:voice", "--json", "--trace", "t.jsonl", "--report", "r.html"]
    command = [sys.executable, "-m", "firstword.agent.cli", "profile", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert "waiting\n" in child.stderr
        child.send_signal(signal.SIGINT)
        out, err = child.communicate(timeout=60)
    assert child.returncode == 130
    assert (json.loads(out)["turns"], json.loads(out)["failed"]) == (2, 0)
    assert "after 2 whole turn" in err
    assert len(list(read_trace(tmp_path / "t.jsonl"))) == 2
    assert "2 turns" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_recordings_are_prompts(profile, tmp_path):
    (tmp_path / "said").mkdir()
    soundfile.write(tmp_path / "said" / "thanks.flac", spoken("Thank you."), 16_000)
    soundfile.write(tmp_path / "said" / "silence.wav", silence(0.1), 16_000)
    assert profile(*QUICK, "--prompts", "said", "--trace", "t.jsonl") == 0
    silent, said = (record.turn for record in read_trace(tmp_path / "t.jsonl"))
    assert silent.error == "no speech was found in silence.wav"
    assert "thank" in said.prompt.lower()
    assert set(list(said.waits)[:2]) == {"endpoint", "transcribe"}  # either may begin first
