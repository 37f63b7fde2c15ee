"""Speaks recordings to a Realtime server on this machine in real time, and times its answers from outside.

Each recording gets a session of its own, and is followed by its own room tone. Answers play on a simulated speaker that
falls silent at `speech_started`.
"""

import asyncio
import base64
import json
import re
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray
from websockets.asyncio.client import ClientConnection, connect

FRAME_S, AUDIBLE, PATIENCE_S = 0.02, 0.01, 6
SPELLINGS = {"8": "eight", "12": "twelve", "16": "sixteen", "20": "twenty", "oz": "ounce", "ice": "iced"}


@dataclass
class Request:
    name: str
    audio: NDArray[np.float32]
    """With enough room tone after it to wait for the answer."""
    rate: int
    end_s: float
    """The last sample of speech."""
    details: list[str]


class Speaker:
    def __init__(self, rate: int) -> None:
        self.rate, self.ends_at, self.stalled_s = rate, 0.0, 0.0
        self.audible: list[float] = []
        self._flowing = False

    def write(self, pcm: bytes) -> None:
        samples, size = np.frombuffer(pcm, np.int16) / 32768, self.rate // 200
        start = max(time.monotonic(), self.ends_at)
        self.stalled_s += (start - self.ends_at) * self._flowing
        windows = samples[: len(samples) // size * size].reshape(-1, size)
        loud = np.flatnonzero(np.sqrt((windows**2).mean(axis=1)) > AUDIBLE)
        self.audible += list(start + loud * size / self.rate)
        self.ends_at, self._flowing = start + len(samples) / self.rate, self._flowing or bool(len(loud))

    def clear(self) -> None:
        self.ends_at, self._flowing = time.monotonic(), False
        self.audible = [at for at in self.audible if at < self.ends_at]


async def call(url: str, request: Request, *, listen_s: float = 0.2) -> dict[str, Any]:
    """It hangs up once it has heard `listen_s` of the answer."""
    async with connect(url, max_size=None, compression=None, open_timeout=60) as socket:
        formats = json.loads(await socket.recv())["session"]["audio"]
        session = {"type": "realtime", "audio": {"input": {"transcription": {"model": "whisper-1"}}}}
        await socket.send(json.dumps({"type": "session.update", "session": session}))
        rate = formats["input"]["format"]["rate"]
        pcm = (np.clip(soxr.resample(request.audio, request.rate, rate), -1, 1) * 32767).astype("<i2")
        speaker, transcripts, size = Speaker(formats["output"]["format"]["rate"]), {}, int(rate * FRAME_S)
        listening = asyncio.create_task(_listen(socket, speaker, transcripts))
        began = time.monotonic()
        ended = began + request.end_s
        for at in range(0, int((request.end_s + PATIENCE_S) * rate), size):
            await asyncio.sleep(began + (at + size) / rate - time.monotonic())  # a frame leaves once it has been spoken
            audio = base64.b64encode(pcm[at : at + size]).decode()
            await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))
            if any(ended < heard < time.monotonic() - listen_s for heard in speaker.audible[:2000]):
                break
        listening.cancel()
    after, heard = [at for at in speaker.audible if at > ended], _words(" ".join(transcripts.values()))
    return {
        "name": request.name,
        "ttfaw_ms": round((after[0] - ended) * 1000) if after else None,
        "talked_over": any(at <= ended for at in speaker.audible),
        "stall_ms": round(speaker.stalled_s * 1000),
        "transcripts": list(transcripts.values()),
        "details_heard": [_words(detail) <= heard for detail in request.details],
    }


def summary(turns: list[dict[str, Any]]) -> dict[str, float]:
    times = [turn["ttfaw_ms"] for turn in turns if turn["ttfaw_ms"] is not None] or [np.nan]
    return {
        "turns": len(turns),
        "p50": float(np.median(times)),
        "mean": round(float(np.mean(times))),
        "p95": round(float(np.percentile(times, 95))),
        "unanswered": sum(turn["ttfaw_ms"] is None for turn in turns),
        "talked_over": sum(turn["talked_over"] for turn in turns),
        "split": sum(len(turn["transcripts"]) > 1 for turn in turns),
        "stalled": sum(turn["stall_ms"] > 20 for turn in turns),
        "details_heard": round(float(np.mean([heard for turn in turns for heard in turn["details_heard"]])), 3),
    }


async def _listen(socket: ClientConnection, speaker: Speaker, transcripts: dict[str, str]) -> None:
    async for message in socket:
        match (event := json.loads(message))["type"]:
            case "response.output_audio.delta":
                speaker.write(base64.b64decode(event["delta"]))
            case "input_audio_buffer.speech_started":
                speaker.clear()
            case "conversation.item.input_audio_transcription.completed":
                transcripts[event["item_id"]] = event["transcript"]
            case "conversation.item.deleted":
                transcripts.pop(event["item_id"], None)


def _words(text: str) -> set[str]:
    return {SPELLINGS.get(word, word) for word in re.findall(r"[a-z]+|\d+", text.lower())}
