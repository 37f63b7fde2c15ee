"""Peak memory of the real commands, and whether it stays level. Linux only; convert the models first.

uv run benchmarks/memory.py [embedded] [remote] [book]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
ROWS = [json.loads(line) for line in (PEERS / "replies.jsonl").read_text().splitlines()]
FIRSTWORD = [sys.executable, "-P", "-m", "firstword.agent.cli"]
QUIET = ["--json", "--out", os.devnull]
TURNS, WORDS = 200, 50_000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def megabytes(process: subprocess.Popen[str]) -> tuple[int, int]:
    """Resident now, and at most so far."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    now, peak = (int(re.findall(rf"{key}:\s*(\d+)", status)[0]) * 1024 // 10**6 for key in ("VmRSS", "VmHWM"))
    return now, peak


def report(name: str, samples: list[tuple[int, int]]) -> None:
    quarters = [samples[len(samples) * quarter // 4 - 1][0] for quarter in (1, 2, 3, 4)]
    print(f"{name}: peak {samples[-1][1]} MB; after each quarter {quarters}", flush=True)


def chat(name: str, llm: str) -> None:
    samples = []
    with subprocess.Popen([*FIRSTWORD, "chat", "--llm", llm, *QUIET], **PIPES) as process:
        for turn in range(TURNS):
            print(ROWS[turn % len(ROWS)]["prompt"], file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["heard"]
            samples.append(megabytes(process))
    report(f"{TURNS} turns, {name}", samples)


def embedded() -> None:
    chat("embedded LLM", "local")


def remote() -> None:
    with subprocess.Popen([sys.executable, PEERS / "paced_llm.py"], **PIPES) as server:
        try:
            chat("remote LLM", f"http://127.0.0.1:{int(server.stdout.readline())}/v1")
        finally:
            server.terminate()


def book() -> None:
    page = "\n\n".join(row["reply"] for row in ROWS) + "\n\n"
    samples = []
    with tempfile.TemporaryDirectory() as folder, Path(folder, "turn.json").open("w+") as output:
        text = page * -(-WORDS // len(page.split()))
        Path(folder, "book.txt").write_text(text)
        with subprocess.Popen(
            [*FIRSTWORD, "say", "--file", Path(folder, "book.txt"), *QUIET], stdout=output
        ) as process:
            while process.poll() is None:
                try:
                    samples.append(megabytes(process))
                except IndexError:  # it ended just now
                    break
                time.sleep(0.2)
        output.seek(0)
        assert json.load(output)["heard"] == text.strip()
    report(f"{len(text.split())} words", samples[:-5])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["embedded", "remote", "book"]:
        {"embedded": embedded, "remote": remote, "book": book}[part]()
