"""Whose turn it is. A state machine without I/O: what was noticed and the time go in, and actions come out."""

import math
from enum import Enum, auto


class Phase(Enum):
    LISTENING = auto()  # the user is silent, and the agent may speak
    HEARING = auto()
    TRANSCRIBING = auto()
    WAITING = auto()  # to see whether the pause ends the turn


class Cue(Enum):
    SPEECH = auto()
    PAUSE = auto()
    WORDS = auto()
    MURMUR = auto()  # words over a reply, such as "mm-hm", that do not end it
    NO_WORDS = auto()
    SILENCE = auto()  # the pause has lasted long enough


class Action(Enum):
    RECORD = auto()
    BARGE_IN = auto()  # pause whatever the agent is saying
    TRANSCRIBE = auto()
    ABANDON = auto()  # the transcription
    INTERRUPT = auto()  # and take the reply back, if the user was only going on with their request
    SPECULATE = auto()
    RESUME = auto()
    FORGET = auto()
    END_TURN = auto()


P, C, A = Phase, Cue, Action

# A cue that a phase does not list changes nothing.
RULES: dict[Phase, dict[Cue, tuple[Phase, *tuple[Action, ...]]]] = {
    P.LISTENING: {
        C.SPEECH: (P.HEARING, A.RECORD, A.BARGE_IN),
    },
    P.HEARING: {
        C.PAUSE: (P.TRANSCRIBING, A.TRANSCRIBE),
    },
    P.TRANSCRIBING: {
        C.SPEECH: (P.HEARING, A.ABANDON),
        C.WORDS: (P.WAITING, A.INTERRUPT, A.SPECULATE),
        C.MURMUR: (P.LISTENING, A.RESUME, A.FORGET),
        C.NO_WORDS: (P.WAITING, A.RESUME),  # the audio is kept, in case it was the start of a sentence
    },
    P.WAITING: {
        C.SPEECH: (P.HEARING, A.ABANDON, A.BARGE_IN),
        C.SILENCE: (P.LISTENING, A.END_TURN),
    },
}


class TurnPolicy:
    def __init__(self) -> None:
        self.phase = Phase.LISTENING
        self.ends_at = math.inf
        """The pause that is under way ends the turn if it lasts until then."""

    def on(self, cue: Cue) -> list[Action]:
        if cue in (Cue.SPEECH, Cue.SILENCE):
            self.ends_at = math.inf
        self.phase, *actions = RULES[self.phase].get(cue, (self.phase,))
        return actions

    def at(self, now: float) -> list[Action]:
        """Nothing has been said up to `now`, unless a cue has told of it."""
        return self.on(Cue.SILENCE) if now >= self.ends_at else []
