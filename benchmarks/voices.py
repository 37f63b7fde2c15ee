"""Local voices side by side: first audible sample, speed against real time, peak memory, and stalls.

    uv run benchmarks/voices.py [SPEC ...] [--precision int8] [--turns 12]

Each voice runs in a process of its own. Word errors come from benchmarks/quality/voices.py.
"""

import argparse
import gc
import json
import math
import resource
import subprocess
import sys
import time

import anyio
import numpy as np

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink
from firstword.tts import choose_voice
from firstword.tts.conformance import Collector, phrase, speak

VOICES = ("piper:en_US-ljspeech-medium", "piper:en_US-john-medium", "piper:en_GB-cori-high", "kokoro", "espeak")
SENTENCES = (  # ten words each, with no comma
    "The old ferry leaves the harbour every morning at sunrise.",
    "Most of the apples were picked before the first frost.",
    "She found her keys under a pile of old letters.",
    "A warm wind blew across the fields all day long.",
    "Please put the blue folder back on the top shelf.",
)
ROW = "{first_ms:.0f} ms | {speed:.1f}× | {peak_mb:.0f} MB | {ttfaw_ms:.0f} ms | {stalled} of {turns} | {most:.0f} ms"
REST_S = 0.2  # as between turns, so that nothing is timed with hot caches


class Unhurried(Collector):
    deadline = math.inf


async def measure(spec: str, options: argparse.Namespace) -> dict[str, float]:
    voice = choose_voice(spec)
    async with Agent("paced", voice, sink=SimulatedSink(), device=options.device, precision=options.precision) as agent:
        if not options.turns:
            return {}
        gc.freeze()
        said, replies = [], []
        for turn in range(options.turns):
            await anyio.sleep(REST_S)
            said.append(await agent.say(SENTENCES[turn % len(SENTENCES)]))
        began = time.perf_counter()
        speech = await speak(voice, [phrase(text) for text in SENTENCES], Unhurried(voice.sample_rate))
        speed = speech.duration / (time.perf_counter() - began)
        for turn in range(options.turns):
            await anyio.sleep(REST_S)
            replies.append(await agent.reply(f"Question {turn}?"))
    if errors := [turn.error for turn in said + replies if turn.error]:
        sys.exit(errors[0])
    return {
        "first_ms": np.median([turn.ttfaw_ms for turn in said]),
        "speed": speed,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        "ttfaw_ms": np.median([turn.ttfaw_ms for turn in replies]),
        "stalled": sum(turn.stall_ms > 0 for turn in replies),
        "most": max(turn.stall_ms for turn in replies),
    }


def row(spec: str, options: argparse.Namespace) -> str:
    command = [sys.executable, "-P", __file__, spec, "--alone", "--device", options.device]
    for turns in (0, options.turns):  # the first only converts, which would count as its peak memory
        arguments = ["--precision", options.precision, "--turns", str(turns)]
        result = subprocess.run([*command, *arguments], capture_output=True, text=True)
        if result.returncode:
            return f"failed: {result.stderr.strip().rpartition(chr(10))[2]}"
    return ROW.format(turns=options.turns, **json.loads(result.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", nargs="*", default=VOICES, metavar="SPEC")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=12)
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.alone:
        print(json.dumps(anyio.run(measure, options.voices[0], options)))
        return
    print("| Voice | First audible sample | Speed | Peak memory | Paced TTFAW | Replies stalled | Most in one reply |")
    print("|---" * 7 + "|")
    for spec in options.voices:
        print(f"| `{spec}`, {options.precision} | {row(spec, options)} |", flush=True)


if __name__ == "__main__":
    main()
