"""How long a silence must last to end the user's turn. No I/O: what is known of the pause is passed in.

A yes or no from the end-of-turn model cuts people off, since it says yes to many pauses inside a request. So each
sign is weighed as log odds that the turn is over, and their sum grades the wait.
"""

import math
from collections.abc import Sequence

from firstword.agent.hearing import words
from firstword.agent.hearing.dictation import is_dictating
from firstword.agent.hearing.transcribers.contract import UNKNOWN

HEARD_SILENCE_S = 0.2
"""The silence that the model should hear after the speech. Less leaves it unsure, and more makes it say yes to all."""

DEFAULT_PATIENCE = 0.5
SHORTEST_S, LONGEST_S = 0.22, 1.4
DICTATION_S = 1.5
HALFWAY, STEEPNESS = 2.2, 2.0  # the log odds at which the wait is halfway between the two, and its slope there
# From no patience to the most, the halfway point moves by this much, and the waits grow by this factor.
PATIENCE_ODDS, PATIENCE_FACTOR = 3.0, 2.0

LEADS_ON, SHORT, SHORT_ANSWER = -5.0, 1.0, 2.5
SHORT_ANSWER_WORDS = 3
SOUND_WEIGHT, SOUND_USUAL_ODDS, SOUND_RANGE = 0.6, 5.0, (0.05, 0.93)
LLM_WEIGHT, LLM_USUAL, LLM_RANGE = 0.8, 0.15, (0.01, 0.5)  # a whole sentence could nearly always go on
# For each second of the speaker's longest pause. It is small, since the model hears the pause and counts it too.
PAUSE_WEIGHT, LONGEST_PAUSE_S = 0.5, 2.0
PAST_PAUSE_S = 0.2  # a speaker who is unfinished is given their own longest pause and this much more


def wait_s(
    text: str,
    *,
    logit: float | None = None,
    sounds_ended: float = UNKNOWN,
    sentence_ends: float | None = None,
    message_ends: float | None = None,
    question: str = "",
    pauses: Sequence[float] = (),
    patience: float = DEFAULT_PATIENCE,
    language: str = "en",
) -> float:
    """The silence after `text`, counted from the last sample of speech, that ends the turn.

    `logit` is the end-of-turn model's, and `sounds_ended` the transcriber's. `sentence_ends` and `message_ends` are an
    LLM's chances that the message ends after `text`, without and with its last mark. `question` is what the user last
    heard the agent say. `pauses` are those after which this speaker has lately gone on, in seconds.
    """
    scale = math.pow(PATIENCE_FACTOR, patience - DEFAULT_PATIENCE)
    if is_dictating(text, question, language):
        return DICTATION_S * max(1.0, scale)
    if words.is_finished(text, language):
        return words.FINISHED_S * scale
    if logit is None:
        return _without_model_s(text, sounds_ended, sentence_ends, message_ends, language) * scale

    longest_pause_s = min(max(pauses, default=0.0), LONGEST_PAUSE_S)
    longest_s = max(LONGEST_S, longest_pause_s + PAST_PAUSE_S)
    odds = logit - PAUSE_WEIGHT * min(longest_pause_s, 1.0)
    if words.leads_on(text, language):
        odds += LEADS_ON
    elif len(words.plain(text).split()) > SHORT_ANSWER_WORDS:
        odds += _odds_of_sentence(sounds_ended, sentence_ends)
    elif words.is_question(question, language):
        odds, longest_s = odds + SHORT_ANSWER, words.UNSURE_S
    else:
        odds += SHORT

    halfway = HALFWAY + PATIENCE_ODDS * (patience - DEFAULT_PATIENCE)
    doubt = (1 - math.tanh(STEEPNESS * (odds - halfway) / 2)) / 2
    return (SHORTEST_S + (longest_s - SHORTEST_S) * doubt) * scale


def longest_wait_s(patience: float = DEFAULT_PATIENCE) -> float:
    """`wait_s` never gives more."""
    return max(DICTATION_S, (LONGEST_PAUSE_S + PAST_PAUSE_S) * math.pow(PATIENCE_FACTOR, patience - DEFAULT_PATIENCE))


def _without_model_s(
    text: str, sounds_ended: float, sentence_ends: float | None, message_ends: float | None, language: str
) -> float:
    if words.leads_on(text, language):
        return words.UNFINISHED_S
    return words.likely_patience_s(sounds_ended, sentence_ends or 0.0, message_ends or 0.0)


def _odds_of_sentence(sounds_ended: float, sentence_ends: float | None) -> float:
    """Neither sign is of use on a word or two: Whisper is never sure of them, and the LLM is not shown the question."""
    odds = 0.0
    if sounds_ended != UNKNOWN:
        sound = _within(sounds_ended, SOUND_RANGE)
        odds += SOUND_WEIGHT * math.log(sound / (1 - sound) / SOUND_USUAL_ODDS)
    if sentence_ends is not None:
        odds += LLM_WEIGHT * math.log(_within(sentence_ends, LLM_RANGE) / LLM_USUAL)
    return odds


def _within(chance: float, limits: tuple[float, float]) -> float:
    return min(max(chance, limits[0]), limits[1])
