"""What drafts save: the time of Whisper's final pass, and whether its words are still right.

    python benchmarks/drafts.py FOLDER [--limit 20]       # each recording: after drafts, and transcribed whole
    python benchmarks/drafts.py FOLDER --long 30          # each after 30 s of the others, against by itself
    python benchmarks/drafts.py FOLDER --overtake         # with a draft under way as the final pass is asked for

FOLDER holds recordings, and an orders.jsonl whose rows give the `file`, the `end` of its speech in seconds, and the
`details` that were asked for. The audio is not paced, so the times are those of otherwise idle cores.
"""

import argparse
import json
import random
import re
import resource
import time
from pathlib import Path
from typing import NamedTuple

import anyio
import numpy as np
import soundfile
import soxr

from firstword.agent.hearing.transcribers import SAMPLE_RATE, Transcription, Whisper
from firstword.pipeline.contracts import Samples

LEAD_IN_S, QUIET_S = 0.2, 0.04  # left off the start of each recording, and left on after its speech
SPELLINGS = {"8": "eight", "12": "twelve", "16": "sixteen", "20": "twenty", "oz": "ounce", "ice": "iced"}


class Order(NamedTuple):
    samples: Samples
    details: list[str]


def orders(folder: Path) -> list[Order]:
    found = []
    for row in map(json.loads, (folder / "orders.jsonl").read_text(encoding="utf-8").splitlines()):
        samples, rate = soundfile.read(folder / row["file"], dtype="float32")
        samples = samples[int(LEAD_IN_S * rate) : int((row["end"] + QUIET_S) * rate)]
        found.append(Order(soxr.resample(samples / np.abs(samples).max() / 2, rate, SAMPLE_RATE), row["details"]))
    return found


def heard(text: str, details: list[str]) -> int:
    def words(text: str) -> set[str]:
        return {SPELLINGS.get(word, word) for word in re.findall(r"[a-z]+|\d+", text.lower())}

    return sum(words(detail) <= words(text) for detail in details)


async def drafted(whisper: Whisper, samples: Samples, interval_s: float) -> Transcription:
    """Drafts until a little before the end, since the last one takes time too. Far from the end they are rarer."""
    transcription, ends_s = whisper.start_transcription(), []
    before_s = 0.1 + random.uniform(0, interval_s)
    while (end_s := len(samples) / SAMPLE_RATE - before_s) > 0.5:
        ends_s.append(end_s)
        before_s += interval_s if before_s < 1 else 1
    for end_s in reversed(ends_s):
        await transcription.draft(samples[: int(end_s * SAMPLE_RATE)])
    return transcription


async def timed(transcription: Transcription, samples: Samples, times: list[float]) -> str:
    began = time.perf_counter()
    text = await transcription.final(samples)
    times.append((time.perf_counter() - began) * 1000)
    return text


def summary(times: list[float]) -> str:
    return "p50 {:.0f} ms, p90 {:.0f} ms".format(*np.percentile(times, [50, 90]))


async def against_whole(whisper: Whisper, chosen: list[Order], interval_s: float) -> None:
    times: dict[str, list[float]] = {"whole": [], "after drafts": []}
    right = dict.fromkeys(times, 0)
    for samples, details in chosen:
        both = (whisper.start_transcription(), await drafted(whisper, samples, interval_s))
        for name, transcription in zip(times, both, strict=True):
            right[name] += heard(await timed(transcription, samples, times[name]), details)
    for name in times:
        print(f"{name:14}{summary(times[name])}; {right[name]} of {sum(len(each.details) for each in chosen)} details")


async def against_long(whisper: Whisper, chosen: list[Order], others: list[Order], options: argparse.Namespace) -> None:
    short: list[float] = []
    long: list[float] = []
    for samples, _ in chosen:
        parts, length = [samples], int(options.long * SAMPLE_RATE)
        while sum(map(len, parts)) < length:
            parts.append(random.choice(others).samples)
        joined = np.concatenate(parts[::-1])[-length:]
        await timed(await drafted(whisper, samples, options.interval), samples, short)
        text = await timed(await drafted(whisper, joined, options.interval), joined, long)
    print(f"by itself {summary(short)}; after {options.long:g} s {summary(long)}, with {len(text.split())} words")
    print(f"ratio {np.median(long) / np.median(short):.2f}")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


async def against_overtaking(whisper: Whisper, chosen: list[Order], interval_s: float) -> None:
    idle: list[float] = []
    busy: list[float] = []
    for samples, _ in chosen:
        await timed(await drafted(whisper, samples, interval_s), samples, idle)
        transcription = await drafted(whisper, samples, interval_s)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(transcription.draft, samples[: -SAMPLE_RATE // 20])
            await anyio.sleep(random.uniform(0, 0.05))
            await timed(transcription, samples, busy)
    print(f"on idle cores {summary(idle)}; overtaking a draft {summary(busy)}")


async def measure(options: argparse.Namespace) -> None:
    random.seed(0)
    every = orders(options.folder)
    chosen = every[options.first :: options.every][: options.limit]
    async with Whisper() as whisper:
        if options.long:
            await against_long(whisper, chosen, every, options)
        else:
            await (against_overtaking if options.overtake else against_whole)(whisper, chosen, options.interval)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--limit", type=int, default=20, help="how many recordings")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth recording")
    parser.add_argument("--first", type=int, default=0, help="and begin with this one")
    parser.add_argument("--interval", type=float, default=0.3, help="seconds of speech between drafts")
    parser.add_argument("--long", type=float, metavar="SECONDS")
    parser.add_argument("--overtake", action="store_true")
    anyio.run(measure, parser.parse_args())
