import itertools

import anyio
import pytest

from firstword.agent.exchange import Exchange
from firstword.agent.llm.fallback import _Request
from firstword.agent.tools import Toolbox
from firstword.pipeline.trace import turn
from firstword.tts.attempt import Attempt
from tests.simulation.checks import Violation
from tests.simulation.conversation import simulate

SEEDS = 250


def test_conversations_keep_every_rule():
    turns, spoken = [], 0
    for seed in range(SEEDS):
        try:
            conversation = simulate(seed)
        except Exception as error:
            error.add_note(f"Run it again with: python benchmarks/simulate.py 1 --start {seed}")
            raise
        turns += conversation.turns
        spoken += conversation.spoken * len(conversation.turns)
    assert spoken and {"fallback", "tool", "endpoint"} <= {wait for each in turns for wait in each.waits}
    assert all(any(getattr(each, what) for each in turns) for what in ("interrupted", "error", "cached", "stall_ms"))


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
    return lambda self: self._messages(self._turn.reply)


def forget_a_wait(real):
    return lambda *args, **kwargs: {name: ms for name, ms in real(*args, **kwargs).items() if name != "tts"}


def run_each_call_twice(real):
    return lambda self, calls, start_soon: real(self, calls * 2, start_soon)


def leave_the_llm_running(real):
    async def leave(self, *_):
        await anyio.lowlevel.checkpoint_if_cancelled()

    return leave


@pytest.mark.parametrize(
    ("owner", "name", "fault", "check"),
    [
        (Attempt, "hand_back", lose_a_word_at_a_handover, "words"),
        (Attempt, "_place", repeat_a_word_at_a_handover, "words"),
        (Exchange, "messages", remember_all_that_was_written, "history"),
        (turn, "split", forget_a_wait, "waits"),
        (Toolbox, "start", run_each_call_twice, "tools"),
        (_Request, "__aexit__", leave_the_llm_running, "tasks"),
    ],
)
def test_a_planted_fault_is_caught(owner, name, fault, check, monkeypatch):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    with pytest.raises(Violation, match=f"^{check}"):
        for seed in range(SEEDS):
            simulate(seed)
