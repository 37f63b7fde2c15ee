import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from firstword.agent.session.turns import RULES, Action, Cue, Phase, TurnPolicy


def test_silence_ends_the_turn_at_the_time_given_and_speech_calls_it_off():
    policy = TurnPolicy()
    for cue in (Cue.SPEECH, Cue.PAUSE, Cue.WORDS):
        policy.on(cue)
    policy.ends_at = 5
    assert policy.at(4.9) == []
    policy.on(Cue.SPEECH), policy.on(Cue.PAUSE), policy.on(Cue.WORDS)
    assert policy.at(6) == []
    policy.ends_at = 7
    assert policy.at(7) == [Action.END_TURN]


@given(st.lists(st.sampled_from(Cue), max_size=60))
def test_a_paused_reply_is_resumed_or_interrupted_before_the_turn_is_over(cues):
    policy, paused, recording = TurnPolicy(), False, False
    for cue in cues:
        for action in policy.on(cue):
            paused = {Action.BARGE_IN: True, Action.RESUME: False, Action.INTERRUPT: False}.get(action, paused)
            recording = {Action.RECORD: True, Action.FORGET: False, Action.END_TURN: False}.get(action, recording)
        assert paused == (policy.phase in (Phase.HEARING, Phase.TRANSCRIBING))
        assert recording == (policy.phase is not Phase.LISTENING)


def test_the_diagram_in_the_docs_is_the_table():
    page = (Path(__file__).parents[3] / "docs" / "architecture.md").read_text(encoding="utf-8")
    diagram = page.partition("stateDiagram-v2")[2].partition("```")[0]
    drawn = {(start, cue.strip(), end) for start, end, cue in re.findall(r"(\w+) --> (\w+): ([^/\n]+)", diagram)}
    assert drawn == {
        (phase.name.lower(), cue.name.lower().replace("_", " "), rule[0].name.lower())
        for phase, rules in RULES.items()
        for cue, rule in rules.items()
    }
