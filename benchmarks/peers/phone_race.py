"""Speaks the same recorded orders to one server down each kind of line, and times the answers at the caller.

    python benchmarks/peers/phone_race.py ORDERS [--limit 30] [--ways websocket twilio] [-- flags for `firstword serve`]

ORDERS is a folder as for talk_race.py. The ways take each order in turn, so that a slow minute falls on them all.
`error_p95` is how far the server's own TTFAW is from the caller's. --delay-ms and --jitter-ms apply to the phone lines.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import caller
import numpy as np
import paced_llm
import soxr
from requests_from import requests_from

from firstword.pipeline.audio.onset import AUDIBLE, first_loud
from firstword.pipeline.trace import read_trace

sys.path += [str(Path(__file__).parents[2]), str(Path(__file__).parents[1] / "serving")]
from sessions import Server, served, socket_url

from tests.agent.server import dialling
from tests.agent.transports.carriers import PACKET, RATE

LISTEN_S = 0.2


@dataclass
class Race:
    server: Server
    line: dict[str, float]


async def by_telephone(call: AbstractAsyncContextManager[Any], request: caller.Request) -> dict[str, Any]:
    audio, sounds, seen = soxr.resample(request.audio, request.rate, RATE), list[float](), 0
    async with call as peer:
        began = anyio.current_time()
        ended = began + request.end_s
        for at in range(0, int((request.end_s + caller.PATIENCE_S) * RATE), PACKET):
            await anyio.sleep_until(began + (at + PACKET) / RATE)  # a packet leaves once it has been spoken
            peer.send_narrow(audio[at : at + PACKET])
            while seen < len(peer.sounds) and (sound := peer.sounds[seen])[0] < anyio.current_time() - LISTEN_S:
                loud, seen = first_loud(sound[1], RATE // 200, AUDIBLE), seen + 1
                sounds += [] if loud is None else [sound[0] + loud / RATE]
            if sounds and sounds[-1] > ended:
                break
        await peer.hang_up()
        await anyio.sleep(0.25)
    after = [at for at in sounds if at > ended]
    return {"ttfaw_ms": round((after[0] - ended) * 1000) if after else None, "talked_over": len(after) < len(sounds)}


Way = Callable[[Race, caller.Request], Awaitable[dict[str, Any]]]
WAYS: dict[str, Way] = {
    "websocket": lambda race, request: caller.call(socket_url(race.server.url), request, listen_s=LISTEN_S),
    "twilio": lambda race, request: by_telephone(dialling.twilio_call(race.server.url, **race.line), request),
    "audiosocket": lambda race, request: by_telephone(
        dialling.asterisk_call(race.server.ports["AudioSocket"], **race.line), request
    ),
}
"""Each gives the caller's `ttfaw_ms` and `talked_over`. All else is read from the server's trace."""


async def run(race: Race, ways: list[str], requests: list[caller.Request], trace: Path) -> dict[str, list[Any]]:
    turns: dict[str, list[Any]] = {way: [] for way in ways}
    known = 0
    for request, way in itertools.product([requests[-1], *requests], ways):  # the first round only warms up
        timed = await WAYS[way](race, request)
        await anyio.sleep(0.3)
        reported = [record.turn for record in read_trace(trace)][known:] if trace.stat().st_size else []
        known += len(reported)
        prompts = [turn.prompt for turn in reported]
        prompts = [one for one, then in itertools.pairwise([*prompts, ""]) if not then.startswith(one.rstrip(".… "))]
        heard = caller._words(" ".join(prompts))
        timed |= {"transcripts": prompts, "details_heard": [caller._words(each) <= heard for each in request.details]}
        timed |= {"reported_ms": reported[-1].ttfaw_ms if reported else None, "name": request.name}
        turns[way].append(timed | {"stall_ms": sum(turn.stall_ms for turn in reported)})
    return {way: timed[1:] for way, timed in turns.items()}


def comparison(turns: list[Any], first: list[Any]) -> dict[str, float]:
    errors = [abs(t["reported_ms"] - t["ttfaw_ms"]) for t in turns if t["reported_ms"] and t["ttfaw_ms"]] or [np.nan]
    pairs = [(a["ttfaw_ms"], b["ttfaw_ms"]) for a, b in zip(turns, first, strict=True)]
    return {
        "paired_p50": float(np.median([a - b for a, b in pairs if a and b])),
        "error_p50": round(float(np.median(errors)), 1),
        "error_p95": round(float(np.percentile(errors, 95)), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--limit", type=int, default=30)
    parser.add_argument("--skip", type=int, default=0, help="leave out the first N recordings")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS), default=list(WAYS))
    parser.add_argument("--delay-ms", type=float, default=0, help="in each direction")
    parser.add_argument("--jitter-ms", type=float, default=0)
    parser.add_argument("--turns", type=Path, help="a JSON file for every turn")
    ours, *flags = [list(part) for is_mark, part in itertools.groupby(sys.argv, "--".__eq__) if not is_mark]
    args = parser.parse_args(ours[1:])
    found = requests_from(args.folder, hesitant=False, telephone=False)
    requests = list(itertools.islice(found, args.skip, args.skip + args.limit))
    os.environ.pop("FIRSTWORD_TOKEN", None)
    with tempfile.TemporaryDirectory() as folder, paced_llm.serving() as llm:
        (trace := Path(folder, "trace.jsonl")).touch()
        usual = ["--llm", llm, "--max-sessions", "8", "--trace", str(trace), "--audiosocket", "0"]
        usual += ["--public-url", dialling.PUBLIC_URL, *itertools.chain(*flags)]
        with served(*usual, TWILIO_AUTH_TOKEN=dialling.AUTH_TOKEN) as server:
            race = Race(server, {"delay_s": args.delay_ms / 1000, "jitter_s": args.jitter_ms / 1000})
            turns = anyio.run(run, race, args.ways, requests, trace)
    for way, timed in turns.items():
        print(json.dumps({"way": way} | caller.summary(timed) | comparison(timed, turns[args.ways[0]])))
    if args.turns:
        args.turns.write_text(json.dumps(turns, indent=1))


if __name__ == "__main__":
    main()
