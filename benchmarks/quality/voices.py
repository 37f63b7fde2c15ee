"""Whisper's word errors on each local voice, beside those on its reference library, for the same sentences.

    uv run benchmarks/quality/voices.py [SPEC ...] [--precision int8] [--sentences 120]

Ours go through the real pipeline, a sentence to a turn. The judge is the embedded whisper-base.
"""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

import anyio
import numpy as np
import soundfile
import soxr

from firstword.agent import Agent
from firstword.agent.hearing.transcribers import SAMPLE_RATE, Whisper
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.cache import download
from firstword.pipeline.text import sentences, speakable
from firstword.tts.kokoro import files as kokoro

VOICES = ("piper:en_US-ljspeech-medium", "piper:en_US-john-medium", "piper:en_GB-cori-high", "kokoro", "espeak")
REFERENCE = shlex.join(["uv", "run", "--no-project", str(Path(__file__).with_name("reference_voices.py"))])
MARGIN = SAMPLE_RATE // 5  # silence on both sides, so that trimming it is neither a gain nor a loss


def corpus(count: int) -> list[str]:
    replies = files("firstword.agent.llm").joinpath("paced_replies.txt").read_text(encoding="utf-8").splitlines()
    texts = [text for reply in replies for text in sentences(reply) if len(text.split()) >= 6]
    return texts[:: max(1, len(texts) // count)][:count]


async def ours(spec: str, texts: list[str], precision: str, folder: Path) -> list[Samples]:
    path, ends = folder / "ours.wav", []
    async with Agent(False, spec, out=path, precision=precision, timeout_s=600) as agent:
        for text in texts:
            if error := (await agent.say(text)).error:
                raise FirstwordError(error)
            ends.append(soundfile.info(path).frames)
    audio, rate = soundfile.read(path, dtype="float32")
    return [soxr.resample(take, rate, SAMPLE_RATE) for take in np.split(audio, ends[:-1])]


def theirs(spec: str, texts: list[str], command: str, folder: Path) -> list[Samples] | None:
    kind, _, name = spec.partition(":")
    job = {"kind": kind, "texts": texts, "out": str(folder / "theirs.npz")}
    if kind == "kokoro":
        name = name or "af_heart"
        job |= {"styles": kokoro.styles(name).tolist(), "language": kokoro.language_of(name)}
        job["model"] = str(download(kokoro.HUB_REPO, "onnx/model.onnx"))
    elif kind == "piper" and name.endswith(".onnx"):
        job["model"] = name
    elif kind == "piper" and name:
        stem = "/".join([name.partition("_")[0], *name.split("-"), name])
        job["model"], _ = (str(download("rhasspy/piper-voices", stem + end)) for end in (".onnx", ".onnx.json"))
    else:
        return None
    subprocess.run(shlex.split(command), input=json.dumps(job), text=True, check=True)
    with np.load(job["out"]) as takes:
        return [soxr.resample(takes[f"arr_{index}"], int(takes["rate"]), SAMPLE_RATE) for index in range(len(texts))]


def words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", speakable(text).lower().replace("'", ""))


def edits(wanted: list[str], heard: list[str]) -> int:
    costs = list(range(len(heard) + 1))
    for count, word in enumerate(wanted, 1):
        above, costs = costs, [count]
        for index, other in enumerate(heard):
            costs.append(min(above[index] + (word != other), above[index + 1] + 1, costs[-1] + 1))
    return costs[-1]


async def word_errors(judge: Whisper, texts: list[str], takes: list[Samples]) -> str:
    heard = [await judge(np.pad(take, MARGIN)) for take in takes]
    errors = sum(edits(words(text), words(other)) for text, other in zip(texts, heard, strict=True))
    return f"{errors / sum(len(words(text)) for text in texts):.1%}"


async def compare(options: argparse.Namespace) -> None:
    texts = corpus(options.sentences)
    print(f"{len(texts)} sentences, {sum(len(words(text)) for text in texts)} words\n")
    print("| Voice | Word errors | Its reference library's |\n|---|---|---|")
    async with Whisper() as judge:
        for spec in options.voices:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    cells = [await word_errors(judge, texts, await ours(spec, texts, options.precision, Path(folder)))]
                    takes = options.precision == "fp32" and theirs(spec, texts, options.reference, Path(folder))
                    cells.append(await word_errors(judge, texts, takes) if takes else "-")
                except FirstwordError as error:
                    cells = [f"failed: {error}"]
            print(f"| `{spec}`, {options.precision} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", nargs="*", default=VOICES, metavar="SPEC")
    parser.add_argument("--precision", default="fp32", help="the reference libraries run only beside fp32")
    parser.add_argument("--sentences", type=int, default=120, help="with 40, chance moves a figure by 2 points")
    parser.add_argument("--reference", default=REFERENCE, help="the command that runs reference_voices.py")
    anyio.run(compare, parser.parse_args())
