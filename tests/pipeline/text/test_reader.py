import pickle
import subprocess
import sys

import pytest

from firstword.pipeline.text import Reader, sentences, speakable
from firstword.pipeline.text.languages import language_for


def said(words):
    return " ".join(word.text for word in words)


def read(text):
    reader = Reader()
    return reader.feed(text) + reader.close()


@pytest.mark.parametrize(
    ("tokens", "settled", "boundary", "ahead"),
    [
        (["The", " sky"], "The", "word", "sky"),
        (["Sure", "!", " I"], "Sure!", "sentence", "I"),
        (["A", " snake"], "A", "word", "snake"),
        (["No", ",", " tipping"], "No,", "clause", "tipping"),
        (["**", "Never", " c"], "Never", "word", "c"),
        (["[", "The", " l"], "The", "word", "l"),
        (["`", "git", " s"], "git", "word", "s"),
        (["If", " x", " <", " y"], "If x less than", "word", "y"),
        (["Pay", " $", "3"], "Pay", "word", "three dollars"),
        (["Take", " 5", " wa"], "Take five", "word", "wa"),
        (["$", "5", " is"], "five dollars", "word", "is"),
        (["*", "Really", " g"], "Really", "word", "g"),
        (["731904", " people"], "seven hundred thirty one thousand nine hundred four", "word", "people"),
        (["#", " Plan", "\n"], "Plan.", "sentence", ""),
    ],
)
def test_a_word_is_settled_when_the_next_one_begins(tokens, settled, boundary, ahead):
    reader = Reader()
    words = [word for token in tokens for word in reader.feed(token)]
    assert (said(words), words[-1].boundary, reader.ahead) == (settled, boundary, ahead)


@pytest.mark.parametrize("text", ["That is all.", "Is it 3?", 'He said "go."', "**Done.**", "No.", "好。", "A line\n"])
def test_a_pause_releases_a_finished_sentence(text):
    reader = Reader()
    words = reader.feed(text) + reader.pause()
    assert words == read(text)
    assert said(reader.feed(" More") + reader.close()) == "More"


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("It is $3", ".50"),
        ("It is 3.", "5"),
        ("Ask Dr.", " Lee"),
        ("Go to St.", " Louis"),
        ("A wonder", "ful day"),
        ("See No.", " 5"),
        ("Try www.", "example.com"),
        ("Try example.com/a?", "b=c"),
        ("Steps:\n1. ", "Rinse"),
    ],
)
def test_a_pause_cuts_nothing_that_may_still_be_arriving(text, rest):
    reader = Reader()
    assert reader.feed(text) + reader.pause() + reader.feed(rest) + reader.close() == read(text + rest)


def test_a_long_pause_releases_what_is_ambiguous():
    reader = Reader()
    assert said(reader.feed("It opened in 1967.") + reader.pause()) == "It opened in"
    words = reader.pause(long=True)
    assert (said(words), words[-1].boundary) == ("nineteen sixty seven.", "sentence")
    assert said(reader.feed("Then it shut.") + reader.close()) == "Then it shut."


def test_a_long_pause_leaves_code_unspoken():
    reader = Reader()
    words = reader.feed("Try:\n```\nx = ") + reader.pause(long=True) + reader.feed("1\n```\nDone.") + reader.close()
    assert said(words) == "Try: Done."


def test_words_map_back_to_the_written_reply():
    text = 'Pay **$3.50**, see [the guide](http://a.io). "Fine &amp; good."'
    spans = [(word.text, text[word.start : word.end]) for word in read(text)]
    assert spans == [
        ("Pay", "Pay"),
        *[(word, "**$3.50**,") for word in ["three", "dollars", "and", "fifty", "cents,"]],
        ("see", "see"),
        ("the", "[the"),
        ("guide.", "guide](http://a.io)."),
        ("Fine", '"Fine'),
        ("and", "&amp;"),
        ("good.", 'good."'),
    ]


def test_dashes_brackets_and_cells_become_commas():
    assert speakable("Wait—it is (I think) fine… or not\n\n| a | b |\n") == "Wait, it is, I think, fine, or not. a, b."


@pytest.mark.parametrize("text", ["", " \n", "...", "🎉", "---\n***", "```\ncode\n```", "<br>"])
def test_text_without_a_letter_or_digit_gives_no_word(text):
    assert read(text) == []


def test_empty_text_has_no_sentence():
    assert sentences(" \n") == []


def test_other_languages_get_no_english_words():
    assert speakable("**Dat** kost 5 € & 20 %, Dr. Ott 😀", language="nl-BE") == "Dat kost 5€& 20 procent, Dr Ott"


def test_pronunciations_come_first():
    pronunciations = {"SQL": "sequel", "Nginx": "engine x", "New York": "noo york", "US": "you ess", "3M": "three em"}
    text = "SQL-based nginx, for New York's US team, not us or New Delhi or 3M."
    spoken = "sequel based engine x, for noo york's you ess team, not us or New Delhi or three em."
    assert speakable(text, pronunciations=pronunciations) == spoken


def test_a_very_long_word_is_kept():
    reader = Reader()
    words = [word for character in "a" * 10_000 for word in reader.feed(character)] + reader.close()
    assert "".join(word.text for word in words) == speakable("a" * 10_000) == "a" * 10_000
    assert speakable("7" * 5_000).split() == ["seven"] * 5_000


@pytest.mark.parametrize(
    "token", ["word ", "a", "12 ", "* ", "[a](", '<a b="', "```\nx", "\x00", "( ", "$x ", "<tool_call>{"]
)
def test_a_reader_does_not_grow_with_the_reply(token):
    reader = Reader()
    for _ in range(6_000):
        reader.feed(token)
    assert len(pickle.dumps(reader)) < 20_000


def test_a_long_pause_leaves_the_target_of_a_link_unspoken():
    reader = Reader()
    assert said(reader.feed("See [this](https://exam") + reader.pause(long=True)) == "See this"
    assert said(reader.feed("ple.com) now.") + reader.close()) == "now."


OPENINGS = ["*smiles ", "Yes. *very ", "[laughs ", "It is so [Staff ", "(sighs ", "$x + ", "$2 + ", "\\( ", "$$ ", '{"']


@pytest.mark.parametrize("opening", OPENINGS)
def test_a_mark_that_never_closes_holds_back_few_words(opening):
    reader = Reader()
    words = reader.feed(opening) + [word for _ in range(30) for word in reader.feed("green ")]
    assert [word.text for word in words].count("green") == 29


@pytest.mark.parametrize("opening", OPENINGS)
def test_a_long_pause_releases_the_words_behind_a_mark(opening):
    reader = Reader()
    words = reader.feed(opening + "Green")
    assert reader.unclosed
    assert said(words + reader.pause(long=True)).endswith("Green")
    assert not reader.unclosed


def test_a_price_is_not_held_for_a_formula():
    reader = Reader()
    words = reader.feed("Only $5")
    assert not reader.unclosed
    assert said(words + reader.feed("!") + reader.pause()) == "Only five dollars!"


def test_the_words_of_a_formula_map_back_to_all_of_it():
    text = "So $2x = 6$, yes"
    assert {text[word.start : word.end] for word in read(text)} == {"So", "$2x = 6$,", "yes"}


def test_the_data_of_other_languages_loads_only_when_it_is_used():
    program = """
import sys
from firstword.pipeline.text import speakable
speakable("$5 on 3/4/2026", language="en-GB")
assert not [name for name in sys.modules if "babel" in name or "international" in name]
speakable("5 €", language="de")
assert "babel" in sys.modules and not [name for name in sys.modules if name.endswith("russian")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("language", ["es", "es-MX", "es-419", "es-US", "fr-CA", "de-CH", "ru-KZ", "pl"])
def test_every_sign_has_a_word_in_every_region(language):
    for sign in language_for(language).symbols:
        assert speakable(sign, language=language).replace(" ", "").replace("'", "").isalpha(), sign
