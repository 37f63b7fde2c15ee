"""What the real espeak-ng makes of words that have two sounds. The cases are model-labelled."""

import pytest

from firstword.pipeline.text import speakable
from firstword.tts.heteronyms import respelled
from firstword.tts.kokoro.sounds import respelled as for_kokoro
from firstword.tts.phonemes import phonemize

# The word in braces has the first sound in American English, and the second in British.
CASES = {
    ("ɹˈɛd", "ɹˈɛd"): [
        "I {read} it yesterday.",
        "She {read} the letter twice.",
        "Have you ever {read} it?",
        "Last week, we {read} two chapters.",
        "The notice was {read} aloud.",
        "I just {read} your note.",
        "They haven't {read} the report.",
    ],
    ("ɹˈiːd", "ɹˈiːd"): [
        "Did she {read} it yesterday?",
        "I can {read} it to you.",
        "{Read} the label first.",
        "It is a good {read}.",
        "They {read} every night.",
        "Let me {read} that back.",
        "You have to {read} it.",
    ],
    ("lˈɪv", "lˈɪv"): [
        "Where do you {live}?",
        "Pandas {live} in China.",
        "Most cats {live} longer indoors.",
        "It is a nice place to {live}.",
        "Your parents {live} nearby.",
        "Turtles can {live} for decades.",
    ],
    ("lˈaɪv", "lˈaɪv"): [
        "We are {live} in five minutes.",
        "I'll connect you to a {live} agent.",
        "They listen to {live} music.",
        "Watch the match {live} on Sunday.",
        "The site goes {live} at noon.",
    ],
    ("lˈɪvz", "lˈɪvz"): ["My sister {lives} in Leeds.", "She still {lives} alone."],
    ("lˈaɪvz", "lˈaɪvz"): ["It saves {lives} in winter.", "They spent their {lives} at sea."],
    ("lˈɛd", "lˈɛd"): [
        "Old houses have {lead} pipes.",
        "It is made of {lead}.",
        "{Lead} is a heavy metal.",
        "Test for mercury and {lead}.",
        "The paint contains {lead}.",
        "Avoid {lead-based} paint.",
    ],
    ("lˈiːd", "lˈiːd"): ["Please {lead} the way.", "She is the {lead} singer.", "Iron can {lead} to stains."],
    ("klˈoʊz", "klˈəʊz"): [
        "{Close} the door.",
        "Please {close} it.",
        "Stores {close} early today.",
        "Would you like to {close} your account?",
        "What time does the bank {close}?",
        "Save it, then {close} all tabs.",
        "The doors {close} at nine.",
    ],
    ("klˈoʊs", "klˈəʊs"): [
        "We are {close} to the station.",
        "That was {close}!",
        "He is a {close} friend.",
        "Keep your bag {close} at all times.",
        "It is very {close} on foot.",
    ],
    ("jˈuːz", "jˈuːz"): ["{Use} the side door.", "Many people {use} it."],
    ("jˈuːs", "jˈuːs"): ["It is for personal {use}.", "It is no {use} at all."],
    ("wˈaɪnd", "wˈaɪnd"): ["Time to {wind} down."],
    ("wˈɪnd", "wˈɪnd"): ["The {wind} is cold.", "Switch to {wind} power."],
    ("tˈɛɹ", "tˈeə"): ["{Tear} the paper."],
    ("ˈeɪ", "ˈeɪ"): [
        "Seat {12A} is free.",
        "Go to gate {A12} now.",
        "She got an {A} in math.",
        "Plan {A} works.",
        "Vitamin {A} helps.",
        "{A} is for apple.",
        "Pick {A} or B.",
        "The code is {4A7} today.",
        "He got an {A-} again.",
        "Grade {A} Beef is sold here.",
        "So {$a^2$} grows.",
        "Seats {3A} and 3B are yours.",
        "Your code is X {A} 9.",
    ],
}


def sounds_of(marked, language):
    before, word, after = marked.replace("}", "{").split("{")
    start, count = len(speakable(before).split()), len(speakable(word).split())
    return "".join(phonemize(speakable(before + word + after).split(), language)[start : start + count])


@pytest.mark.parametrize(("sounds", "marked"), [(sounds, text) for sounds, texts in CASES.items() for text in texts])
def test_the_neighbours_decide(sounds, marked):
    american, british = sounds
    assert american in sounds_of(marked, "en-us").replace("ˌ", "ˈ")
    assert british in sounds_of(marked, "en").replace("ˌ", "ˈ")  # as Piper's default voice has it
    assert for_kokoro(american, "en-us") in for_kokoro(sounds_of(marked, "en-us").replace("ˌ", "ˈ"), "en-us")


@pytest.mark.parametrize(
    "marked",
    [
        "{A} cat sat.",
        'It reads "{A} fee applies".',
        "Note: {A} fee applies.",
        "I liked {A} Quiet Place.",
        "{A} 5 km run is enough.",
    ],
)
def test_the_article_stays_weak(marked):
    assert "eɪ" not in sounds_of(marked, "en-us")


def test_cloud_voices_and_other_languages_get_the_words_as_written():
    assert speakable("I read plan A, so close it.") == "I read plan A, so close it."
    assert respelled(["Plan", "A", "live"], "de") == ["Plan", "A", "live"]
