# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["piper-tts==1.8.0", "kokoro-onnx==0.6.1"]
# ///
"""Speech by the reference libraries. They bring the other ONNX Runtime wheel, and so have an environment of their own.

Reads one JSON object, and writes each sentence's samples, their rate and the time taken to the .npz file that it names.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def piper(job: dict) -> tuple[Callable[[str], np.ndarray], int]:
    from piper import PiperVoice

    voice = PiperVoice.load(job["model"])
    rate = voice.config.sample_rate
    return lambda text: np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)]), rate


def kokoro(job: dict) -> tuple[Callable[[str], np.ndarray], int]:
    from kokoro_onnx import Kokoro

    voices = Path(job["out"]).with_name("voices.npz")
    np.savez(voices, chosen=np.array(job["styles"], np.float32))
    voice = Kokoro(job["model"], str(voices))
    return lambda text: voice.create(text, "chosen", lang=job["language"])[0].ravel(), 24_000


if __name__ == "__main__":
    job = json.load(sys.stdin)
    say, rate = {"piper": piper, "kokoro": kokoro}[job["kind"]](job)
    takes, seconds = [], []
    for text in job["texts"]:
        began = time.perf_counter()
        takes.append(say(text))
        seconds.append(time.perf_counter() - began)
    np.savez(job["out"], *takes, rate=rate, seconds=seconds)
