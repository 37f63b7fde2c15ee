"""Two waits for a first sound, beside piper-tts: from a text, and from the start of the process.

    uv run benchmarks/first_sound.py [texts] [start] [--count 1000] [--environments FOLDER]

It uses the environments that benchmarks/peers/compare.py sets up.
"""

import argparse
import gc
import json
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import anyio
import numpy as np
from core import PEERS, output_of
from peers import paced_llm

from firstword.agent import Agent
from firstword.agent.profile.texts import varied_texts
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.inference.cache import download

REST_S = 0.02
STARTS = 10
AUDIBLE = """
import numpy as np
def silence_s(chunk):
    size = chunk.sample_rate // 200
    power = np.convolve(chunk.audio_float_array[:22050] ** 2, np.ones(size) / size, "valid")
    return int(np.argmax(power > 1e-4)) / chunk.sample_rate
"""
TEXTS = f"""{AUDIBLE}
import json, sys, time
from piper import PiperVoice
voice, times = PiperVoice.load(sys.argv[1]), []
for text in ["Warm up.", *json.load(open(sys.argv[2]))]:
    time.sleep({REST_S})
    began = time.perf_counter()
    chunk = next(iter(voice.synthesize(text)))
    times.append((time.perf_counter() - began + silence_s(chunk)) * 1000)
print(times[1:])
"""
PLAIN = f"""{AUDIBLE}
import re, sys, time
from openai import OpenAI
from piper import PiperVoice
voice, client, text = PiperVoice.load(sys.argv[1]), OpenAI(base_url=sys.argv[2], api_key="none"), ""
messages = [{{"role": "user", "content": sys.argv[3]}}]
for chunk in client.chat.completions.create(model="paced", messages=messages, stream=True):
    text += chunk.choices[0].delta.content or ""
    if sys.argv[4] == "sentence" and re.search("[.!?]$", text):
        break
chunk = next(iter(voice.synthesize(text)))
print(time.time() + silence_s(chunk))
"""


async def our_texts(texts: list[str]) -> list[float]:
    turns, sink = [], SimulatedSink()
    async with Agent(False, sink=sink, on_turn=turns.append) as agent:
        gc.freeze()
        for text in texts:
            await anyio.sleep(REST_S)
            with anyio.move_on_after(0.1):  # the rest of the sentence would only make the run longer
                await agent.say(text)
            if turns[-1].ttfaw_ms is None:
                raise SystemExit(f"nothing was audible within 100 ms for {text!r}; is the machine busy?")
    print(f"{sum(turn.stall_ms > 0 for turn in turns)} of {len(turns)} stalled")
    return [turn.ttfaw_ms for turn in turns]


def from_texts(peer: Path, graph: Path, count: int, folder: Path) -> None:
    texts = varied_texts(count)
    (folder / "texts.json").write_text(json.dumps(texts))
    ours = np.array(anyio.run(our_texts, texts))
    theirs = np.array(json.loads(output_of(peer, TEXTS, graph, folder / "texts.json")))
    lengths = np.array([len(text) for text in texts])
    print("Text to first audible sample, p50 / p95")
    for low, high in ((0, 10_000), (0, 40), (40, 100), (100, 200), (200, 10_000)):
        if (chosen := (low <= lengths) & (lengths < high)).any():
            (a50, a95), (b50, b95) = (np.percentile(each[chosen], [50, 95]) for each in (ours, theirs))
            print(
                f"  {lengths[chosen].min()} to {lengths[chosen].max()} characters, {chosen.sum()} texts: "
                f"{a50:.0f} / {a95:.0f} ms against piper-tts's {b50:.0f} / {b95:.0f}, a ratio at p95 of {a95 / b95:.3f}"
            )


def from_start(peer: Path, graph: Path, folder: Path) -> None:
    prompts = [row["prompt"] for row in paced_llm.REPLIES]
    command = [shutil.which("firstword", path=Path(sys.executable).parent), "ask", "--out", folder / "answer.wav"]
    times: dict[str, list[float]] = {"firstword": [], "whole": [], "sentence": []}
    with paced_llm.serving() as url:
        for number, prompt in enumerate(prompts[: STARTS + 1]):
            trace, began = folder / f"{number}.jsonl", time.time()
            subprocess.run([*command, "--llm", url, "--trace", trace, prompt], check=True, capture_output=True)
            turn = json.loads(trace.read_text())
            heard = datetime.fromisoformat(turn["started"]).timestamp() + turn["ttfaw_ms"] / 1000
            times["firstword"].append(heard - began)
            for wait_for in ("whole", "sentence"):
                began = time.time()
                times[wait_for].append(float(output_of(peer, PLAIN, graph, url, prompt, wait_for)) - began)
    ours, whole, sentence = (np.median(each[1:]) for each in times.values())  # the first fills the caches
    print(f"Start of the process to first sound, p50 of {STARTS}: {ours:.2f} s")
    print(f"  a plain script: {whole:.2f} s, a ratio of {ours / whole:.2f}")
    print(f"  one that speaks from the first sentence: {sentence:.2f} s, a ratio of {ours / sentence:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="texts|start")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--environments", type=Path, default=PEERS)
    given = parser.parse_args()
    peer = given.environments / ".venv-naive/bin/python"
    stem = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    graph, _ = (download("rhasspy/piper-voices", name) for name in (stem, f"{stem}.json"))
    with tempfile.TemporaryDirectory() as folder:
        if "start" in (given.parts or ["start"]):
            from_start(peer, graph, Path(folder))
        if "texts" in (given.parts or ["texts"]):
            from_texts(peer, graph, given.count, Path(folder))


if __name__ == "__main__":
    main()
