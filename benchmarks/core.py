"""The voice's start against piper-tts, stalls with the embedded LLM, and import time against RealtimeTTS.

    uv run benchmarks/core.py [--environments FOLDER]

It uses the environments that benchmarks/peers/compare.py sets up.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from pathlib import Path

import anyio
import numpy as np

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.inference.cache import download

PEERS = Path(__file__).parent / "peers"
REPEATS = 30
REST_S = 0.2  # as between turns, so that neither side is timed with hot caches
TWENTY_WORDS = (
    "The old ferry leaves the harbour every morning at sunrise and comes back with fresh bread just before the rain."
)
PIPER_TTS = """
import sys, time
from piper import PiperVoice
voice, times = PiperVoice.load(sys.argv[1]), []
for _ in range(int(sys.argv[3]) + 1):
    time.sleep(float(sys.argv[4]))
    began = time.perf_counter()
    next(iter(voice.synthesize(sys.argv[2])))
    times.append((time.perf_counter() - began) * 1000)
print(times[1:])
"""
IMPORT = "import time; began = time.perf_counter(); {}; print((time.perf_counter() - began) * 1000)"


def output_of(python: Path | str, code: str, *arguments: object) -> str:
    command = [str(python), "-P", "-c", f"import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'\n{code}"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, check=True).stdout


def compare(what: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    mine, other = np.median(ours), np.median(theirs)
    print(f"{what}: {mine:.1f} ms against {peer}'s {other:.1f} ms at p50, a ratio of {mine / other:.2f}", flush=True)


async def first_audio() -> list[float]:
    times = []
    async with Agent(False, sink=SimulatedSink()) as agent:
        for _ in range(REPEATS):
            await anyio.sleep(REST_S)
            times.append((await agent.say(TWENTY_WORDS)).first_byte_ms)
    return times


async def stalls(llm: str) -> None:
    prompts = [json.loads(line)["prompt"] for line in (PEERS / "replies.jsonl").read_text().splitlines()]
    turns = []
    async with Agent(llm, sink=SimulatedSink()) as agent:
        gc.freeze()
        for prompt in prompts:
            await anyio.sleep(1.5)  # a person's turn, during which the model reads the history
            turns.append(await agent.reply(prompt))
    p50, p95 = np.percentile([turn.ttfaw_ms for turn in turns], [50, 95])
    stalled = [turn.stall_ms for turn in turns if turn.stall_ms]
    print(f"{llm}: TTFAW {p50:.0f} ms at p50 and {p95:.0f} at p95; {len(stalled)} of {len(turns)} stalled {stalled}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=Path, default=PEERS)
    peer = parser.parse_args().environments / ".venv-realtimetts/bin/python"

    stem = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    graph, _ = (download("rhasspy/piper-voices", name) for name in (stem, f"{stem}.json"))
    theirs = json.loads(output_of(peer, PIPER_TTS, graph, TWENTY_WORDS, REPEATS, REST_S))
    compare("First audio of 20 words", anyio.run(first_audio), "piper-tts", theirs)

    time.sleep(REST_S)
    imports = {sys.executable: "from firstword.agent import Agent", peer: "from RealtimeTTS import TextToAudioStream"}
    times = [[float(output_of(python, IMPORT.format(line))) for python, line in imports.items()] for _ in range(9)]
    compare("Import", [ours for ours, _ in times], "RealtimeTTS", [theirs for _, theirs in times])

    anyio.run(stalls, "local")


if __name__ == "__main__":
    main()
