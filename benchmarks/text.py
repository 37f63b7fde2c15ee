"""What text handling costs before the first word, and whether its time is linear in a reply's length.

    python benchmarks/text.py [REPLIES.jsonl]

Run it on a quiet machine. Given replies, it also counts the tokens that are read before each one's first word.
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from firstword.pipeline.text import Reader, ReasoningFilter, speakable

OPENINGS = {
    "plain": ["The", " sky", " looks", " blue"],
    "interjection": ["Sure", "!", " I", " have"],
    "markdown": ["##", " **", "Trip", " plan", "**", "\n"],
    "money": ["$", "12", ",", "450", ".", "75", " is", " the", " total"],
    "date": ["202", "7", "-", "03", "-", "14", " works", " well"],
    "reasoning": ["<", "think", ">", "Hm", ".", "</", "think", ">", "\n\n", "Yes", ",", " it"],
    "formula": ["$", "x", "^", "2", " +", " 1", "$", " is"],
    "stage direction": ["*", "la", "ughs", "*", " That", " is"],
    "code": ["731", "904", " is", " your", " code", ".", " Do"],
}
OTHER_LANGUAGES = {
    "es": ["12", ",", "50", " €", " en", " total"],
    "fr": ["14", "h", "30", " est", " libre"],
    "de": ["3", ".", " Mai", " passt", " gut"],
    "ru": ["-", "5", " °", "C", " и", " снег"],
    "pl": ["12", ",", "50", " zł", " za", " bilet"],
    "it": ["-", "3", ",", "5", "%", " in", " un"],
}
TOKEN = re.compile(r"\s*\w+(?:'\w+)*|\s*[^\w\s]")  # as the paced LLM cuts a reply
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
    "formulas": r"So $x = \frac{a+1}{2}$ and \(y^2\). ",
    "unclosed formula": "\\( 1 + 2 + 3 + 4 + 5 + 6 ",
    "nested formula": "\\frac{",
    "dollars": "$1 + ",
    "unclosed brackets": "it [Aa Bb (Cc ",
    "unclosed asterisks": ". *sighs and ",
    "unclosed tool call": '<tool_call>{"a": [',
    "unclosed details": "<details a ",
    "braces": '{"a',
    "lists in a line": "1) One 2) Two ",
    "pictures": "★✅a: ❌ ",
    "mixed scripts": "你好。मौसम\x00😀é",
}
LENGTH = 3_000
TOKEN_LENGTH = 4


def first_word(tokens: list[str], language: str = "en") -> int:
    """How many tokens it took."""
    reasoning, reader = ReasoningFilter(), Reader(language)
    for count, token in enumerate(tokens, 1):
        if reader.feed(reasoning.feed(token)):
            _ = reader.ahead
            return count
    raise RuntimeError(f"no word came out of {tokens}")


def stream(text: str, language: str = "en") -> None:
    reasoning, reader = ReasoningFilter(), Reader(language)
    for start in range(0, len(text), TOKEN_LENGTH):
        reader.feed(reasoning.feed(text[start : start + TOKEN_LENGTH]))
    reader.feed(reasoning.close())
    reader.close()


def seconds(work: Callable[..., object], argument: object, runs: int) -> list[float]:
    times = []
    for _ in range(runs):
        began = time.process_time()
        work(argument)
        times.append(time.process_time() - began)
    return times


def main() -> None:
    speakable("Warm up.")
    print(f"{'before the first word':<22}{'first run':>12}{'median':>12}")
    for name, tokens in OPENINGS.items():
        times = seconds(first_word, tokens, runs=200)
        print(f"{name:<22}{times[0] * 1e3:>9.3f} ms{statistics.median(times) * 1e3:>9.3f} ms")

    for language, tokens in OTHER_LANGUAGES.items():
        loading = seconds(lambda code: speakable("Warm up.", language=code), language, runs=1)[0]
        times = seconds(partial(first_word, language=language), tokens, runs=200)
        print(f"{language:<22}{times[0] * 1e3:>9.3f} ms{statistics.median(times) * 1e3:>9.3f} ms", end="")
        print(f"   after {loading * 1e3:.0f} ms to load its data")

    for path in sys.argv[1:]:
        replies = [json.loads(line)["reply"] for line in Path(path).read_text(encoding="utf-8").splitlines()]
        print("\ntokens before the first word:", *(first_word(TOKEN.findall(reply)) for reply in replies))

    print(f"\n{'a stream of':<22}{'per token':>12}{'time at 10 times the size':>28}")
    streams = [(name, pattern, "en") for name, pattern in TEXTS.items()]
    streams += [(language, "".join(tokens) + " 1 234 ", language) for language, tokens in OTHER_LANGUAGES.items()]
    for name, pattern, language in streams:
        text = pattern * (10 * LENGTH // len(pattern) + 1)
        work = partial(stream, language=language)
        short, long = (min(seconds(work, text[:length], runs=3)) for length in (LENGTH, 10 * LENGTH))
        print(f"{name:<22}{long / (10 * LENGTH / TOKEN_LENGTH) * 1e6:>9.1f} µs{long / short:>26.1f} x")


if __name__ == "__main__":
    main()
