"""Word errors and time of the embedded Whisper, on its fitted window and on the full 30 s.

    python benchmarks/transcribing.py FOLDER

FOLDER holds recordings, and a transcripts.tsv with a file's name, a tab and its words on each line.
"""

import argparse
import re
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import anyio
import soundfile
import soxr

from firstword.agent.hearing.transcribers import SAMPLE_RATE, Whisper
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.text import speakable

TELEPHONE_RATE = 8_000


class Recording(NamedTuple):
    name: str
    samples: Samples
    text: str


def recordings(folder: Path, *, telephone: bool) -> list[Recording]:
    found = []
    for line in filter(str.strip, (folder / "transcripts.tsv").read_text(encoding="utf-8").splitlines()):
        name, _, text = line.partition("\t")
        channels, rate = soundfile.read(folder / name, dtype="float32", always_2d=True)
        samples = channels.mean(axis=1)
        if telephone:
            samples, rate = soxr.resample(samples, rate, TELEPHONE_RATE), TELEPHONE_RATE
        found.append(Recording(name, soxr.resample(samples, rate, SAMPLE_RATE), text))
    if not any(words(recording.text) for recording in found):
        raise FirstwordError(f"{folder / 'transcripts.tsv'} holds no words; write a name, a tab and words on each line")
    return found


def words(text: str) -> list[str]:
    """As spoken in English, so that "Mr." matches "mister" and "7" matches "seven"."""
    return re.findall(r"[\w']+", speakable(text.replace("-", " ")).lower())


def word_errors(expected: list[str], heard: list[str]) -> int:
    """The fewest words to change, add or remove."""
    row = list(range(len(heard) + 1))
    for i, word in enumerate(expected, 1):
        above, row = row, [i]
        for j, other in enumerate(heard):
            row.append(min(above[j] + (word != other), above[j + 1] + 1, row[j] + 1))
    return row[-1]


async def measure(whisper: Whisper, speech: list[Recording], repeats: int) -> None:
    errors, medians = 0, []
    async with whisper:
        for name, samples, text in speech:
            times = []
            for _ in range(repeats):
                began = time.perf_counter()
                heard = await whisper(samples)
                times.append((time.perf_counter() - began) * 1000)
            wrong = word_errors(words(text), words(heard))
            errors += wrong
            medians.append(statistics.median(times))
            print(f"  {name:24} {len(samples) / SAMPLE_RATE:5.1f} s {medians[-1]:6.0f} ms {wrong:3} wrong  {heard}")
    total = sum(len(words(recording.text)) for recording in speech)
    print(
        f"  {errors} errors in {total} words ({errors / total:.1%}); "
        f"median {statistics.median(medians):.0f} ms, slowest {max(medians):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-base", help="a repository on the hub, or a folder")
    parser.add_argument("--repeats", type=int, default=3, help="each recording's time is the median of this many")
    parser.add_argument("--telephone", action="store_true", help="pass the recordings through 8 kHz first")
    options = parser.parse_args()
    try:
        speech = recordings(options.folder, telephone=options.telephone)
        for title, full_window in (("Fitted window", False), ("Full window", True)):
            print(title)
            anyio.run(measure, Whisper(options.model, full_window=full_window), speech, max(1, options.repeats))
    except (FirstwordError, OSError, soundfile.SoundFileError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
