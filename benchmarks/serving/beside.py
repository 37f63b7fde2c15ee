"""This firstword beside another install of it, such as the last release. Linux only.

    python benchmarks/serving/beside.py OTHER/.venv/bin/python [--sessions 12 16 20 24]

It compares the import, the added wait of a typed turn, the memory of an idle session, and stalls as sessions are added.
The two take turns, so that a slow minute falls on both.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
from collections.abc import Callable

from sessions import Server, measure, served, session, socket_url
from websockets.asyncio.client import connect

LLM_MS = 200
IDLE_SESSIONS = 50
IMPORT = (
    "import time; began = time.perf_counter(); from firstword.agent import Agent; print(time.perf_counter() - began)"
)


def printed(python: str, *arguments: str) -> str:
    return subprocess.run([python, "-P", *arguments], capture_output=True, text=True, check=True).stdout


def import_ms(python: str) -> float:
    return 1000 * float(printed(python, "-c", IMPORT))


def added_wait_ms(python: str) -> float:
    found = printed(python, "-m", "firstword.agent.cli", "profile", "--llm", "paced", "--turns", "20", "--json")
    return float(json.loads(found)["ttfaw_ms"]["p50"]) - LLM_MS


def compare(pythons: list[str], timed: Callable[[str], float], rounds: int) -> None:
    times = zip(*([timed(python) for python in pythons] for _ in range(rounds)), strict=True)
    this, other = map(statistics.median, times)
    print(f"{timed.__name__}: {this:.1f} against {other:.1f}, a ratio of {this / other:.2f}", flush=True)


async def idle_session_mb(server: Server) -> float:
    await session(server.url, "Warm up.", 0, microphone=True)
    before = server.megabytes()
    async with contextlib.AsyncExitStack() as sockets:
        for _ in range(IDLE_SESSIONS):
            await (await sockets.enter_async_context(connect(socket_url(server.url), proxy=None))).recv()
        return (server.megabytes() - before) / IDLE_SESSIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", help="the Python of the other install")
    parser.add_argument("--sessions", type=int, nargs="*", default=[12, 16, 20, 24])
    options = parser.parse_args()
    pythons = [sys.executable, options.other]
    compare(pythons, import_ms, rounds=21)
    compare(pythons, added_wait_ms, rounds=3)
    with contextlib.ExitStack() as stack:
        flags = ("--llm", "paced", "--max-sessions", "99")
        servers = {
            name: stack.enter_context(served(*flags, python=it))
            for name, it in zip(("this", "other"), pythons, strict=True)
        }
        for name, server in servers.items():
            print(f"{name}: an idle session takes {asyncio.run(idle_session_mb(server)):.2f} MB", flush=True)
        for count in options.sessions:
            for name, server in servers.items():
                print(name, json.dumps(asyncio.run(measure(server, count, 1, False, server.megabytes()))), flush=True)


if __name__ == "__main__":
    main()
