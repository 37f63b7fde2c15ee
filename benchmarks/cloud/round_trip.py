"""Shows that a warm cloud turn pays one round trip, and how much firstword adds to it.

    python benchmarks/cloud/round_trip.py [--turns 20] [KIND ...]

Each voice speaks to its strict stand-in through a relay that delays each direction by 50 ms. Both run in another
process. `away_ms` runs from the request's arrival at the relay until the relay hands over the first audio: the network
and the stand-in. `added_ms` is all the rest of the time to the first audible word, and so is firstword's.
It prints one JSON line for each voice, and fails if a turn was cold, or if a median shows a second round trip
or 5 ms added.
"""

import argparse
import ctypes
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
from tests.tts.cloud.servers import PIECE
from tests.tts.cloud.vendors import SERVERS, pointing_at

DELAY_S = 0.05
MOST_ADDED_MS = 5
BETWEEN_TURNS_S = 0.1


class Seen(ctypes.Structure):
    """What the relay saw of a turn: when it was asked, and when it had passed on a first piece of audio."""

    _fields_ = (("asked", ctypes.c_double), ("answered", ctypes.c_double), ("audio", ctypes.c_int))


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def delay(source, target, seen, is_request):
    def deliver():
        with suppress(OSError):
            while (item := line.get())[1]:
                time.sleep(max(0, item[0] - time.monotonic()))
                if not is_request and seen.audio < PIECE:
                    seen.audio, seen.answered = seen.audio + len(item[1]), time.monotonic()
                target.sendall(item[1])
            target.shutdown(socket.SHUT_WR)

    line = queue.SimpleQueue()
    in_background(deliver)
    with suppress(OSError):
        while data := source.recv(4096):
            if is_request and not seen.asked:
                seen.asked = time.monotonic()
            line.put((time.monotonic() + DELAY_S, data))
    line.put((0, b""))


def far_away(kind, pipe, seen):
    sys.setswitchinterval(1e-4)  # the relay must not wait for the stand-in to finish a phrase
    with SERVERS[kind][0]() as server, socket.create_server(("127.0.0.1", 0)) as relay:
        pipe.send(f"http://127.0.0.1:{relay.getsockname()[1]}")
        while True:
            ends = relay.accept()[0], socket.create_connection(("127.0.0.1", urlsplit(server.root).port))
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_background(delay, *ends, seen, True)
            in_background(delay, *reversed(ends), seen, False)


async def measure(kind, url, seen, count):
    away, added = [], []
    spec, variables = pointing_at(kind, url)
    os.environ.update(variables)
    async with Agent(False, spec, sink=SimulatedSink(lambda *_: None, real_time=False)) as agent:

        async def turn():
            await anyio.sleep(BETWEEN_TURNS_S)
            seen.asked = seen.audio = 0
            done = await agent.say("The lift is ready.")
            if done.error:
                raise SystemExit(done.error)
            away.append(1000 * (seen.answered - seen.asked))
            added.append(done.ttfaw_ms - away[-1])
            return done

        turns = [await turn() for _ in range(count)]
        with anyio.move_on_after(DELAY_S):
            await agent.say("This is cut off on its way.")
        await anyio.sleep(10 * DELAY_S)  # the user speaks, and the relay has done with the old connection
        after = await turn()
    return {
        "voice": kind,
        "away_ms": round(statistics.median(away), 2),
        "added_ms": round(statistics.median(added[:-1]), 2),
        "added_most_ms": round(max(added[:-1]), 2),
        "added_after_interruption_ms": round(added[-1], 2),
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
        seen = multiprocessing.RawValue(Seen)
        vendor = multiprocessing.get_context("spawn").Process(target=far_away, args=(kind, theirs, seen), daemon=True)
        vendor.start()
        try:
            result = anyio.run(measure, kind, ours.recv(), seen, options.turns)
        finally:
            vendor.terminate()
        print(json.dumps(result), flush=True)
        failed |= result["added_ms"] >= MOST_ADDED_MS or result["away_ms"] >= 4000 * DELAY_S or result["cold_turns"] > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
