"""Many sessions at once against a real `firstword serve --llm paced`, timed at the clients. Linux only.

    python benchmarks/serving/sessions.py                  # the curve, up to refusal
    python benchmarks/serving/sessions.py --sessions 1 12 --rounds 3 -- --voice piper:en_US-amy-low

Each session connects, sends a typed prompt, and plays the reply on a simulated timeline, with no buffer: on arrival, or
after what is queued. The starts are spread evenly over 2 s. What follows `--` goes to the server.
"""

import argparse
import asyncio
import base64
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.audio.pcm import PcmDecoder

RATE = 24_000
SPREAD_S = 2.0
PACKET_S = 0.02
AUDIO_DELTA = '{"type": "response.output_audio.delta"'


@dataclass
class Server:
    url: str
    pid: int
    max_sessions: int
    ports: dict[str, int]
    """Of the protocols that have their own, by name."""

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def served(*arguments: str, python: str = sys.executable, **environment: str) -> Iterator[Server]:
    command = [python, "-P", "-m", "firstword.agent.cli", "serve", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, env=os.environ | environment, **pipes) as process:
        try:
            ports = {}
            for line in process.stdout:
                if line.startswith("Serving on"):
                    url = line.split()[-1]
                elif " on tcp://" in line:
                    ports[line.split()[0]] = int(line.rpartition(":")[2])
                elif line.startswith("Ready for"):
                    yield Server(url, process.pid, int(line.split()[2]), ports)
                    return
                else:
                    print(line, end="", file=sys.stderr)
            sys.exit("the server did not start")
        finally:
            process.terminate()
            print(process.stdout.read(), end="", file=sys.stderr)


def socket_url(url: str) -> str:
    return url.replace("http", "ws", 1) + "/v1/realtime"


def typed(prompt: str) -> list[str]:
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
    return [json.dumps({"type": "conversation.item.create", "item": item}), json.dumps({"type": "response.create"})]


@dataclass
class Heard:
    ttfaw_s: float | None = None
    stall_s: float = 0.0
    audio_s: float = 0.0


async def session(url: str, prompt: str, delay_s: float, microphone: bool) -> Heard | None:
    """None if it was refused. It stays until its reply has been played."""
    await asyncio.sleep(delay_s)
    try:
        socket = await connect(socket_url(url), compression=None, proxy=None)
    except InvalidStatus as error:
        if error.response.status_code != 503:
            raise
        return None
    async with socket, asyncio.TaskGroup() as tasks:
        await socket.recv()
        listening = tasks.create_task(_send_room_noise(socket) if microphone else asyncio.sleep(0))
        heard, onset = Heard(), OnsetDetector(RATE)
        asked = dry_at = time.monotonic()
        for event in typed(prompt):
            await socket.send(event)
        async for text in socket:
            now = time.monotonic()
            if text.startswith(AUDIO_DELTA):
                delta = text[text.rindex(': "') + 3 : -2]  # parsing it all would take the server's cores
                if heard.ttfaw_s is not None:
                    heard.stall_s += max(0.0, now - dry_at)
                dry_at = max(dry_at, now)
                if heard.ttfaw_s is None:
                    onset.feed(PcmDecoder().decode(base64.b64decode(delta)))
                    if onset.index is not None:
                        heard.ttfaw_s = dry_at + max(0.0, onset.index / RATE - heard.audio_s) - asked
                seconds = len(delta.rstrip("=")) * 3 // 4 / 2 / RATE
                dry_at, heard.audio_s = dry_at + seconds, heard.audio_s + seconds
            elif text.startswith(('{"type": "response.done"', '{"type": "error"')):
                if json.loads(text).get("response", {}).get("status") != "completed" or heard.ttfaw_s is None:
                    raise RuntimeError(f"a turn failed: {text}")
                break
        await asyncio.sleep(dry_at - time.monotonic())
        listening.cancel()
    return heard


async def _send_room_noise(socket) -> None:
    noise = np.random.default_rng(0).normal(0, 30, round(RATE * PACKET_S)).astype("<i2")
    event = json.dumps({"type": "input_audio_buffer.append", "audio": base64.b64encode(noise).decode()})
    due = time.monotonic()
    while True:
        await socket.send(event)
        due += PACKET_S
        await asyncio.sleep(due - time.monotonic())


async def measure(server: Server, count: int, rounds: int, microphone: bool, idle_mb: float) -> dict:
    results, peak_mb, cpu_s = [], 0.0, server.cpu_s()
    for round_ in range(rounds):
        prompts = [f"Question {round_ * count + index}?" for index in range(count)]
        sessions = asyncio.gather(
            *(session(server.url, text, SPREAD_S * index / count, microphone) for index, text in enumerate(prompts))
        )
        while not sessions.done():
            peak_mb = max(peak_mb, server.megabytes())
            await asyncio.wait([sessions], timeout=0.25)
        results += sessions.result()
        await asyncio.sleep(0.3)
    cpu_s, heard = server.cpu_s() - cpu_s, [result for result in results if result]
    p50, p95 = np.percentile([1000 * one.ttfaw_s for one in heard], [50, 95])
    return {
        "sessions": count,
        "turns": len(heard),
        "refused": len(results) - len(heard),
        "p50_ms": round(p50),
        "p95_ms": round(p95),
        "stalled_turns": sum(one.stall_s > 0 for one in heard),
        "worst_stall_ms": round(1000 * max(one.stall_s for one in heard)),
        "mb_a_session": round((peak_mb - idle_mb) / (len(heard) / rounds), 1),
        "cpu_s_a_turn": round(cpu_s / len(heard), 2),
        "cpu_s_a_spoken_s": round(cpu_s / sum(one.audio_s for one in heard), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, nargs="+", help="the counts to try; by default 1, 4, 8... to refusal")
    parser.add_argument("--rounds", type=int, default=2, help="for each count; a round takes about 30 s")
    parser.add_argument("--microphone", action="store_true", help="also stream a quiet room to turn detection")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("server", nargs="*", help="flags for `firstword serve`, after --")
    options = parser.parse_args()
    with served("--llm", "paced", *options.server) as server:
        asyncio.run(session(server.url, "Warm up.", 0, options.microphone))  # the model's buffers grow only once
        idle_mb = server.megabytes()
        print(f"max_sessions {server.max_sessions}, {idle_mb:.0f} MB when idle", file=sys.stderr)
        for index, count in enumerate(options.sessions or [1, *range(4, server.max_sessions + 5, 4)]):
            row = asyncio.run(measure(server, count, options.rounds, options.microphone, idle_mb))
            if not options.json and not index:
                print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
            print(json.dumps(row) if options.json else f"| {' | '.join(map(str, row.values()))} |", flush=True)


if __name__ == "__main__":
    main()
