"""What the two hosts share. They run in their framework's own environment, and talk to nothing but loopback.

    python HOST.py PLAN.json

The plan has `speech` (a 16 kHz WAV file that ends with its last word), `llm_url`, `trace` (or null for no observer)
and `turns`: for each, the seconds to plant in each stage. A host prints the TTFAW that its speaker heard in each.
"""

import asyncio
import json
import runpy
import sys
import time
import wave
from pathlib import Path

import numpy as np

guard = runpy.run_path(str(Path(__file__).parents[4] / "benchmarks/peers/loopback.py"))

RATE, PACKET = 16_000, 160
PLAN = json.loads(Path(sys.argv[1]).read_text())
PROMPT = "Is it open?"
with wave.open(PLAN["speech"]) as file:
    SPEECH = file.readframes(file.getnframes())
SPEECH = bytes(-len(SPEECH) % (2 * PACKET)) + SPEECH

planted = {}


async def delay(stage):
    if planted.get(stage):
        await asyncio.sleep(planted[stage])


def sound(text):
    """Only an answer begins with the planted silence. A holding phrase is quieter, so that the speaker can tell."""
    holding = "moment" in text
    tone = np.full(round(RATE * planted.get("length", 0.2)), 2000 if holding else 8000, "<i2")
    return bytes(0 if holding else 2 * round(RATE * planted.get("leading_silence", 0))) + tone.tobytes()


class Speaker:
    def __init__(self):
        self.ends_at, self.heard_at = 0.0, None

    def write(self, pcm):
        """Returns how long it will take to play what is queued."""
        samples, start = np.frombuffer(pcm, "<i2"), max(time.monotonic(), self.ends_at)
        if self.heard_at is None and (samples > 5000).any():
            self.heard_at = start + int((samples > 5000).argmax()) / RATE
        self.ends_at = start + len(samples) / RATE
        return self.ends_at - time.monotonic()


speaker = Speaker()


class Microphone:
    def __init__(self):
        self._unsaid, self._due, self.ended_at = b"", None, 0.0

    async def read(self):
        self._due = (self._due or time.monotonic()) + PACKET / RATE
        await asyncio.sleep(self._due - time.monotonic())
        packet, self._unsaid = self._unsaid[: 2 * PACKET], self._unsaid[2 * PACKET :]
        if packet and not self._unsaid:
            self.ended_at = self._due
        return packet or bytes(2 * PACKET)

    async def say(self):
        self._unsaid = SPEECH
        await until(lambda: not self._unsaid)


microphone = Microphone()


async def until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


async def converse(type_prompt):
    heard = []
    for turn in PLAN["turns"]:
        planted.clear()
        planted.update(turn)
        if turn.get("typed"):
            speaker.heard_at, asked_at = None, time.monotonic()
            await type_prompt(PROMPT)
        else:
            await microphone.say()
            speaker.heard_at, asked_at = None, microphone.ended_at
        await until(lambda: speaker.heard_at, 2.5 if turn.get("fails") else 10)
        heard.append(speaker.heard_at and (speaker.heard_at - asked_at) * 1000)
        if not turn.get("interrupted"):
            await until(lambda: time.monotonic() > speaker.ends_at + 0.35)
    print(json.dumps({"heard_ms": heard, "refused_hosts": sorted(guard["refused_hosts"])}), flush=True)
