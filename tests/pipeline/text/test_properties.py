"""What holds for any text, however it is cut."""

import re
from itertools import cycle, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.pipeline.text import Reader, ReasoningFilter, sentences, speakable
from tests.pipeline.text.test_cases import load, spoken_forms

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)

PIECES = """
    The I A a no No in of St Dr May Jan Sat Henry Part VIII IV am PM p.m e.g U.S km m sq ft cup million USD
    0 1 3 05 12 50 555 1967 0142 1,000 1/2 ½ ² 3:30 st th s x k www com code call SQL New York 你 है é
    $ € % ° + = - – — . . , : ; ! ? … 。 ' " “ ” ( ) [ ] ]( < > / \\ * ** _ ` ``` ~ # | & @ ^ ✅ ️⃣
    { } ★ ❌ • ³ laughs source: a.pdf 1) 2) a) b) W Ave OR expires 08/29 is your 12,50 1h 45m Mai Uhr мая г zł h
"""
FRAGMENTS = [
    *PIECES.split(),
    *["<b>", "</b>", "<br>", '<a href="', "<!--", "-->", "&amp;", "&#10;", "\\frac{1}{2}", "\\times", "https://"],
    *["<think>", "</think>", "\n", "\n", "\n\n", "\r\n", "\n- ", "\n1. ", "\n> ", "\t", "\x00", "\x1b[1m"],
    *["\\(", "\\)", "$$", "\\sqrt", "<tool_call>", "</tool_call>", '{"name": "f", "args":', "<sup>", "</sup>"],
    *[" "] * 40,
]
texts = st.one_of(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), st.text(max_size=40))
sizes = st.lists(st.integers(1, 6), min_size=1, max_size=5)
languages = st.sampled_from(["en", "en", "en", "en-GB", "de", "es", "fr", "ru", "pl", "it"])
plain_words = st.lists(st.sampled_from(["apple", "river", "walks", "Green", "slowly"]), min_size=1, max_size=12)


def cut(text, sizes):
    position = 0
    for size in cycle(sizes):
        if position >= len(text):
            return
        yield text[position : position + size]
        position += size


def read(tokens, language="en"):
    reader = Reader(language, {"SQL": "sequel", "New York": "noo york"})
    return [word for token in tokens for word in reader.feed(token)] + reader.close()


def without_reasoning(tokens):
    reasoning = ReasoningFilter()
    return "".join(map(reasoning.feed, tokens)) + reasoning.close()


def assert_well_formed(words, text):
    for word in words:
        assert re.fullmatch(r"\S*[^\s,;:.!?][,;:.!?]?", word.text), word
        assert any(character.isalnum() for character in word.text), word
        assert 0 <= word.start < word.end <= len(text)
    for word, following in pairwise(words):
        assert (word.start, word.end) == (following.start, following.end) or word.end <= following.start
    assert not words or words[-1].boundary == "sentence"


@quick
@given(texts, sizes, languages)
def test_the_same_words_come_out_however_a_text_is_cut(text, sizes, language):
    whole = read([text], language)
    assert read(cut(text, sizes), language) == whole
    assert read(text, language) == whole
    assert_well_formed(whole, text)


def test_every_case_reads_the_same_a_character_at_a_time():
    cases = load("speakable.jsonl") + load("speakable-reported.jsonl") + load("boundaries.jsonl")
    texts = [(case["text"], case.get("language", "en")) for case in cases]
    for text, language in texts + [(written, language) for written, _, language in spoken_forms()]:
        assert read(text, language) == read([text], language)
        assert without_reasoning(text) == without_reasoning([text])


@quick
@given(texts, sizes, languages)
def test_looking_ahead_changes_nothing(text, sizes, language):
    reader = Reader(language, {"SQL": "sequel", "New York": "noo york"})
    words = []
    for token in cut(text, sizes):
        words += reader.feed(token)
        assert len(reader.ahead) <= 120
    assert words + reader.close() == read([text], language)


@quick
@given(texts, sizes, st.booleans())
def test_words_stay_in_order_across_pauses(text, sizes, long):
    reader = Reader()
    words = [word for token in cut(text, sizes) for word in reader.feed(token) + reader.pause(long=long)]
    assert_well_formed(words + reader.close(), text)


@quick
@given(plain_words, st.lists(st.sampled_from([*'*_`[]<>("#|~&\\\n\x00', "**", "](", "<!--", "<b", "😀"]), min_size=1))
def test_unclosed_markup_loses_no_word(words, marks):
    text = "".join(f"{mark} {word} " for mark, word in zip(cycle(marks), words))
    assert [word for word in re.findall(r"\w+", speakable(text)) if word in words] == words


@quick
@given(texts)
def test_sentences_hold_all_of_the_text(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


@quick
@given(texts, sizes)
def test_reasoning_is_removed_the_same_however_it_is_cut(text, sizes):
    assert without_reasoning(cut(text, sizes)) == without_reasoning([text])
    assert "think>" in text or without_reasoning([text]) == text
