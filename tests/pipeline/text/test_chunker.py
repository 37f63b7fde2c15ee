from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.pipeline.contracts import Word
from firstword.pipeline.text.chunker import Chunker
from firstword.pipeline.text.pace import Pace


def words(text):
    return [Word(word, 0, 0, {".": "sentence", ",": "clause"}.get(word[-1], "word")) for word in text.split()]


def chunker(text="", ahead="", *, accepts="open_sentences", chunking="early", longest=300):
    made = Chunker(chunking, accepts, longest, Pace())
    made.add(words(text), ahead)
    return made


def taken(made, now=0.0, queued=0.0):
    phrase = made.take(now, queued)
    return phrase and (phrase.text, phrase.final, phrase.ahead)


def test_an_open_sentence_needs_a_word_of_look_ahead():
    assert taken(chunker("The")) is None
    assert taken(chunker("The", "sk")) == ("The", False, "sk")
    assert taken(chunker("The sky")) == ("The", False, "sky")


def test_a_short_first_word_waits_for_another_if_the_llm_shares_the_voices_cores():
    pace = Pace(shared_cores=True)
    pace.note_token(0, 0.0)
    pace.note_token(1, 0.02)
    made = Chunker("early", "open_sentences", 300, pace)
    made.add(words("The"), "sky")
    assert taken(made) is None
    made.add(words("sky"), "looks")
    assert taken(made) == ("The sky", False, "looks")


def test_it_waits_for_a_better_boundary_while_audio_is_queued():
    made = chunker("we can walk", "to")
    assert taken(made, 0, 2.0) is None
    due = made.wake_at(0)
    assert 1.5 < due < 2.0
    made.add(words("to the lake, and then"), "we")
    assert taken(made, 1, 1.0) is None
    assert taken(made, due, 2.0 - due) == ("we can walk to the lake,", False, "and then we")


def test_a_whole_sentence_goes_at_once():
    assert taken(chunker("It is dry. We", "can"), 0, 5.0) == ("It is dry.", True, "")


def test_after_a_stall_it_does_not_go_on_word_by_word():
    made = chunker("We", "can")
    assert taken(made)
    made.add(words("can"), "walk")
    assert taken(made, 5) is None
    made.add(words("walk down past the pretty little lake"), "and")
    assert taken(made, 6) == ("can walk down past the pretty little", False, "lake and")


def test_a_voice_that_takes_phrases_gets_a_first_clause_and_then_sentences():
    made = chunker("If it is", "dry", accepts="phrases")
    assert taken(made) is None
    made.add(words("dry, we walk, and"), "then")
    assert taken(made) == ("If it is dry,", False, "")
    assert taken(made, 60) is None
    made.add(words("then eat."))
    assert taken(made, 60) == ("we walk, and then eat.", True, "")


def test_a_voice_that_takes_sentences_gets_nothing_less():
    assert taken(chunker("If it is dry, we", "walk", accepts="sentences")) is None


def test_a_long_sentence_is_split_at_a_clause_if_it_has_one():
    assert taken(chunker("one two three four, five six seven", longest=28)) == ("one two three four,", True, "")


def test_a_huge_word_is_cut_into_pieces_that_a_voice_can_take():
    made = chunker("x" * 10_000)
    made.end()
    texts = [phrase.text for phrase in iter(lambda: made.take(0, 0), None)]
    assert max(map(len, texts)) <= 300
    assert "".join(texts).replace(" ", "") == "x" * 10_000


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(st.from_regex(r"[a-z]{1,9}[,.]?", fullmatch=True), st.floats(0, 1), st.floats(0, 2)), max_size=40
    ),
    st.sampled_from(["open_sentences", "phrases", "sentences"]),
    st.sampled_from(["early", "sentence", "whole"]),
)
def test_whatever_the_timing_every_word_goes_once_and_in_order(steps, accepts, chunking):
    made, now, said = chunker(accepts=accepts, chunking=chunking, longest=50), 0.0, []
    for word, gap, queued in steps:
        now += gap
        made.add(words(word), "next")
        if phrase := made.take(now, queued):
            said += phrase.text.split()
    made.end()
    while not made.done:
        said += made.take(now, 0).text.split()
    assert said == [word for word, _, _ in steps]


def test_a_voice_that_needs_a_longer_opening_gets_it_unless_the_sentence_ends_first():
    made, short = (Chunker("early", "open_sentences", 300, Pace(), opening_s=0.5) for _ in range(2))
    made.add(words("Well, the"), "morning")
    assert taken(made) is None
    made.add(words("morning"), "tra")
    assert taken(made) == ("Well, the morning", False, "tra")
    short.add(words("No."))
    assert taken(short) == ("No.", True, "")
