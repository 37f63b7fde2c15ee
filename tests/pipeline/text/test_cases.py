"""The model-labelled cases in the files beside this one."""

import json
import re
from pathlib import Path

import pytest

from firstword.pipeline.text import sentences, speakable


def load(name):
    return [json.loads(line) for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize(
    "case", load("speakable.jsonl") + load("speakable-reported.jsonl"), ids=lambda case: case["kind"]
)
def test_spoken_form(case):
    spoken = speakable(case["text"], language=case.get("language", "en")).lower()
    words = " ".join(re.sub(r"[^\w\s]", " ", spoken).split())
    assert [pattern for pattern in case["must_not"] if re.search(pattern, spoken)] == [], spoken
    assert [pattern for pattern in case["must"] if not re.search(pattern, words)] == [], spoken


@pytest.mark.parametrize("case", load("boundaries.jsonl"), ids=lambda case: case["kind"])
def test_sentence_boundaries(case):
    assert sentences(case["text"]) == case["sentences"]


def spoken_forms():
    for name in ("spoken_forms.txt", "reported_forms.txt"):
        language = "en"
        for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
            if line.startswith("# language "):
                language = line.split()[-1]
            elif line and not line.startswith("# "):
                yield (*line.replace("⏎", "\n").split(" ==> "), language)


@pytest.mark.parametrize(("written", "spoken", "language"), list(spoken_forms()))
def test_exact_spoken_form(written, spoken, language):
    assert re.findall(r"[\w']+", speakable(written, language=language).lower()) == spoken.lower().split()


@pytest.mark.parametrize("language", ["es", "fr", "de", "ru", "pl", "es-MX", "fr-CH", "de-AT"])
def test_an_amount_of_any_size_leaves_no_figure_or_sign(language):
    numbers = ["0", "21", "1001", "1 200", "1.234,5", "2.500.000", "1000000000", "0,001", "-1200", "1200-1500", "1/2"]
    measures = ["km", "kg", "%", "°C", "€", "$", "km/h", "m²", "GB", "h", "€/kg"]
    spoken = [speakable(f"{number} {measure}", language=language) for number in numbers for measure in measures]
    assert [said for said in spoken if re.search(r"[\d%€$°]", said)] == []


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
        # Lists inside a line
        "Do this: 1) Open the lid |2) Pour water |3) Close it.",
        "Here's how: 1. Open settings |2. Tap the top row |3. Pick a network",
        "Options: (a) Pay now |(b) Pay later. |Choose (a) tea or (b) coffee.",
        "A) Paris |B) Rome |C) Madrid",
        "i. Warm up |ii. Stretch",
        "• Milk |• Eggs |• Bread",
        "You need two things. |1) A passport. |2) A visa. |That's it.",
        "1. Set the dial to 2. |Then go to step 2. |Wait.\n|2. Serve.",
        "I scored 1. |She scored 2. |He scored 3.",
        # Ellipses
        "He paused . . . then left. |Well... I don't know.",
        '"Wait..." she said. |So. . . . |Then it ended.',
        "I mean… |Never mind.",
        'It says "the rest [...]" (Okafor 12). |Read it.',
        "One, two, three... and go. |Now.",
        # Marks inside names
        "I use Yahoo! Mail daily. |She left Yahoo! |It paid well.",
        "Panic! At The Disco played. |We stayed.",
        "Guess Who? is a board game. |Try it.",
        "Have you seen Airplane! yet? |Wow! |that is old.",
        "We saw Mamma Mia! last night. |Hi Ann! |how are you?",
        "At 6 p.m. Mrs. Ito locks up. |The shop on 9th st. stays open.",
        # Quotations
        '"Is it done?" Tom asked. |"Yes!" Ann said softly. |"Go!" |Tom ran off.',
        'She wrote "it ends." (Lee, 2020, p. 4). |More came.',
        "He said “Go.” |(He left.) |Fine.",
        'They called it "fair!" (Ruiz 7) and left. |We stayed.',
        "It was 'a lie.' (see page 3). |Nobody knew.",
        'The sign read "Stop!" in red. |We did.',
        "彼は「行こう！」と叫んだ。|皆が笑った。",
        "「いいですか？」と彼は聞いた。|「はい。」|ところで元気？",
        "「寒い。」って言ったよ。|本当だ。",
        "「ありがとう。」の一言が嬉しい。|また来ます。",
        "『走れ！』を読んだ。|面白かった。",
        # Titles in other scripts
        "डॉ. शर्मा और श्री ए. के. वर्मा आए। |ठीक है।",
        "Проф. Иванов живёт в г. Казань на ул. Ленина. |Это было в 2020 г. |Он уехал.",
        "ডা. রহমান এসেছেন। |বসুন।",
        "Ο κ. Παππάς ήρθε. |Περάστε.",
        "وصل د. أحمد. |تفضل.",
    ],
)
def test_marked_boundaries(marked):
    assert sentences(marked.replace("|", "")) == [sentence.strip() for sentence in marked.split("|")]
