"""Recorded calls on every transport at once, while backends fail. It needs the extra `webrtc`, and Linux.

    python benchmarks/serving/soak.py ORDERS [--minutes 30]

ORDERS is a folder as for benchmarks/peers/talk_race.py. One Twilio call and one WebRTC call last throughout, while the
WebSocket and AudioSocket callers hang up after a few turns and call again. A Wyoming client asks for speech too.
For each sixth of the time it gives the server's memory, its stalls, and how far each line's own clock lies from the
reported TTFAW. That distance holds the line's delay, and a clock that drifts would make it grow.
"""

import argparse
import itertools
import json
import math
import os
import random
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import failing
import home_assistant
import numpy as np
import soxr
from sessions import Server, served, socket_url
from websockets.asyncio.client import connect

HERE = Path(__file__).resolve().parent
sys.path[1:1] = [str(HERE.parent / "peers"), str(HERE.parents[1])]
import caller  # noqa: E402
from requests_from import requests_from  # noqa: E402

from firstword.agent.hearing import SAMPLE_RATE  # noqa: E402
from firstword.pipeline.audio.pcm import to_pcm  # noqa: E402
from firstword.pipeline.trace import Turn, read_trace  # noqa: E402
from tests.agent.server import dialling, webrtc_caller  # noqa: E402
from tests.agent.transports.lines import RealtimeLine  # noqa: E402

PARTS, FRAME = 6, 320
LISTENS_S = (5, 8, 12, 30)  # after speaking; all but the last interrupt the reply
SAME_TURN_S = 0.15


class Timed(NamedTuple):
    line: str
    ended: float
    """The end of speech, in seconds since the epoch."""
    ttfaw_ms: float | None


class Speaker(caller.Speaker):
    """In place of a test line's loudspeaker, which keeps all that it has played."""

    def play(self, samples: np.ndarray) -> None:
        self.write(to_pcm(samples))

    def pause(self, paused: bool) -> None:
        pass

    @property
    def queued_s(self) -> float:
        return max(0.0, self.ends_at - time.monotonic())


@asynccontextmanager
async def websocket(server: Server) -> AsyncIterator[RealtimeLine]:
    to_server, unsent = anyio.create_memory_object_stream[str](math.inf)
    line = RealtimeLine(to_server, unsent, reports=False)

    async def pass_on(source: Any, take: Callable) -> None:
        async for text in source:
            await take(text)

    async with (
        connect(socket_url(server.url), proxy=None, compression=None) as socket,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(pass_on, unsent, socket.send)
        tasks.start_soon(pass_on, socket, line.take)
        yield line
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def webrtc(server: Server) -> AsyncIterator[webrtc_caller.Dialler]:
    async with webrtc_caller.http_to(server.url) as http, webrtc_caller.dialler() as line:
        await webrtc_caller.at_once(line, http)
        yield line


async def keep_calling(
    name: str, dial: Callable[[], AbstractAsyncContextManager], turns: int | None, orders: Iterator, timed: list[Timed]
) -> None:
    dice = random.Random(name)
    while True:
        async with dial() as line:
            speaker = line.speaker = Speaker(line.speaker.sample_rate)
            due = time.monotonic()
            for order in itertools.islice(orders, turns):
                audio, ended = soxr.resample(order.audio, order.rate, SAMPLE_RATE), due + order.end_s
                audio = np.concatenate([audio, np.resize(audio[-2 * SAMPLE_RATE :], max(LISTENS_S) * SAMPLE_RATE)])
                for at in range(0, int((order.end_s + dice.choice(LISTENS_S)) * SAMPLE_RATE), FRAME):
                    await anyio.sleep(max(0.0, (due := due + FRAME / SAMPLE_RATE) - time.monotonic()))
                    await line.send(np.clip(audio[at : at + FRAME], -1, 1))
                    if ended - 0.1 < due < ended:
                        speaker.clear()  # as a jitter buffer shrinks again during silence
                first = next((1000 * (at - ended) for at in speaker.audible if at > ended), None)
                timed.append(Timed(name, ended + time.time() - time.monotonic(), first))
                for kept in (speaker.audible, getattr(line, "sounds", []), getattr(line, "events", [])):
                    kept.clear()
            await line.hang_up()


async def keep_asking_wyoming(port: int) -> None:
    while True:
        await anyio.sleep(20)
        await home_assistant.spoken(port, "The lights in the kitchen are off, and the front door is locked.", 0)


def row(server: Server, timed: list[Timed], turns: list[Turn]) -> dict[str, Any]:
    steady = [turn for turn in turns if not any(span.name == "fallback" for span in turn.spans)]
    distances: dict[str, list[float]] = {}
    for one in timed:
        same = [turn for turn in turns if abs(turn.started - one.ended) < SAME_TURN_S]
        if len(same) == 1 and one.ttfaw_ms and same[0].ttfaw_ms:
            distances.setdefault(one.line, []).append(one.ttfaw_ms - same[0].ttfaw_ms)
    threads, files = (len(list(Path(f"/proc/{server.pid}/{kind}").iterdir())) for kind in ("task", "fd"))
    return {
        "orders": len(timed),
        "unanswered": sum(one.ttfaw_ms is None for one in timed),
        "ttfaw_p50": round(np.median([one.ttfaw_ms for one in timed if one.ttfaw_ms])),
        "turns": len(turns),
        "failed": sum(bool(turn.error) for turn in turns),
        "fell_back": len(turns) - len(steady),
        "stalls_ms_without_fallback": sorted(round(turn.stall_ms) for turn in steady if turn.stall_ms),
        "stalls_ms": sorted(round(turn.stall_ms) for turn in turns if turn.stall_ms),
        "mb": round(server.megabytes()),
        "threads": threads,
        "files": files,
        "caller_less_reported_ms": {line: round(np.median(each)) for line, each in sorted(distances.items())},
    }


async def soak(server: Server, orders: list[caller.Request], minutes: float, trace: Path) -> None:
    lines = {
        "twilio": (partial(dialling.twilio_call, server.url), None),
        "webrtc": (partial(webrtc, server), None),
        "websocket": (partial(websocket, server), 4),
        "audiosocket": (partial(dialling.asterisk_call, server.ports["AudioSocket"]), 4),
    }
    timed, known, endless = list[Timed](), 0, itertools.cycle(orders)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_asking_wyoming, server.ports["Wyoming"])
        for name, (dial, turns) in lines.items():
            tasks.start_soon(keep_calling, name, dial, turns, endless, timed)
        for _ in range(PARTS):
            await anyio.sleep(60 * minutes / PARTS)
            turns = await anyio.to_thread.run_sync(lambda: [record.turn for record in read_trace(trace)])
            print(json.dumps(row(server, timed, turns[known:])), flush=True)
            timed[:], known = [], len(turns)
        tasks.cancel_scope.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()
    orders = list(itertools.islice(requests_from(args.folder, hesitant=False, telephone=False), 100))
    environment = {"TWILIO_AUTH_TOKEN": dialling.AUTH_TOKEN, "PYTHONPATH": f"{HERE}{os.pathsep}{HERE.parents[1]}"}
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--agent", f"{failing.__name__}:agent", "--max-sessions", "8", "--audiosocket", "0", "--wyoming", "0"]
        flags += ["--public-url", dialling.PUBLIC_URL, "--record", folder, "--trace", trace := f"{folder}/trace.jsonl"]
        with served(*flags, **environment) as server:
            anyio.run(soak, server, orders, args.minutes, Path(trace))


if __name__ == "__main__":
    main()
