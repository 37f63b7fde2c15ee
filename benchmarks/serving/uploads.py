"""What a long upload costs those who are listening, and how long transcripts take.

    uv run benchmarks/serving/uploads.py [--requests 20]

It times speech requests on an idle server, and again while that transcribes an MP3 of ten minutes. Then it times the
transcript of a short request: uploaded, and streamed over Wyoming with the 0.7 s of silence that Home Assistant adds.
"""

import argparse
import io
import json
import subprocess
import sys
import time

import anyio
import httpx2
import numpy as np
import soundfile
from wyoming.audio import AudioChunk, AudioStop
from wyoming.client import AsyncTcpClient

from firstword.agent.server.probing import probe, speech_url

STORY = (
    "The ferry left the harbour at noon. A light wind came from the west, and the gulls followed us for an hour. "
    "We ate our lunch on deck, and watched the island grow. By three o'clock we could see the church on the hill."
)
RATE = 16_000


async def said(http, text):
    return (await http.post("/v1/synthesize", json={"text": text, "format": "pcm", "sample_rate": RATE})).content


def encoded(pcm, format):
    soundfile.write(file := io.BytesIO(), np.frombuffer(pcm, "<i2"), RATE, format=format)
    return file.getvalue()


async def listen(title, url, requests):
    runs = []
    for _ in range(requests):
        runs.append(await probe(speech_url(url), 1, None))
        await anyio.sleep(0.3)
    p50, p95 = np.percentile([run["first_audible_ms"]["p50"] for run in runs], (50, 95))
    stalled = sum(run["stall_ms"]["p50"] > 0 for run in runs)
    print(f"{title}: first audible p50 {p50:.0f} ms, p95 {p95:.0f} ms; {stalled} of {requests} stalled", flush=True)


async def upload(http, file, words, task_status):
    async with http.stream("POST", "/v1/audio/transcriptions", files={"file": file}, data={"stream": "true"}) as answer:
        task_status.started()
        async for line in answer.aiter_lines():
            words += json.loads(line[5:]).get("delta", "").split() if line else []


async def over_wyoming(port, pcm):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        began = anyio.current_time()
        for at in range(0, len(pcm), 640):
            await anyio.sleep_until(began + at / 2 / RATE)
            await client.write_event(AudioChunk(RATE, 2, 1, pcm[at : at + 640]).event())
        stopped = time.perf_counter()
        await client.write_event(AudioStop().event())
        assert "kitchen" in (await client.read_event()).data["text"]
        return time.perf_counter() - stopped


async def main(url, port, requests):
    async with httpx2.AsyncClient(base_url=url, timeout=None, trust_env=False) as http:
        story, words = await said(http, STORY), []
        story_s = len(story) / 2 / RATE
        long = encoded(story * round(600 / story_s), "MP3")
        await listen("idle", url, requests)
        async with anyio.create_task_group() as tasks:
            began = time.perf_counter()
            await tasks.start(upload, http, long, words)
            await listen("during an upload", url, requests)
            speed = len(words) / len(STORY.split()) * story_s / (time.perf_counter() - began)
            tasks.cancel_scope.cancel()
        print(f"the upload went on at {speed:.1f} times real time")
        short = await said(http, "Turn on the kitchen lights, please.") + bytes(2 * round(0.7 * RATE))
        times = []
        for _ in range(requests // 4):
            began = time.perf_counter()
            (await http.post("/v1/audio/transcriptions", files={"file": encoded(short, "WAV")})).raise_for_status()
            times.append((time.perf_counter() - began, await over_wyoming(port, short)))
        uploaded, streamed = 1000 * np.median(times, axis=0)
        print(f"a short request at p50: {uploaded:.0f} ms uploaded, {streamed:.0f} ms after Wyoming's audio-stop")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--requests", type=int, default=20)
    count = parser.parse_args().requests
    flags = ["--port", "0", "--wyoming", "0", "--llm", "paced", "--max-sessions", "4"]
    command = [sys.executable, "-m", "firstword", "serve", *flags]
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            web, wyoming = (server.stdout.readline().split()[-1] for _ in range(2))
            next(line for line in server.stderr if line.startswith("Ready"))
            anyio.run(main, web, int(wyoming.rpartition(":")[2]), count)
        finally:
            server.kill()
