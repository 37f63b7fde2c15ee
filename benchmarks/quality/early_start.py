"""Compares early start with whole sentences, through the real pipeline.

    uv run --with matplotlib benchmarks/quality/early_start.py [--picture docs/joins.png]

Each sentence is spoken as the opening of a reply, with the voice's noise on, so repeats differ a little.
"""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import anyio
import numpy as np
import soundfile
from listening import CLICK, longest_opening_pause_ms, pitch, pitch_step, sharpness
from tokenizers import Tokenizer

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.contracts import Phrase, Samples, Speech, WordTime
from firstword.pipeline.inference.cache import download
from firstword.pipeline.text import sentences
from firstword.tts.piper import PiperVoice

HERE = Path(__file__).parent
RATE, FRAME = 22_050, 256


@dataclass
class Take:
    text: str
    audio: Samples = field(default_factory=lambda: np.zeros(0, np.float32))
    stall_ms: float = 0.0
    words: list[WordTime] = field(default_factory=list)
    joins: list[tuple[int, int]] = field(default_factory=list)  # the sample, and how many words came before


class Observed(PiperVoice):
    """The product's voice, noting where it joins and where its words fall."""

    take: Take

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        place = speech.place

        def note_words(words: Sequence[WordTime]) -> None:
            self.take.words += words
            place(words)

        async def note_joins() -> AsyncIterator[Phrase]:
            async for phrase in phrases:
                if speech.duration:
                    self.take.joins.append((round(speech.duration * RATE), len(self.take.words)))
                yield phrase

        speech.place = note_words
        await super().speak(note_joins(), speech)


def corpus(count: int) -> list[str]:
    """Sentences that open with rare words, which break into many tokens, and then everyday ones."""
    rare = (HERE / "rare_openings.txt").read_text(encoding="utf-8").splitlines()
    replies = files("firstword.agent.llm").joinpath("paced_replies.txt").read_text(encoding="utf-8").splitlines()
    everyday = [text for reply in replies for text in sentences(reply) if len(text.split()) >= 6]
    return [*rare, *everyday][:count]


def word_tokens(text: str) -> list[str]:
    return re.findall(r"\s*\w+(?:'\w+)*|\s*[^\w\s]", text)


def subword_tokens() -> Callable[[str], list[str]]:
    tokenizer = Tokenizer.from_file(str(download("HuggingFaceTB/SmolLM2-360M-Instruct", "tokenizer.json"))).compile()
    return lambda text: [tokenizer.decode([token]) for token in tokenizer.encode(text).ids]


async def record(texts: list[str], chunking: str, split: Callable[[str], list[str]], token_s: float) -> list[Take]:
    async def paced(text: str) -> AsyncIterator[str]:
        began = anyio.current_time()
        for count, token in enumerate(split(text)):
            await anyio.sleep_until(began + count * token_s)
            yield token

    voice, blocks, takes = Observed(), [], []
    async with Agent(
        False, voice, sink=SimulatedSink(lambda block, _: blocks.append(block)), chunking=chunking
    ) as agent:
        for text in texts:
            voice.take = take = Take(text)
            blocks.clear()
            turn = await agent.say(paced(text))
            assert turn.heard == text, turn
            take.audio, take.stall_ms = np.concatenate(blocks), turn.stall_ms
            takes.append(take)
    return takes


def word_errors(takes: list[Take], whisper: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        texts = {str(Path(folder, f"{number}.wav")): take.text for number, take in enumerate(takes)}
        for path, take in zip(texts, takes, strict=True):
            soundfile.write(path, take.audio, RATE)
        command = [*whisper, str(HERE / "whisper.py")]
        done = subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True, check=True)
    results = json.loads(done.stdout).values()
    return round(100 * sum(result[0] for result in results) / sum(result[1] for result in results), 2)


def judge(takes: list[Take], whole: list[Take]) -> dict[str, float]:
    joins = [
        (take, at, other, round(other.words[count].start * RATE))
        for take, other in zip(takes, whole, strict=True)
        for at, count in take.joins
        if not take.stall_ms
    ]
    figures = {
        "opening_pause_ms_p50": float(np.median([longest_opening_pause_ms(take.audio, RATE) for take in takes])),
        "length": round(sum(len(take.audio) for take in takes) / sum(len(take.audio) for take in whole), 3),
        "stalled": sum(take.stall_ms > 0 for take in takes),
    }
    if joins:
        seams = [max(sharpness(take.audio, at + edge, RATE) for edge in (0, FRAME)) for take, at, _, _ in joins]
        # The detector's control: the two renderings spliced with no join at all.
        splices = [
            sharpness(np.concatenate([take.audio[:at], other.audio[to:]]), at, RATE) for take, at, other, to in joins
        ]
        steps = [
            (pitch_step(take.audio, at + FRAME, RATE), pitch_step(other.audio, to, RATE))
            for take, at, other, to in joins
        ]
        figures |= {
            "joins": len(joins),
            "clicks": sum(seam > CLICK for seam in seams),
            "clicks_if_spliced": sum(seam > CLICK for seam in splices),
            "semitones_at_join_p50": round(float(np.nanmedian([step for step, _ in steps])), 2),
            "semitones_there_if_whole_p50": round(float(np.nanmedian([step for _, step in steps])), 2),
        }
    return figures


def draw(pairs: list[tuple[Take, Take]], path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, len(pairs), figsize=(6 * len(pairs), 5), sharex=True, sharey=True, squeeze=False)
    for column, pair in zip(axes.T, pairs, strict=True):
        for plot, take, label in zip(column, pair, ("Whole sentence", "Early start"), strict=True):
            audio = take.audio[: int(1.6 * RATE)]
            plot.specgram(audio + 1e-7, Fs=RATE, NFFT=256, noverlap=224, cmap="Greys", vmin=-100, vmax=-35)
            samples = range(0, len(audio), 110)
            plot.plot([at / RATE for at in samples], [15 * pitch(audio, at, RATE) for at in samples], ".", ms=3)
            for at, _ in take.joins:
                plot.axvline((at + FRAME) / RATE, color="red", linestyle="--", linewidth=1)
            for time in take.words:
                if time.start < 1.4:
                    plot.text(time.start, 7400, time.word.text, fontsize=9, backgroundcolor="white")
            plot.set(xlim=(0, 1.6), ylim=(0, 8000), title=label)
    figure.supxlabel("Seconds. Blue: pitch × 15. Red: joins.")
    figure.supylabel("Hertz")
    figure.tight_layout()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=120)
    parser.add_argument("--whisper", default="uv run --script", help="what runs whisper.py; empty to go without")
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    texts, subwords = corpus(options.sentences), subword_tokens()
    runs = {
        "whole sentence": anyio.run(record, texts, "sentence", word_tokens, 0),
        "early start": anyio.run(record, texts, "early", word_tokens, 0.02),
        "early start, sub-word tokens": anyio.run(record, texts, "early", subwords, 0.02),
    }
    slow = anyio.run(record, texts[::4], "early", subwords, 0.1)
    whole = runs["whole sentence"]
    print("10 sub-word tokens a second", json.dumps({"sentences": len(slow)} | judge(slow, whole[::4])), flush=True)
    if options.picture:
        draw(list(zip(whole, runs["early start"], strict=True))[-2:], options.picture)
    for name, takes in runs.items():
        figures = {"sentences": len(takes)} | judge(takes, whole)
        if options.whisper:
            figures["word_errors_percent"] = word_errors(takes, shlex.split(options.whisper))
        print(name, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
