"""The model-labelled cases in the files beside this one."""

import json
import re
from pathlib import Path

import pytest

from firstword.pipeline.text import sentences, speakable


def load(name):
    return [json.loads(line) for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", load("speakable.jsonl") + load("speakable-reported.jsonl"), ids=lambda case: case["kind"])
def test_spoken_form(case):
    spoken = speakable(case["text"], language=case.get("language", "en")).lower()
    words = " ".join(re.sub(r"[^\w\s]", " ", spoken).split())
    assert [pattern for pattern in case["must_not"] if re.search(pattern, spoken)] == [], spoken
    assert [pattern for pattern in case["must"] if not re.search(pattern, words)] == [], spoken


@pytest.mark.parametrize("case", load("boundaries.jsonl"), ids=lambda case: case["kind"])
def test_sentence_boundaries(case):
    assert sentences(case["text"]) == case["sentences"]


def spoken_forms():
    lines = Path(__file__).with_name("spoken_forms.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n").split(" ==> ") for line in lines if line and not line.startswith("# ")]


@pytest.mark.parametrize(("written", "spoken"), spoken_forms())
def test_exact_spoken_form(written, spoken):
    assert re.findall(r"[\w']+", speakable(written).lower()) == spoken.lower().split()


@pytest.mark.parametrize(
    "marked",
    [
        '"Are you sure?" she asked. |"Yes!" he said.',
        "I met John F. Kennedy. |He was nice.",
        "I got an A. |Bob got a B. |So did I. |Sam failed.",
        "I am 5. |We are older.",
        "Buy pears, etc. |Then tea, etc. and more.",
        "It is 5 p.m. Monday. |Come early.",
        "Wait... |What was that? |I think... I know.",
        "She has a Ph.D. in math. |She works at Acme Inc. |The pay is good.",
        "Meet on Main St. |Parking is free.",
        "See Smith et al. (2020) in Vol. II. |It is short.",
        "Steps: 1. Rinse it. |2. Boil it.",
        "**Done.** |Nice! 🎉 |You won 🎉",
        "A long paragraph that was wrapped on the way to\nParis and that ends with the number\n42. |It goes on.",
        "- one item that\n  wraps\n|- another\n|After the list",
        "**Title**\n|Body",
        "Привет, А. С. Пушкин. |Да.",
    ],
)
def test_marked_boundaries(marked):
    assert sentences(marked.replace("|", "")) == [sentence.strip() for sentence in marked.split("|")]
