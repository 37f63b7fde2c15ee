"""What a dead first voice costs a turn, over real loopback sockets that refuse or hang.

python benchmarks/fallback.py [--runs 10] [--voice piper]

Each run opens a new agent, so that its first turn meets a chain that has learnt nothing from earlier ones.
"""

import argparse
import logging
import statistics
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import numpy as np

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink

TEXT = "The ferry leaves at noon."
SOUND = (8000 * np.sin(np.arange(12_000) / 10)).astype("<i2").tobytes()


class Handler(BaseHTTPRequestHandler):
    server: "SpeechServer"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.hanging:
            self.server.over.wait()
            return
        self.send_response(200)
        self.send_header("Content-Type", "audio/pcm")
        self.send_header("Content-Length", str(len(SOUND)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(SOUND)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_: object) -> None:
        pass


class SpeechServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.hanging, self.over = False, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def die(self, how: str) -> None:
        self.hanging = how == "hangs"
        if how == "refuses":
            self.over.set()
            self.shutdown()
            self.server_close()


async def two_turns(voice: str, how: str | None, when: str) -> list[float]:
    server = SpeechServer()
    if how and when == "from the start":
        server.die(how)
    try:
        async with Agent(
            False, [server.url, voice] if how else voice, sink=SimulatedSink(), phrase_cache_mb=0
        ) as agent:
            if how and when != "from the start":
                server.die(how)
            turns = [await agent.say(TEXT) for _ in range(2)]
    finally:
        server.die("refuses")
    if wrong := [turn for turn in turns if turn.error or turn.heard != TEXT]:
        raise SystemExit(f"a turn was not rescued: {wrong[0]}")
    return [turn.ttfaw_ms or 0.0 for turn in turns]


async def main(args: argparse.Namespace) -> None:
    cases = [(how, when) for when in ("from the start", "since warm-up") for how in ("refuses", "hangs")]
    times: dict[tuple[str | None, str], list[list[float]]] = {case: [] for case in [(None, ""), *cases]}
    for _ in range(args.runs):
        for case, runs in times.items():
            runs.append(await two_turns(args.voice, *case))
    medians = {case: [*map(statistics.median, zip(*runs, strict=True))] for case, runs in times.items()}
    alone = medians[None, ""]
    print(f"{args.voice} alone: {alone[0]:.0f} ms in the first turn, {alone[1]:.0f} ms in the next (medians)\n")
    print("| The first voice | Added to the first turn | Added to the next |\n|---|---|---|")
    for case in cases:
        first, second = (ms - usual for ms, usual in zip(medians[case], alone, strict=True))
        print(f"| {' '.join(case)} | {first:.0f} ms | {second:.0f} ms |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--voice", default="piper", help="the voice that takes over")
    logging.disable(logging.WARNING)
    anyio.run(main, parser.parse_args())
