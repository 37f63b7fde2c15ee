"""Measures what the observers add to TTFAW in real Pipecat and LiveKit Agents, as their own speaker hears it.

    PIPECAT_PYTHON=.venv-pipecat/bin/python LIVEKIT_PYTHON=.venv-livekit/bin/python python benchmarks/observers.py

.ci/run makes those environments. Runs with the observer and without take turns to go first. The prompts are typed
while the microphone runs, since a detector's 32 ms steps would hide a difference this small. It takes about 5 minutes.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.pipeline.trace.frameworks import converse, python_of

TURN = {"typed": True, "llm_first_token": 0.2, "chunk": 0.12, "tts": 0.06}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--turns", type=int, default=12, help="in each run")
    parser.add_argument("--only", choices=["pipecat", "livekit"])
    options = parser.parse_args()
    for framework in [options.only] if options.only else ["pipecat", "livekit"]:
        python = python_of(framework) or sys.exit(f"set {framework.upper()}_PYTHON")
        heard: dict[str | None, list[float]] = {None: [], "turns.jsonl": []}
        for number in range(options.rounds):
            for trace in list(heard)[:: -1 if number % 2 else 1]:
                with tempfile.TemporaryDirectory() as folder:
                    printed, _ = converse(python, framework, [TURN] * (options.turns + 1), Path(folder), trace=trace)
                heard[trace] += printed["heard_ms"][1:]
        plain, observed = map(statistics.median, heard.values())
        figures = {"plain_p50_ms": plain, "observed_p50_ms": observed, "added_percent": (observed / plain - 1) * 100}
        rounded = {name: round(value, 2) for name, value in figures.items()}
        print(json.dumps({"framework": framework, "turns": len(heard[None]), **rounded}), flush=True)


if __name__ == "__main__":
    main()
