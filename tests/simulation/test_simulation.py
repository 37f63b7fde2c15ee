import itertools

import anyio
import pytest

from firstword.agent.llm.running import RunningRequest
from firstword.agent.session import AgentSpeech, HandedOver, Idle, TakenBack, user_turn
from firstword.agent.session.response import Response
from firstword.agent.session.tool_calls import ToolCalls
from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.trace import turn
from firstword.tts.watched_speech import WatchedSpeech
from tests.agent.transports.lines import LINES
from tests.simulation.checks import Violation
from tests.simulation.conversation import simulate
from tests.simulation.world import HOLDING

SEEDS = 250


def test_conversations_keep_every_rule():
    turns, seen = [], set()
    for seed in range(SEEDS):
        try:
            conversation = simulate(seed)
        except Exception as error:
            error.add_note(f"Run it again with: python benchmarks/simulate.py 1 --start {seed}")
            raise
        turns += conversation.turns
        seen |= {type(event) for event in conversation.events}
        seen |= {(conversation.transport, each.spoken) for each in conversation.responses if each.turn.heard}
        seen |= {each.turn.heard for each in conversation.responses if not each.reported}
        seen |= {"hang-up"} if conversation.session and conversation.session.ending else set()
    assert {HandedOver, Idle, TakenBack, HOLDING, "hang-up", *itertools.product(LINES, (True, False))} <= seen
    assert {"fallback", "tool", "endpoint"} <= {wait for each in turns for wait in each.waits}
    assert all(any(getattr(each, what) for each in turns) for what in ("interrupted", "error", "cached", "stall_ms"))


@pytest.mark.parametrize("seed", [2272, 4140, 4174, 5484, 19351])
def test_a_reply_that_stalls_at_its_end_is_over_only_once_its_last_samples_have_played(seed):
    conversation = simulate(seed)
    for response, played in zip(conversation.responses, conversation.played, strict=True):
        assert response.turn.reply or not played


def test_a_speaker_that_fails_as_the_session_ends_fails_only_its_turn():
    assert simulate(22679).turns[0].error == "the speaker is gone"


def test_a_paused_reply_whose_rest_was_never_sent_counts_as_interrupted():
    [only] = simulate(26794).turns
    assert (only.heard, only.interrupted) == ("Thank you.", True)


def test_a_holding_phrase_is_interrupted_with_its_answer():
    events = [event for event in simulate(36969).events if isinstance(event, AgentSpeech)]
    holding = next(event.response for event in events if not event.response.from_llm)
    assert [event.state for event in events if event.response is holding] == ["started", "interrupted", "ended"]


def test_a_seed_gives_the_same_conversation_every_time():
    for seed in range(5):
        first, second = ([each.summary() for each in simulate(seed).turns] for _ in range(2))
        assert first == second


def lose_a_word_at_a_handover(real):
    async def hand_back(self, speed):
        if self._unsaid:
            self._unsaid.popleft()
        await real(self, speed)

    return hand_back


def repeat_a_word_at_a_handover(real):
    def place(self, before):
        first = list(itertools.islice(self._unsaid, 1))
        real(self, before)
        if first and first[0] not in self._unsaid:
            self._unsaid.extendleft(first)

    return place


def remember_all_that_was_written(real):
    def store(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Response, "heard", Response.written)
            real(self)

    return store


def keep_the_fragment(real):
    return lambda history, messages: None


def take_all_that_was_sent_as_played(real):
    return lambda self, now: self.sent


def forget_a_wait(real):
    return lambda *args, **kwargs: {name: ms for name, ms in real(*args, **kwargs).items() if name != "tts"}


def run_each_call_twice(real):
    return lambda self, calls, **rest: real(self, calls * 2, **rest)


def leave_the_llm_running(real):
    async def leave(self, *_):
        await anyio.lowlevel.checkpoint_if_cancelled()

    return leave


@pytest.mark.parametrize(
    ("owner", "name", "fault", "check"),
    [
        (WatchedSpeech, "hand_back", lose_a_word_at_a_handover, "words"),
        (WatchedSpeech, "_place", repeat_a_word_at_a_handover, "words"),
        (Response, "_store", remember_all_that_was_written, "history"),
        (user_turn, "remove", keep_the_fragment, "history"),
        (PlaybackEstimate, "_played_by", take_all_that_was_sent_as_played, "history|words"),
        (turn, "split", forget_a_wait, "waits"),
        (ToolCalls, "start", run_each_call_twice, "tools"),
        (RunningRequest, "__aexit__", leave_the_llm_running, "tasks"),
    ],
)
def test_a_planted_fault_is_caught(owner, name, fault, check, monkeypatch):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    with pytest.raises(Violation, match=f"^({check})"):
        for seed in range(SEEDS):
            simulate(seed)
