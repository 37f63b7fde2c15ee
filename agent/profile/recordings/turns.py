"""Makes turns of the times at which each side spoke. No I/O."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from firstword.agent.profile.recordings.speech import Stretch

BREATH_S = 0.6  # a speaker who pauses for less has not stopped
REACTION_S = 0.5  # a caller who goes on this soon after the agent began had not finished
LINGERS_S = 1.0  # an agent that speaks on for this long after the caller has not given way
BACKCHANNEL_S = 1.5  # speech shorter than this, which the agent speaks through, is "mm-hm" or the like
UNANSWERED_S = 3.0  # a caller who speaks again after this much silence got no answer
STALL_S = 0.75  # longer than the pause between sentences
UNPROMPTED_S = 5.0  # after this much silence the agent has finished, and what follows is a reminder


@dataclass
class Phrase:
    """Speech with only short pauses in it."""

    stretches: list[Stretch]

    @property
    def start(self) -> float:
        return self.stretches[0].start

    @property
    def end(self) -> float:
        return self.stretches[-1].end

    @property
    def peak(self) -> float:
        return max(stretch.peak for stretch in self.stretches)


@dataclass
class SpokenTurn:
    """A request and what the agent said to it, in seconds of the call."""

    start: float
    end: float
    """The caller's last sample of speech."""
    answer: list[Stretch] = field(default_factory=list)
    """All that the agent said until the caller's next request. It starts before `end` if the agent cut in."""
    talk_over_s: float = 0.0
    stop_s: float | None = None
    """How long the agent went on once the caller had interrupted this answer."""
    filler: list[Stretch] = field(default_factory=list)
    prompt: str = ""
    reply: str = ""
    filler_text: str = ""

    @property
    def spoken(self) -> list[Stretch]:
        """The answer, without any reminder that came long after it."""
        return phrases(self.answer, UNPROMPTED_S)[0].stretches if self.answer else []

    @property
    def stalls(self) -> list[tuple[float, float]]:
        parts = phrases(self.spoken, STALL_S)
        return [(before.end, after.start) for before, after in itertools.pairwise(parts)]


def phrases(stretches: Sequence[Stretch], pause_s: float) -> list[Phrase]:
    """Split wherever there is a pause of `pause_s` or more."""
    found: list[Phrase] = []
    for stretch in stretches:
        if found and stretch.start - found[-1].end < pause_s:
            found[-1].stretches.append(stretch)
        else:
            found.append(Phrase([stretch]))
    return found


def find_turns(
    caller: Sequence[Stretch], agent: Sequence[Stretch], seconds: float, *, scripted: bool = False
) -> list[SpokenTurn]:
    """`seconds` is the call's length. If it is `scripted`, each of the caller's stretches is one whole request."""
    speaking = _Speaking(agent)
    requests = [Phrase([stretch]) for stretch in caller] if scripted else list(_requests(caller, speaking))
    turns: list[SpokenTurn] = []
    for number, request in enumerate(requests):
        following = requests[number + 1].start if number + 1 < len(requests) else math.inf
        turn = SpokenTurn(request.start, request.end)
        interrupted = speaking.at(request.start)
        replies = speaking.beginning(request.start, following)
        early = [reply for reply in replies if reply.start < request.end]
        turn.talk_over_s = sum(min(reply.end, request.end) - reply.start for reply in early)
        given_up = [reply for reply in early if reply.end < request.end + LINGERS_S]
        if not replies[len(given_up) :] and early and early[-1].end > request.end:
            given_up.pop()  # nothing came after it, so that was the answer
        turn.answer = [stretch for reply in replies[len(given_up) :] for stretch in reply.stretches]

        spoken_through = interrupted is not None and interrupted.end > request.end and not scripted
        if spoken_through and not turn.answer and request.end - request.start < BACKCHANNEL_S:
            continue
        if interrupted and turns:
            turns[-1].stop_s = interrupted.end - request.start
        if interrupted and spoken_through and interrupted.end > request.end + LINGERS_S and not turn.answer:
            continue
        if scripted or turn.answer or min(following, seconds) - request.end >= UNANSWERED_S or turn.talk_over_s:
            turns.append(turn)
    return turns


class _Speaking:
    """When the agent spoke."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self._phrases = phrases(stretches, BREATH_S)
        self._starts = [phrase.start for phrase in self._phrases]

    def at(self, time: float) -> Phrase | None:
        index = bisect.bisect_left(self._starts, time) - 1
        return self._phrases[index] if index >= 0 and self._phrases[index].end > time else None

    def beginning(self, since: float, until: float) -> list[Phrase]:
        return self._phrases[bisect.bisect_left(self._starts, since) : bisect.bisect_left(self._starts, until)]


def _requests(caller: Sequence[Stretch], speaking: _Speaking) -> Iterator[Phrase]:
    """The caller's speech, joined across the pauses in which the agent did not take its turn."""
    request: Phrase | None = None
    for phrase in phrases(caller, BREATH_S):
        over = speaking.at(phrase.start)
        goes_on = request is not None and phrase.start - request.end < UNANSWERED_S
        if request and goes_on:
            replies = speaking.beginning(request.start, phrase.start)
            goes_on = not replies or replies[-1].end < request.end or phrase.start - replies[-1].start < REACTION_S
        if request and goes_on and not _is_backchannel(request, speaking.at(request.start)):
            request.stretches += phrase.stretches
        elif not (over and over.end > phrase.end + LINGERS_S and _is_backchannel(phrase, over)):
            if request:
                yield request
            request = phrase
    if request:
        yield request


def _is_backchannel(phrase: Phrase, over: Phrase | None) -> bool:
    return over is not None and over.end > phrase.end and phrase.end - phrase.start < BACKCHANNEL_S
