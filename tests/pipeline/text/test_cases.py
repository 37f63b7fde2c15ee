"""The model-labelled cases in the files beside this one."""

import json
import re
from pathlib import Path

import pytest

from firstword.pipeline.text import sentences, speakable


def load(name):
    return [json.loads(line) for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", load("speakable.jsonl"), ids=lambda case: case["kind"])
def test_spoken_form(case):
    spoken = speakable(case["text"]).lower()
    words = " ".join(re.sub(r"[^\w\s]", " ", spoken).split())
    assert [pattern for pattern in case["must_not"] if re.search(pattern, spoken)] == [], spoken
    assert [pattern for pattern in case["must"] if not re.search(pattern, words)] == [], spoken


@pytest.mark.parametrize("case", load("boundaries.jsonl"), ids=lambda case: case["kind"])
def test_sentence_boundaries(case):
    assert sentences(case["text"]) == case["sentences"]
