"""End of speech to first word: firstword beside Pipecat and LiveKit Agents, on the same recordings and models.

    python benchmarks/peers/talk_race.py FOLDER [--limit N] [--hesitant] [--telephone] [--sessions N ...]

FOLDER has an orders.jsonl (file, end, pauses, details), or a transcripts.tsv (a file's name, a tab, and its words).
`one-word` in its place has a second Piper voice give short answers. A recording takes about 6 s for each system.
With --hesitant, the longest pause inside each request is drawn out to between 0.45 and 1.2 s.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import caller
import environments
import paced_llm
from requests_from import requests_from

HERE = Path(__file__).parent
SYSTEMS = ("firstword", "pipecat", "livekit")
SPREAD_S = 4.0  # callers who overlap begin within this long
LISTEN_S = 3.0  # and stay for this much of the answer, so that the voice is at work too


@contextlib.contextmanager
def started(*patterns: str, command: list[object]) -> Iterator[str]:
    """Runs a server until it has printed each of `patterns`, and yields what matched the first."""
    words, found, said = [*map(str, command)], [], []
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert process.stdout
            for line in process.stdout:
                said.append(line)
                found += re.findall(patterns[len(found)], line)[:1]
                if len(found) == len(patterns):
                    threading.Thread(target=process.stdout.read, daemon=True).start()
                    yield found[0]
                    return
            sys.exit(f"{words[1]} did not start: {''.join(said[-9:])}")
        finally:
            process.terminate()


def serve(args: argparse.Namespace, stack: contextlib.ExitStack) -> dict[str, str]:
    pipecat = environments.interpreter("pipecat", args.peers)
    [smart_turn] = pipecat.parents[1].glob("lib/*/site-packages/pipecat/audio/turn/smart_turn/data/*.onnx")
    os.environ.setdefault("FIRSTWORD_END_OF_TURN_MODEL", str(smart_turn))  # the same one for both
    llm, urls = stack.enter_context(paced_llm.serving()), {}
    whisper = stack.enter_context(started(r"^http://\S+", command=[sys.executable, HERE / "serve_whisper.py"]))
    for system in args.systems:
        if system == "firstword":
            command = [sys.executable, "-m", "firstword", "serve", "--port", 0, "--max-sessions", 99, "--llm", llm]
            urls[system] = (
                f"ws://{stack.enter_context(started(r'127[.0-9]+:[0-9]+', '^Ready', command=command))}/v1/realtime"
            )
        else:
            script = [environments.interpreter(system, args.peers), HERE / f"serve_{system}.py"]
            urls[system] = stack.enter_context(
                started(r"^ws://\S+", command=[*script, llm, whisper, environments.voice(args.peers)])
            )
    return urls


async def race(urls: dict[str, str], requests: list[caller.Request], sessions: int) -> dict[str, list[dict[str, Any]]]:
    """The systems take each round in turn, so that a slow minute falls on them all. The first round only warms up."""

    async def one(url: str, request: caller.Request, place: int) -> dict[str, Any]:
        await asyncio.sleep(place * SPREAD_S / sessions)
        return await caller.call(url, request, listen_s=LISTEN_S if sessions > 1 else 0.2)

    turns: dict[str, list[dict[str, Any]]] = {system: [] for system in urls}
    rounds = [requests[start : start + sessions] for start in range(0, len(requests) - sessions + 1, sessions)]
    for batch, (system, url) in itertools.product([rounds[-1], *rounds], urls.items()):
        turns[system] += await asyncio.gather(*(one(url, request, place) for place, request in enumerate(batch)))
        await asyncio.sleep(0.5)
    return {system: timed[sessions:] for system, timed in turns.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--limit", type=int, default=30)
    parser.add_argument("--skip", type=int, default=0, help="leave out the first N recordings")
    parser.add_argument("--hesitant", action="store_true")
    parser.add_argument("--telephone", action="store_true", help="pass the recordings through 8 kHz mu-law")
    parser.add_argument("--sessions", type=int, nargs="+", default=[1], help="how many call at once")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--peers", type=Path, default=HERE, help="the folder for the peers' environments")
    parser.add_argument("--turns", type=Path, help="a JSON file for every turn")
    args = parser.parse_args()
    found = requests_from(args.folder, hesitant=args.hesitant, telephone=args.telephone)
    requests = list(itertools.islice(found, args.skip, args.skip + args.limit))
    with contextlib.ExitStack() as stack:
        urls = serve(args, stack)
        for sessions in args.sessions:
            turns = asyncio.run(race(urls, requests, sessions))
            for system, timed in turns.items():
                print(json.dumps({"system": system, "sessions": sessions} | caller.summary(timed)), flush=True)
            if args.turns:
                args.turns.write_text(json.dumps(turns, indent=1))


if __name__ == "__main__":
    main()
