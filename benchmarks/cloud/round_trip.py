"""Shows that a warm cloud turn pays one round trip, and how much firstword adds to it.

    python benchmarks/cloud/round_trip.py [--turns 20] [KIND ...]

Each voice speaks to its strict stand-in through a relay that delays each direction by 50 ms. Both run in another
process. `added_ms` is the time to the first audible word less those 100 ms, so the stand-in's own work and the relay's
lateness count against firstword. `cpu_ms` is firstword's own work in that time, which a busy machine changes less.
It prints one JSON line for each voice, and fails if a median `added_ms` is 5 or more.
"""

import argparse
import json
import multiprocessing
import os
import queue
import socket
import statistics
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink

sys.path.append(str(Path(__file__).parents[2]))
from tests.tts.cloud.vendors import SERVERS, pointing_at

DELAY_S = 0.05
MOST_ADDED_MS = 5
BETWEEN_TURNS_S = 0.1


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def delay(source, target):
    def deliver():
        with suppress(OSError):
            while (item := line.get())[1]:
                time.sleep(max(0, item[0] - time.monotonic()))
                target.sendall(item[1])
            target.shutdown(socket.SHUT_WR)

    line = queue.SimpleQueue()
    in_background(deliver)
    with suppress(OSError):
        while data := source.recv(4096):
            line.put((time.monotonic() + DELAY_S, data))
    line.put((0, b""))


def far_away(kind, pipe):
    sys.setswitchinterval(1e-4)  # the relay must not wait for the stand-in to finish a phrase
    with SERVERS[kind][0]() as server, socket.create_server(("127.0.0.1", 0)) as relay:
        pipe.send(f"http://127.0.0.1:{relay.getsockname()[1]}")
        while True:
            ends = relay.accept()[0], socket.create_connection(("127.0.0.1", urlsplit(server.root).port))
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_background(delay, *ends)
            in_background(delay, *reversed(ends))


class Stopwatch(SimulatedSink):
    """Notes this thread's CPU time from the start of each reply to its first audio."""

    def __init__(self):
        super().__init__(lambda *_: None, real_time=False)
        self.cpu_ms = []

    def begin(self, sample_rate):
        self.began = time.thread_time()
        super().begin(sample_rate)

    async def write(self, samples):
        if self.began is not None:
            self.cpu_ms.append(1000 * (time.thread_time() - self.began))
        self.began = None
        await super().write(samples)


async def measure(kind, url, count):
    spec, variables = pointing_at(kind, url)
    os.environ.update(variables)
    async with Agent(False, spec, sink=(sink := Stopwatch())) as agent:

        async def turn():
            await anyio.sleep(BETWEEN_TURNS_S)
            done = await agent.say("The lift is ready.")
            if done.error:
                raise SystemExit(done.error)
            return done

        turns = [await turn() for _ in range(count)]
        with anyio.move_on_after(DELAY_S):
            await agent.say("This is cut off on its way.")
        after = await turn()
    added = sorted(turn.ttfaw_ms - 2000 * DELAY_S for turn in turns)
    return {
        "voice": kind,
        "added_ms": {"p50": round(statistics.median(added), 2), "most": round(added[-1], 2)},
        "cpu_ms_p50": round(statistics.median(sink.cpu_ms), 2),
        "added_after_interruption_ms": round(after.ttfaw_ms - 2000 * DELAY_S, 2),
        "cold_turns": sum(turn.cold for turn in [*turns, after]),
        "waits_p50": {name: round(statistics.median(t.waits.get(name, 0) for t in turns), 2) for name in after.waits},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(SERVERS))
    parser.add_argument("--turns", type=int, default=20)
    options, failed = parser.parse_args(), False
    for kind in options.kinds:
        ours, theirs = multiprocessing.Pipe()
        vendor = multiprocessing.get_context("spawn").Process(target=far_away, args=(kind, theirs), daemon=True)
        vendor.start()
        try:
            result = anyio.run(measure, kind, ours.recv(), options.turns)
        finally:
            vendor.terminate()
        print(json.dumps(result), flush=True)
        failed |= result["added_ms"]["p50"] >= MOST_ADDED_MS or result["cold_turns"] > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
