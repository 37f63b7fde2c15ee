"""Whose turn it is. A state machine without I/O: events and the time go in, and actions come out."""

import math
from enum import Enum, auto


class State(Enum):
    LISTENING = auto()
    HEARING = auto()
    TRANSCRIBING = auto()
    GUESSING = auto()  # a reply is made ready, and held
    ANSWERING = auto()  # it is released, but has not yet made a sound or run a tool
    SPEAKING = auto()
    OVERLAPPED = auto()  # the user speaks, and the reply is paused
    CHECKING = auto()  # was that an interruption?
    OVERLONG = auto()


class Event(Enum):
    SPEECH = auto()
    PAUSE = auto()
    WORDS = auto()
    ASIDE = auto()  # words, such as "mm-hm", that would not end a reply
    NO_WORDS = auto()
    SILENCE = auto()  # the pause has lasted long enough to end the turn
    TOO_LONG = auto()
    COMMITTED = auto()
    REPLY_ENDED = auto()


class Action(Enum):
    RECORD = auto()
    FORGET = auto()  # the utterance
    TRANSCRIBE = auto()
    ABANDON = auto()  # the transcription
    GUESS = auto()
    DROP = auto()  # the guess, without trace
    RELEASE = auto()
    PAUSE = auto()
    INTERRUPT = auto()
    COMPLAIN = auto()


S, E, A = State, Event, Action

# An event that a state does not list changes nothing.
RULES: dict[State, dict[Event, tuple[State, *tuple[Action, ...]]]] = {
    S.LISTENING: {
        E.SPEECH: (S.HEARING, A.RECORD),
    },
    S.HEARING: {
        E.PAUSE: (S.TRANSCRIBING, A.TRANSCRIBE),
        E.TOO_LONG: (S.OVERLONG, A.FORGET, A.COMPLAIN),
    },
    S.TRANSCRIBING: {
        E.SPEECH: (S.HEARING, A.ABANDON),
        E.WORDS: (S.GUESSING, A.GUESS),
        E.NO_WORDS: (S.LISTENING, A.FORGET),
    },
    S.GUESSING: {
        E.SPEECH: (S.HEARING, A.DROP),
        E.SILENCE: (S.ANSWERING, A.RELEASE),
        E.REPLY_ENDED: (S.LISTENING, A.FORGET),
    },
    S.ANSWERING: {
        E.SPEECH: (S.HEARING, A.DROP),
        E.COMMITTED: (S.SPEAKING, A.FORGET),
        E.REPLY_ENDED: (S.LISTENING, A.FORGET),
    },
    S.SPEAKING: {
        E.SPEECH: (S.OVERLAPPED, A.PAUSE, A.RECORD),
        E.REPLY_ENDED: (S.LISTENING,),
    },
    S.OVERLAPPED: {
        E.PAUSE: (S.CHECKING, A.TRANSCRIBE),
        E.TOO_LONG: (S.OVERLONG, A.INTERRUPT, A.FORGET, A.COMPLAIN),
        E.REPLY_ENDED: (S.HEARING,),
    },
    S.CHECKING: {
        E.SPEECH: (S.OVERLAPPED, A.ABANDON),
        E.WORDS: (S.GUESSING, A.INTERRUPT, A.GUESS),
        E.ASIDE: (S.SPEAKING, A.FORGET, A.RELEASE),
        E.NO_WORDS: (S.SPEAKING, A.FORGET, A.RELEASE),
        E.REPLY_ENDED: (S.TRANSCRIBING,),
    },
    S.OVERLONG: {
        E.SILENCE: (S.LISTENING,),
    },
}


class TurnPolicy:
    def __init__(self) -> None:
        self.state = State.LISTENING
        self._ends_at = math.inf

    def on(self, event: Event) -> list[Action]:
        if event is Event.SPEECH:
            self._ends_at = math.inf
        self.state, *actions = RULES[self.state].get(event, (self.state,))
        return actions

    def end_turn_at(self, time: float) -> None:
        """The pause that is under way ends the turn if it lasts until `time`."""
        self._ends_at = time

    def at(self, now: float) -> list[Action]:
        """Nothing has been said up to `now`, unless an event has told of it."""
        return self.on(Event.SILENCE) if now >= self._ends_at else []
