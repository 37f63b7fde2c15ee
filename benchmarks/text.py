"""What text handling costs before the first word, and whether its time is linear in a reply's length.

Run `python benchmarks/text.py` on a quiet machine.
"""

import statistics
import time
from collections.abc import Callable

from firstword.pipeline.text import Reader, ReasoningFilter, speakable

OPENINGS = {
    "plain": ["The", " sky", " looks", " blue"],
    "interjection": ["Sure", "!", " I", " have"],
    "markdown": ["##", " **", "Trip", " plan", "**", "\n"],
    "money": ["$", "12", ",", "450", ".", "75", " is", " the", " total"],
    "date": ["202", "7", "-", "03", "-", "14", " works", " well"],
    "reasoning": ["<", "think", ">", "Hm", ".", "</", "think", ">", "\n\n", "Yes", ",", " it"],
}
# Each is repeated up to the length under test.
TEXTS = {
    "prose": "The sky looks blue because air scatters short waves. Is that clear? ",
    "spoken forms": "Dr. Lee paid $3.50 on 2027-03-14 at 6:45 PM for 2 3/4 lbs. ",
    "markdown": "## Plan\n- **One** [link](https://example.com)\n| a | b |\n\n",
    "no punctuation": "word ",
    "one word": "a",
    "one number": "1",
    "spaced numbers": "123 ",
    "dots": "a.",
    "only marks": "*_.",
    "white space": " ",
    "unclosed links": "[a](",
    "unclosed tags": '<a href="',
    "unclosed comments": "<!-- a ",
    "unclosed code": "```\n" + "x" * 100_000,
    "unclosed reasoning": "<think>",
    "mixed scripts": "你好。मौसम\x00😀é",
}
LENGTH = 5_000
TOKEN_LENGTH = 4


def first_word(tokens: list[str]) -> None:
    reasoning, reader = ReasoningFilter(), Reader()
    for token in tokens:
        if reader.feed(reasoning.feed(token)):
            _ = reader.ahead
            return
    raise RuntimeError(f"no word came out of {tokens}")


def stream(text: str) -> None:
    reasoning, reader = ReasoningFilter(), Reader()
    for start in range(0, len(text), TOKEN_LENGTH):
        reader.feed(reasoning.feed(text[start : start + TOKEN_LENGTH]))
    reader.feed(reasoning.close())
    reader.close()


def seconds(work: Callable[..., None], argument: object, runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work(argument)
        times.append(time.perf_counter() - began)
    return times


def main() -> None:
    speakable("Warm up.")
    print(f"{'before the first word':<22}{'first run':>12}{'median':>12}")
    for name, tokens in OPENINGS.items():
        times = seconds(first_word, tokens, runs=200)
        print(f"{name:<22}{times[0] * 1e3:>9.3f} ms{statistics.median(times) * 1e3:>9.3f} ms")

    print(f"\n{'a stream of':<22}{'per token':>12}{'time at 10 times the size':>28}")
    for name, pattern in TEXTS.items():
        text = pattern * (10 * LENGTH // len(pattern) + 1)
        short, long = (min(seconds(stream, text[:length], runs=3)) for length in (LENGTH, 10 * LENGTH))
        print(f"{name:<22}{long / (10 * LENGTH / TOKEN_LENGTH) * 1e6:>9.1f} µs{long / short:>26.1f} x")


if __name__ == "__main__":
    main()
