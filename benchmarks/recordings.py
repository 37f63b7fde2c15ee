"""Measures `firstword profile --recording`: how true its times are, and what a long recording costs.

    python benchmarks/recordings.py accuracy FOLDER [--half 0|1] [--turns 150] [--line NAME]
    python benchmarks/recordings.py scale FOLDER [--hours 1 10]

FOLDER holds recordings of real speech, and orders.jsonl with the `file` and the `end` of speech of each. They are the
caller, and a local voice, the same in every run, is the agent. Calls are 8 kHz mu-law, with gaps of 0.2 to 3 s.
`scale` needs Linux, and 60 MB in the temporary folder for each hour.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import anyio
import numpy as np
import soundfile
import soxr

sys.path.insert(0, str(Path(__file__).parents[1]))

from firstword.agent import Agent
from firstword.agent.profile.recordings import recorded_turns
from firstword.agent.profile.texts import varied_texts
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.audio.onset import OnsetDetector
from firstword.tts.piper import PiperVoice
from tests.agent.profile.planted_calls import AGENT, CALLER, RATE, Line, PlantedCall, chime, music

TURNS_IN_A_CALL = 10
LINES = {
    "clean": Line(),
    "usual": Line(noise_db=-50, echo_db=-20),
    "noisy": Line(noise_db=-42, echo_db=-15, delay_s=0.25, hum_db=-40),
    "very noisy": Line(noise_db=-35, echo_db=-15),
    "loud late echo": Line(noise_db=-55, echo_db=-8, delay_s=0.6),
    "room echo": Line(noise_db=-50, echo_db=-15, room_s=0.3),
    "drifting echo": Line(noise_db=-50, echo_db=-18, delay_s=0.2, wander_s=0.005),
    "quiet": Line(noise_db=-50, echo_db=-20, gain_db=-20),
    "chimes and music": Line(noise_db=-50, echo_db=-20),
}


@cache
def answers() -> list[tuple[np.ndarray, float]]:
    """Each with the time of its first audible 5 ms on a telephone, where the hiss of an "s" is not."""

    async def speak() -> list[np.ndarray]:
        blocks, said = [], []
        sink = SimulatedSink(lambda block, rate: blocks.append((block, rate)))
        async with Agent(False, PiperVoice(noise=False), sink=sink) as agent:
            for text in varied_texts(30):
                await agent.say(" ".join(text.split()[:12]))
                said.append(soxr.resample(np.concatenate([block for block, _ in blocks]), blocks[0][1], RATE))
                blocks.clear()
        return said

    found = []
    for samples in anyio.run(speak):
        onset = OnsetDetector(8000)
        onset.feed(soxr.resample(samples, RATE, 8000))
        found.append((samples, (onset.index or 0) / 8000))
    return found


def planted(folder: Path, rows: list[dict[str, Any]], seed: int, *, sounds: bool) -> tuple[PlantedCall, np.ndarray]:
    """A call, and each turn's end of speech and gap. The caller's level is that of a phone line, give or take."""
    random, call, truth = np.random.default_rng(seed), PlantedCall(), []
    now = call.add(AGENT, 0.5, answers()[1][0])
    for row in rows:
        request, rate = soundfile.read(folder / row["file"], dtype="float32")
        request = soxr.resample(request, rate, RATE) * random.uniform(0.3, 0.7) / np.abs(request).max()
        now += random.uniform(0, 1)
        call.add(CALLER, now, request)
        end, gap = now + row["end"], random.uniform(0.2, 3)
        if sounds and gap > 0.7:
            sound = music(gap - 0.2 - random.uniform(0, 0.3), seed + len(truth)) if gap > 1.5 else chime()
            call.add(AGENT, end + 0.2, sound)
        answer, onset = answers()[random.integers(len(answers()))]
        now = call.add(AGENT, end + gap - onset, answer)
        truth.append((end, gap))
    return call, np.array(truth)


def accuracy(folder: Path, rows: list[dict[str, Any]], name: str, scratch: Path) -> dict[str, Any]:
    errors, invented, other = [], 0, 0
    for seed in range(0, len(rows), TURNS_IN_A_CALL):
        call, truth = planted(folder, rows[seed : seed + TURNS_IN_A_CALL], seed, sounds=name == "chimes and music")
        left = set(range(len(truth)))
        for record in recorded_turns(call.save(scratch / "call.wav", LINES[name])):
            assert record.call
            nearest = int(np.abs(truth[:, 0] - record.call.at_ms / 1000).argmin())
            if nearest not in left or abs(truth[nearest, 0] - record.call.at_ms / 1000) > 1:
                invented += 1
            elif record.turn.ttfaw_ms is not None:
                left.remove(nearest)
                errors.append(record.turn.ttfaw_ms - truth[nearest, 1] * 1000)
            other += bool(record.turn.interrupted or record.call.talk_over_ms or record.turn.stall_ms)
    p50, p95 = np.percentile(np.abs(errors), (50, 95)).round(1)
    counts = {"turns": len(rows), "found": len(errors), "invented": invented, "false_events": other}
    return {"line": name, **counts, "error_p50_ms": p50, "error_p95_ms": p95, "bias_ms": np.median(errors).round(1)}


def scale(folder: Path, rows: list[dict[str, Any]], hours: list[float], scratch: Path) -> Iterator[dict[str, Any]]:
    call, truth = planted(folder, rows[:40], 0, sounds=False)
    piece, rate = soundfile.read(call.save(scratch / "piece.wav", LINES["usual"]), dtype="int16")
    for length in hours:
        repeats = round(length * 3600 * rate / len(piece))
        with soundfile.SoundFile(scratch / "long.wav", "w", rate, 2, "ULAW") as file:
            for _ in range(repeats):
                file.write(piece)
        # A child inherits its parent's peak memory, so a small process stands between them.
        command = [sys.executable, "-m", "firstword", "profile", "--recording", str(scratch / "long.wav"), "--json"]
        began = time.perf_counter()
        ran = subprocess.run([sys.executable, "-c", MEASURED, *command], capture_output=True, text=True, check=True)
        found, (cpu_s, peak_kb) = map(json.loads, ran.stdout.splitlines())
        yield {
            "hours": round(repeats * len(piece) / rate / 3600, 2),
            "planted": repeats * len(truth),
            "turns": found["turns"],
            "seconds": round(time.perf_counter() - began, 1),
            "cpu_s": round(cpu_s, 1),
            "peak_mb": round(peak_kb / 1024),
        }


MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "scale"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", type=int, choices=[0, 1], default=1, help="every other recording, from this one")
    parser.add_argument("--turns", type=int, default=150)
    parser.add_argument("--line", choices=LINES, action="append")
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    options = parser.parse_args()
    rows = [json.loads(line) for line in (options.folder / "orders.jsonl").read_text().splitlines()]
    rows = rows[options.half :: 2][: options.turns]
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "scale":
            results = scale(options.folder, rows, options.hours, Path(scratch))
        else:
            results = (accuracy(options.folder, rows, name, Path(scratch)) for name in options.line or LINES)
        for result in results:
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
