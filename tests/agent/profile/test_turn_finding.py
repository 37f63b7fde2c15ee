"""The rules that make turns of speech, on times alone."""

import pytest

from firstword.agent.profile.recordings.analysis import as_record
from firstword.agent.profile.recordings.speech import Stretch
from firstword.agent.profile.recordings.turns import find_turns
from firstword.agent.profile.recordings.words import is_filler


def found(caller, agent, seconds=30, **options):
    """For each turn, where its request ended, its TTFAW, and whatever else befell it."""
    sides = ([Stretch(*times) for times in side] for side in (caller, agent))
    turns = []
    for record in (as_record(turn, "", 0, {}) for turn in find_turns(*sides, seconds, **options)):
        facts = {"stall": record.turn.stall_ms, "over": record.call.talk_over_ms, "stop": record.call.stop_ms}
        facts["error"] = record.turn.error
        turns.append((record.call.at_ms / 1000, record.turn.ttfaw_ms, {k: v for k, v in facts.items() if v}))
    return turns


CASES = {
    "a greeting is no answer": ([(3, 5)], [(0, 2), (5.8, 8)], [(5, 800, {})]),
    "a pause is not the end": ([(1, 2), (3.2, 5)], [(5.5, 8)], [(5, 500, {})]),
    "a pause between sentences is no stall": ([(1, 2)], [(3, 4), (4.7, 6)], [(2, 1000, {})]),
    "a stall": ([(1, 2)], [(3, 4), (5.5, 6)], [(2, 1000, {"stall": 1500})]),
    "a reminder is no stall": ([(1, 2)], [(3, 4), (12, 13)], [(2, 1000, {})]),
    "no answer": ([(1, 2), (7, 8)], [(9, 10)], [(2, None, {"error": "no answer"}), (8, 1000, {})]),
    "no answer before the end": ([(1, 2)], [], [(2, None, {"error": "no answer"})]),
    "a goodbye needs none": ([(1, 2), (28, 29)], [(3, 5)], [(2, 1000, {})]),
    "an interruption": ([(1, 2), (5, 7)], [(3, 5.4), (8, 9)], [(2, 1000, {"stop": 400}), (7, 1000, {})]),
    "a short one": ([(1, 2), (5, 5.3)], [(3, 5.6), (6.5, 9)], [(2, 1000, {"stop": 600}), (5.3, 1200, {})]),
    "one that is ignored": ([(1, 2), (5, 7)], [(3, 12)], [(2, 1000, {"stop": 7000})]),
    "mm-hm": ([(1, 2), (5, 5.4), (13, 14)], [(3, 12), (15, 16)], [(2, 1000, {}), (14, 1000, {})]),
    "mm-hm near the end": ([(1, 2), (11, 11.4), (16, 17)], [(3, 12), (18, 19)], [(2, 1000, {}), (17, 1000, {})]),
    "a reply in a pause, given up": ([(1, 2), (2.9, 5)], [(2.6, 3.2), (5.7, 8)], [(5, 700, {"over": 600})]),
    "an answer that cuts in has no wait": ([(1, 4)], [(3.5, 8)], [(4, None, {"over": 500})]),
    "a short answer that cuts in": ([(1, 4)], [(3.8, 4.5)], [(4, None, {"over": 200})]),
    "cutting in, then answering": ([(1, 4)], [(3.8, 4.2), (5, 8)], [(4, 1000, {"over": 200})]),
}


@pytest.mark.parametrize(("caller", "agent", "turns"), CASES.values(), ids=CASES)
def test_turns(caller, agent, turns):
    assert found(caller, agent) == turns


def test_every_scripted_request_is_a_turn():
    turns = found([(1, 2), (4, 4.5)], [(3, 12)], scripted=True)
    assert turns == [(2, 1000, {"stop": 8000}), (4.5, None, {"error": "no answer"})]


@pytest.mark.parametrize(
    ("text", "pause_s", "filler"),
    [
        ("Um...", 0.3, True),
        ("Sure, let me check that for you.", 0.3, True),
        ("One moment, please.", 0.3, True),
        ("Let me look that up.", 0.3, True),
        ("Okay, I’ll check your order.", 0.3, True),
        ("Okay.", 1.5, True),
        ("Okay.", 0.3, False),
        ("Yes.", 2, False),
        ("Let me see, it is six.", 2, False),
        ("Let me know if that helps.", 2, False),
        ("", 2, False),
    ],
)
def test_fillers(text, pause_s, filler):
    assert is_filler(text, pause_s) is filler
