import json

import pytest

from firstword.agent import Agent
from firstword.agent.settings import Settings
from firstword.agent.tracing import WINDOW, tracing
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.trace import read_trace
from tests.agent.profile.planted import REPLY, quick_llm, quick_voice, record


@pytest.mark.anyio
async def test_an_agent_saves_its_turns_with_their_tokens(tmp_path):
    async with Agent(quick_llm, quick_voice, sink=SimulatedSink(), trace=tmp_path / "t.jsonl") as agent:
        turn = await agent.reply("Hi")
    [saved] = read_trace(tmp_path / "t.jsonl")
    assert saved.turn.summary() == turn.summary()
    assert [text.strip() for _, text in saved.turn.tokens] == REPLY.split()


def test_a_trace_holds_no_credentials(tmp_path):
    path = tmp_path / "t.jsonl"
    with tracing(Settings(trace=path, llm="http://me:s3cret@localhost:8000/v1?key=s3cret", system="s3cret")) as save:
        save(record().turn)
    assert "s3cret" not in path.read_text()
    assert json.loads(path.read_text())["settings"]["llm"] == "http://localhost:8000/v1"


def test_a_budget_warns_once_each_time_that_it_is_passed(caplog):
    quick, slow = record({"tts": 100.0}).turn, record({"tts": 900.0}).turn
    with tracing(Settings(budgets={"tts": 300})) as note:
        for turn in [*[quick] * WINDOW, slow, record({"tts": 900.0}, cold=True).turn]:
            note(turn)
        assert not caplog.messages
        for turn in [*[slow] * 9, *[quick] * WINDOW, *[slow] * 9]:
            note(turn)
    assert [message[:16] for message in caplog.messages] == ["Over budget: tts"] * 2


def test_a_misspelt_budget_is_warned_of(caplog):
    with tracing(Settings(budgets={"ttfa": 300})) as note:
        note(record().turn)
    assert "did you mean 'ttfaw'" in caplog.text
