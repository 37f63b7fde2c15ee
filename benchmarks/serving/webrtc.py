"""WebRTC against a real `firstword serve`, on loopback. It needs the extra `webrtc`, and Linux.

    python benchmarks/serving/webrtc.py race FOLDER [--limit N]     # TTFAW beside the WebSocket's
    python benchmarks/serving/webrtc.py churn [--calls 500]         # what calls that end in every way leave behind

FOLDER is as for benchmarks/peers/talk_race.py. The two transports take each recording in turn, and are timed at the
caller. The WebRTC caller is aiortc, whose jitter buffer holds 80 ms; the WebSocket's plays audio on arrival.
"""

import argparse
import asyncio
import itertools
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import soxr
import webrtc_agents
from sessions import served, socket_url

HERE = Path(__file__).resolve().parent
sys.path[1:1] = [str(HERE.parent / "peers"), str(HERE.parents[1])]
import caller  # noqa: E402
from requests_from import requests_from  # noqa: E402

from firstword.pipeline.audio.pcm import to_pcm  # noqa: E402
from tests.agent.server import webrtc_caller  # noqa: E402

BATCH = 100
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"


def serving(agent: str, places: int):
    flags = ["--agent", f"{webrtc_agents.__name__}:{agent}", "--max-sessions", str(places)]
    return served(*flags, PYTHONPATH=os.pathsep.join([str(HERE), str(HERE.parents[1])]))


async def call(url: str, request: caller.Request) -> dict:
    audio, size = soxr.resample(request.audio, request.rate, webrtc_caller.RATE), webrtc_caller.FRAME
    speaker = caller.Speaker(webrtc_caller.RATE)
    async with webrtc_caller.http_to(url) as http, webrtc_caller.dialler() as line:
        line.speaker.play = lambda samples: speaker.write(to_pcm(samples))
        await webrtc_caller.at_once(line, http)
        line.tell("session.update", session={"audio": {"input": {"transcription": {"model": "whisper-1"}}}})
        began = time.monotonic()
        ended = began + request.end_s
        for at in range(0, int((request.end_s + caller.PATIENCE_S) * webrtc_caller.RATE), size):
            await asyncio.sleep(began + (at + size) / webrtc_caller.RATE - time.monotonic())
            line.microphone.frames.put_nowait(np.clip(audio[at : at + size], -1, 1))
            if any(ended < heard < time.monotonic() - 0.2 for heard in speaker.audible[:2000]):
                break
    deleted = {event["item_id"] for event in line.events if event["type"] == "conversation.item.deleted"}
    texts = [one["transcript"] for one in line.events if one["type"] == TRANSCRIBED and one["item_id"] not in deleted]
    after, words = [at for at in speaker.audible if at > ended], caller._words(" ".join(texts))
    return {
        "ttfaw_ms": round((after[0] - ended) * 1000) if after else None,
        "talked_over": any(at <= ended for at in speaker.audible),
        "stall_ms": round(speaker.stalled_s * 1000),
        "transcripts": texts,
        "details_heard": [caller._words(detail) <= words for detail in request.details],
    }


async def race(url: str, requests: list[caller.Request]) -> None:
    turns = {"websocket": [], "webrtc": []}
    for request in [requests[-1], *requests]:  # the first only warms up
        turns["websocket"].append(await caller.call(socket_url(url), request))
        await asyncio.sleep(0.3)
        turns["webrtc"].append(await call(url, request))
        await asyncio.sleep(0.3)
    summaries = {name: caller.summary(timed[1:]) for name, timed in turns.items()}
    for name, summary in summaries.items():
        print(json.dumps({"transport": name} | summary))
    print(f"WebRTC less WebSocket at p50: {summaries['webrtc']['p50'] - summaries['websocket']['p50']:.0f} ms")


def churn(calls: int) -> None:
    with serving("churned", 200) as server:

        async def show(label: object) -> None:
            async with webrtc_caller.http_to(server.url) as http:
                for _ in range(60):
                    if not (sessions := (await http.get("/healthz")).json()["sessions"]):
                        break
                    await asyncio.sleep(1)
            await asyncio.sleep(1)
            threads, files = (len(list(Path(f"/proc/{server.pid}/{kind}").iterdir())) for kind in ("task", "fd"))
            print(f"| {label} | {sessions} | {server.megabytes():.1f} | {threads} | {files} |", flush=True)

        async def run() -> None:
            print("| After calls | Sessions | MB | Threads | Open files and sockets |\n|---|---|---|---|---|")
            await webrtc_caller.churn(server.url, BATCH)  # the libraries load, and buffers grow, once
            await show("a warm-up")
            for done in range(0, calls, BATCH):
                await webrtc_caller.churn(server.url, min(BATCH, calls - done))
                await show(min(done + BATCH, calls))

        asyncio.run(run())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    racing = commands.add_parser("race")
    racing.add_argument("folder")
    racing.add_argument("--limit", type=int, default=30)
    commands.add_parser("churn").add_argument("--calls", type=int, default=500)
    options = parser.parse_args()
    if options.command == "churn":
        churn(options.calls)
    else:
        found = requests_from(options.folder, hesitant=False, telephone=False)
        with serving("paced", 8) as running:
            asyncio.run(race(running.url, list(itertools.islice(found, options.limit))))
