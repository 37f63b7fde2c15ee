# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["piper-tts==1.8.0", "kokoro-onnx==0.6.1"]
# ///
"""Speech by the reference libraries. They bring the other ONNX Runtime wheel, and so have an environment of their own.

Reads one JSON object, and writes each sentence's samples, and their rate, to the .npz file that it names.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def piper(job: dict) -> tuple[list[np.ndarray], int]:
    from piper import PiperVoice

    voice = PiperVoice.load(job["model"])
    takes = [np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)]) for text in job["texts"]]
    return takes, voice.config.sample_rate


def kokoro(job: dict) -> tuple[list[np.ndarray], int]:
    from kokoro_onnx import Kokoro

    voices = Path(job["out"]).with_name("voices.npz")
    np.savez(voices, chosen=np.array(job["styles"], np.float32))
    voice = Kokoro(job["model"], str(voices))
    return [voice.create(text, "chosen", lang=job["language"])[0].ravel() for text in job["texts"]], 24_000


if __name__ == "__main__":
    job = json.load(sys.stdin)
    takes, rate = {"piper": piper, "kokoro": kokoro}[job["kind"]](job)
    np.savez(job["out"], *takes, rate=rate)
