import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstword.agent.hearing import words
from firstword.agent.hearing.policy import RULES, Action, Event, State, TurnPolicy


def test_silence_ends_the_turn_at_the_time_given_and_speech_calls_it_off():
    policy = TurnPolicy()
    for event in (Event.SPEECH, Event.PAUSE, Event.WORDS):
        policy.on(event)
    policy.end_turn_at(5)
    assert policy.at(4.9) == []
    assert policy.on(Event.SPEECH) == [Action.DROP]
    policy.on(Event.PAUSE), policy.on(Event.WORDS)
    assert policy.at(6) == []
    policy.end_turn_at(7)
    assert policy.at(7) == [Action.RELEASE]


@given(st.lists(st.sampled_from(Event), max_size=60))
def test_there_is_one_reply_at_most_and_it_is_silent_unless_the_floor_is_its_own(events):
    policy, reply = TurnPolicy(), None
    steps = {
        Action.GUESS: {None: "held"},
        Action.RELEASE: {"held": "playing", "paused": "playing"},
        Action.PAUSE: {"playing": "paused"},
        Action.DROP: {"held": None, "playing": None},
        Action.INTERRUPT: {"paused": None},
    }
    for event in events:
        if event is Event.REPLY_ENDED:
            reply = None
        for action in policy.on(event):
            reply = steps[action][reply] if action in steps else reply
        assert (reply == "playing") == (policy.state in (State.ANSWERING, State.SPEAKING))


def test_the_diagram_in_the_docs_is_the_table():
    page = (Path(__file__).parents[3] / "docs" / "talk.md").read_text(encoding="utf-8")
    drawn = {
        (start, event, end)
        for start, end, events in re.findall(r"(\w+) --> (\w+): ([^/\n]+)", page)
        for event in events.strip().split(", ")
    }
    assert drawn == {
        (state.name.lower(), event.name.lower().replace("_", " "), rule[0].name.lower())
        for state, rules in RULES.items()
        for event, rule in rules.items()
    }


@pytest.mark.parametrize(
    ("transcript", "patience_s"),
    [
        ("Stop.", words.FINISHED_S),
        ("No.", words.UNSURE_S),
        ("Bye!", words.UNSURE_S),
        ("Okay, bye!", words.FINISHED_S),
        ("That will do, thank you!", words.FINISHED_S),
        ("I would like a table.", words.UNSURE_S),
        ("Play the band.", words.UNSURE_S),
        ("Wie spät ist es?", words.UNSURE_S),
        ("I would like a table and.", words.UNFINISHED_S),
        ("It was, umm...", words.UNFINISHED_S),
        ("Can you?", words.UNFINISHED_S),
        ("I think it’s.", words.UNFINISHED_S),
    ],
)
def test_patience_follows_the_last_words_and_not_the_punctuation(transcript, patience_s):
    assert words.patience_s(transcript) == patience_s


@pytest.mark.parametrize("transcript", ["Mm-hmm.", "Mhm", "Uh-huh, right.", "Okay, I see.", "Ha ha ha!"])
def test_asides(transcript):
    assert words.is_aside(transcript)


@pytest.mark.parametrize("transcript", ["Stop.", "No.", "Yes.", "Yeah, but why?", "Okay, stop.", "5"])
def test_real_words(transcript):
    assert not words.is_aside(transcript)


@pytest.mark.parametrize("transcript", ["", " . . .", "[BLANK_AUDIO]", "(coughs)", "*sighs*", "♪"])
def test_blanks(transcript):
    assert words.is_blank(transcript)
