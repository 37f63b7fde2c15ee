"""Wyoming speech beside wyoming-piper's, with the same voice.

    uv run benchmarks/serving/home_assistant.py [--rounds 1] [--held] [--environments FOLDER]

Each reply of replies.jsonl is streamed a token every 20 ms, as the paced LLM writes. The time runs from the first
token to the first audible sample, for a client that plays on arrival. The servers take turns on each reply.
--held is as Home Assistant sends it: nothing until 60 characters are written, from which moment the time then runs.
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
import numpy as np
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop

from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.audio.remote import PlaybackEstimate

PEERS = Path(__file__).parents[1] / "peers"
sys.path.insert(0, str(PEERS))
import environments  # noqa: E402

environments.PACKAGES["wyoming-piper"] = ["wyoming-piper==2.5.2"]
TOKEN = re.compile(r"\s*\w+(?:'\w+)*|\s*[^\w\s]")
TOKEN_S = 0.02
HELD_CHARACTERS = 60


async def spoken(port, text, held):
    """Milliseconds to the first audible sample, and of stall after it."""
    tokens, player, sent_at = TOKEN.findall(text), None, []

    async def write():
        began, unsent = anyio.current_time(), ""
        for count, token in enumerate(tokens):
            await anyio.sleep_until(began + count * TOKEN_S)
            unsent += token
            if sent_at or len(unsent) > held or count == len(tokens) - 1:
                sent_at.append(time.perf_counter())
                await client.write_event(SynthesizeChunk(unsent).event())
                unsent = ""
        await client.write_event(Synthesize(text).event())
        await client.write_event(SynthesizeStop().event())

    async with AsyncTcpClient("127.0.0.1", port) as client, anyio.create_task_group() as tasks:
        await client.write_event(SynthesizeStart().event())
        tasks.start_soon(write)
        while (event := await client.read_event()).type != "synthesize-stopped":
            if event.type == "audio-chunk":
                chunk = AudioChunk.from_event(event)
                player = player or PlaybackEstimate(chunk.rate)
                player.add(PcmDecoder().decode(chunk.audio), time.perf_counter())
    heard = player.position(time.perf_counter())
    return 1000 * (heard.onset.heard_at - sent_at[0]), 1000 * heard.stalled


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen([*map(str, command)], text=True, **options))
    stack.callback(process.kill)
    return process


def start_ours(stack, voice):
    flags = ["--port", 0, "--wyoming", 0, "--llm", "paced", "--voice", f"piper:{voice}", "--max-sessions", 4]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    port = None
    for line in start(stack, [sys.executable, "-m", "firstword", "serve", *flags], **pipes).stdout:
        port = int(line.rpartition(":")[2]) if line.startswith("Wyoming on") else port
        if line.startswith("Ready"):
            return port
    sys.exit(line)


def start_piper(stack, voice, python):
    """It does not say which port it got, so it is given one that was free a moment ago."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--voice", voice.stem, "--data-dir", voice.parent, "--uri", f"tcp://127.0.0.1:{port}"]
    process = start(stack, [python, "-m", "wyoming_piper", *flags], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return port
        time.sleep(0.1)
    sys.exit("wyoming-piper did not start")


async def race(ports, rounds, held):
    replies = [json.loads(line)["reply"] for line in (PEERS / "replies.jsonl").read_text().splitlines()]
    for port in ports.values():
        await spoken(port, "This sentence warms the voice up. So does this one.", 0)
    runs = {name: [] for name in ports}
    for reply in replies * rounds:
        for name, port in ports.items():
            runs[name].append(await spoken(port, reply, held))
    for name, times in runs.items():
        p50, p95 = np.percentile([first for first, _ in times], (50, 95))
        stalls = [round(stall) for _, stall in times if stall]
        print(f"{name:14} p50 {p50:4.0f} ms, p95 {p95:4.0f} ms; {len(stalls)} of {len(times)} stalled {stalls or ''}")
    ours, theirs = (np.median([first for first, _ in times]) for times in runs.values())
    print(f"ratio at p50   {ours / theirs:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--held", action="store_true")
    parser.add_argument("--environments", type=Path, default=PEERS)
    arguments = parser.parse_args()
    model = environments.voice(arguments.environments)
    interpreter = environments.interpreter("wyoming-piper", arguments.environments)
    with ExitStack() as servers:
        both = {"firstword": start_ours(servers, model), "wyoming-piper": start_piper(servers, model, interpreter)}
        anyio.run(race, both, arguments.rounds, HELD_CHARACTERS if arguments.held else 0)
