import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.agent.hearing import words
from firstword.agent.hearing.end_of_turn import longest_wait_s, wait_s

REQUEST = "I would like a table by the window."
SURE, UNSURE, DOUBTFUL = 4.4, 2.2, -3.0
PHONE, EMAIL = "What is your phone number?", "And your e-mail address?"


def test_the_logit_grades_the_wait():
    waits = [wait_s(REQUEST, logit=logit, sounds_ended=0.9) for logit in (SURE, UNSURE, 0, DOUBTFUL)]
    assert waits == sorted(waits)
    assert waits[0] < 0.3 < waits[1] < 0.7 < waits[2] and 1.3 < waits[3] < 1.5


@pytest.mark.parametrize(
    ("quicker", "slower"),
    [
        ({"sounds_ended": 0.9}, {"sounds_ended": 0.1}),
        ({"sentence_ends": 0.5}, {"sentence_ends": 0.001}),
        ({"pauses": []}, {"pauses": [0.2, 0.9]}),
        ({"patience": 0.2}, {"patience": 0.8}),
        ({"text": "Four.", "logit": 0, "question": "For how many?"}, {"text": "Four.", "logit": 0, "question": "Hi."}),
        ({}, {"text": "I would like a table by the"}),
        ({"text": "Un café.", "language": "es"}, {"text": "Un café con.", "language": "es"}),
    ],
)
def test_each_sign_counts(quicker, slower):
    first, second = (wait_s(**{"text": REQUEST, "logit": UNSURE} | signs) for signs in (quicker, slower))
    assert first + 0.2 < second


def test_words_that_lead_on_outweigh_a_sure_model():
    assert wait_s("I would like a table and", logit=SURE, sounds_ended=0.9) > 1.25


def test_a_slow_speaker_is_given_longer_than_their_own_pauses():
    assert wait_s(REQUEST, logit=DOUBTFUL, pauses=[1.7]) > 1.8


@pytest.mark.parametrize(
    ("text", "signs", "expected_s"),
    [
        (REQUEST, {}, words.UNSURE_S),
        (REQUEST, {"sentence_ends": 0.1}, words.LIKELY_S),
        (REQUEST, {"sentence_ends": 0.9, "message_ends": 0.9}, words.REQUEST_S),
        ("A table and", {}, words.UNFINISHED_S),
        ("Stop.", {}, words.FINISHED_S),
    ],
)
def test_without_a_model_the_words_decide(text, signs, expected_s):
    assert wait_s(text, **signs) == expected_s


@pytest.mark.parametrize("logit", [None, SURE])
@pytest.mark.parametrize(
    ("text", "question", "language"),
    [
        ("My number is 555.", "", "en"),
        ("415", "", "en"),
        ("four one five", "", "en"),
        ("my number is four one", "", "en"),
        ("It's 415-555.", "", "en"),
        ("4, 5, 3, 2.", "", "en"),
        ("4532 1900", "", "en"),
        ("07", "", "en"),
        ("800.", PHONE, "en"),
        ("Oh seven.", PHONE, "en"),
        ("The booking code is A, B.", "", "en"),
        ("It is XK7", "", "en"),
        ("S-M-I", "", "en"),
        ("12 dash", "", "en"),
        ("John.", EMAIL, "en"),
        ("My email is john", "", "en"),
        ("my email address is john smith", "", "en"),
        ("john dot smith", "", "en"),
        ("It's john.smith", "", "en"),
        ("john dot smith at example", "", "en"),
        ("john dot smith at example dot", "", "en"),
        ("john at example dot", "", "en"),
        ("john.smith@example.", "", "en"),
        ("john@example.co", "", "en"),
        ("Mon numéro est le 06 12.", "", "fr"),
        ("Zwei, acht.", "Wie lautet Ihre Kundennummer?", "de"),
        ("ana punto ruiz arroba", "", "es"),
        ("восемь девять один", "", "ru"),
    ],
)
def test_a_second_of_silence_between_groups_does_not_end_the_turn(text, question, language, logit):
    assert wait_s(text, logit=logit, sounds_ended=0.9, question=question, language=language, patience=0) > 1.3


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("Four.", "What number of guests?"),
        ("4", "Which number would you like?"),
        ("At 7.", "When?"),
        ("At 7:30.", "When?"),
        ("At 730.", "When?"),
        ("seven thirty", "What time?"),
        ("7 p.m.", "When?"),
        ("Forty two.", "How old are you?"),
        ("1984.", "Which year?"),
        ("About 500.", "How many?"),
        ("$125.", "How much?"),
        ("1,250.", "How many?"),
        ("On the 21st.", "When?"),
        ("The second one, by the red dot.", "Which?"),
        ("Plan B.", "Which?"),
        ("What is 12 times 13?", ""),
        ("Yes.", "Shall I send you an e-mail?"),
        ("Tomorrow morning.", "When shall I send the e-mail?"),
        ("Read my email.", ""),
        ("I lost my card.", ""),
        ("john.smith@example.com.", EMAIL),
        ("john dot smith at example dot org", EMAIL),
        ("415 555 0123, thanks.", PHONE),
    ],
)
def test_a_whole_answer_does_not_wait_long(text, question):
    assert wait_s(text, logit=SURE, sounds_ended=0.9, question=question) < 0.4
    assert wait_s(text, question=question) <= words.UNSURE_S


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.text(max_size=40) | st.lists(st.sampled_from(["4", "dot", "at", "and", "@", ".", "email", "is"])).map(" ".join),
    st.none() | st.floats(-1e6, 1e6),
    st.floats(0, 1),
    st.lists(st.floats(0, 100), max_size=3),
    st.floats(0, 0.9),
)
def test_any_wait_is_bounded_and_grows_with_patience(text, logit, chance, pauses, patience):
    signs = {"logit": logit, "sounds_ended": chance, "sentence_ends": chance, "pauses": pauses, "question": text}
    assert 0.1 < wait_s(text, patience=patience, **signs) <= longest_wait_s(patience) + 1e-9
    assert wait_s(text, patience=patience, **signs) <= wait_s(text, patience=patience + 0.1, **signs)
