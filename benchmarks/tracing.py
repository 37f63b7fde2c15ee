"""Measures what tracing costs, how true a replay is, and how summing up a trace scales.

    python benchmarks/tracing.py [--turns 40] [--saved 100000]

It prints one JSON line for each. The largest trace takes about 400 MB in the temporary folder. Needs Linux or macOS.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import anyio

from firstword.agent import Agent
from firstword.agent.profile.prompts import BUILT_IN, read_prompts
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.trace.marks import Marks, stage

PROFILE = (sys.executable, "-m", "firstword.agent.cli", "profile", "--json")


async def overhead(trace: Path, turns: int) -> dict[str, Any]:
    """The same prompts, with a trace and a budget and without, taking turns to go first."""
    times: dict[Agent, list[float]] = {}
    async with (
        Agent("paced", sink=SimulatedSink()) as plain,
        Agent("paced", sink=SimulatedSink(), trace=trace, budgets={"ttfaw": 60_000}) as traced,
    ):
        for number, prompt in zip(range(turns), itertools.cycle(read_prompts(BUILT_IN))):
            for agent in (plain, traced) if number % 2 else (traced, plain):
                agent.forget()
                turn = await agent.reply(prompt)
                if turn.ttfaw_ms is None:
                    sys.exit(f"a turn failed: {turn.error}")
                times.setdefault(agent, []).append(turn.ttfaw_ms)
    added = statistics.median(on - off for on, off in zip(times[traced], times[plain], strict=True))
    untraced = statistics.median(times[plain])
    marked = sum(span.start_ms < (turn.ttfaw_ms or 0) for span in turn.spans)
    return {
        "pairs": turns,
        "untraced_p50_ms": untraced,
        "added_ms": added,
        "added_percent": added / untraced * 100,
        "marks_ms": marked * mark_ms(),  # stages are marked with or without a trace, so the pairs cannot show this
    }


def mark_ms(count: int = 1_000) -> float:
    with Marks(anyio.current_time).current():
        began = time.perf_counter()
        for _ in range(count):
            with stage("tts"):
                pass
        return (time.perf_counter() - began) * 1000 / count


def replay(trace: Path) -> dict[str, Any]:
    found = json.loads(subprocess.run([*PROFILE, "--replay", trace], stdout=subprocess.PIPE, check=True).stdout)
    recorded, replayed = (variant["ttfaw_ms"]["p50"] for variant in found["variants"])
    return {"recorded_p50_ms": recorded, "replayed_p50_ms": replayed, "off_percent": (replayed / recorded - 1) * 100}


def summary(trace: Path, turns: int) -> dict[str, Any]:
    """The recorded turns, repeated, through the whole command in a process of its own."""
    large = trace.with_name("large.jsonl")
    with large.open("w") as file:
        file.writelines(itertools.islice(itertools.cycle(trace.read_text().splitlines(keepends=True)), turns))
    began = time.perf_counter()
    with subprocess.Popen([*PROFILE, large], stdout=subprocess.PIPE) as child:
        assert child.stdout
        found = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    return {
        "turns": found["turns"],
        "file_mb": large.stat().st_size / 1e6,
        "seconds": time.perf_counter() - began,
        "peak_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }


def show(name: str, figures: dict[str, Any]) -> None:
    print(json.dumps({"measure": name} | {key: round(value, 2) for key, value in figures.items()}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=40, help="spoken turns, with and without tracing")
    parser.add_argument("--saved", type=int, default=100_000, help="turns in the largest trace")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        show("overhead", anyio.run(overhead, options.record, options.turns))
        return
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "turns.jsonl")
        # A child's peak memory starts from its parent's, so this process must never load a voice.
        subprocess.run([sys.executable, __file__, "--turns", str(options.turns), "--record", trace], check=True)
        show("replay", replay(trace))
        for share in (4, 2, 1):
            show("summary", summary(trace, options.saved // share))


if __name__ == "__main__":
    main()
