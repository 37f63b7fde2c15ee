"""Chains of LLMs, on a virtual clock."""

import asyncio
import json

import anyio
import pytest

from firstword.agent import Agent, FirstwordError
from firstword.agent.backends import llm_links
from firstword.agent.llm.capabilities import takes_tools
from firstword.agent.llm.fallback import CONTINUE
from firstword.agent.llm.seam import Seam
from firstword.agent.profile.replay import recorded_settings
from firstword.agent.settings import load_settings
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.trace import Record, Turn
from tests.fakes import Recorder, ToneVoice, on_virtual_clock, scripted

BROKEN = ConnectionError("gone")


def chain(*llms, **settings):
    return Agent(list(llms), ToneVoice(), sink=Recorder(), system="", **settings)


@pytest.mark.parametrize(
    ("written", "new", "whole"),
    [
        ("It is in", "Paris.", "It is in Paris."),
        ("It is in", " in Paris.", "It is in Paris."),
        ("It is in Par", "Paris, France.", "It is in Paris, France."),
        ("Yes. It is in", "yes, it is in Paris.", "Yes. It is in Paris."),
        ("Yes. It is far.", "It is far. Go by train.", "Yes. It is far. Go by train."),
        ("Yes. It is far. ", "Yes. It is far.", "Yes. It is far. "),
        ("Sure thing. It is far.", "Sure thing. Go by train.", "Sure thing. It is far. Go by train."),
        (
            "The capital of France is",
            "The capital of France would be Paris.",
            "The capital of France is would be Paris.",
        ),
        ("You can take the bus.", "You can take the train.", "You can take the bus. You can take the train."),
        ("Well", ", no.", "Well, no."),
        ("首都是", "首都是巴黎。", "首都是巴黎。"),
        ("", "Hello.", "Hello."),
    ],
)
@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_seam_leaves_out_what_was_already_written(written, new, whole, size):
    seam = Seam(written)
    pieces = [seam.feed(new[start : start + size]) for start in range(0, len(new), size)]
    assert written + "".join(pieces) + seam.close() == whole


@pytest.mark.parametrize(("fault", "lost_ms"), [(BROKEN, 50), (100, 2000)])
@on_virtual_clock
async def test_the_next_answers_and_the_time_lost_shows_once(fault, lost_ms, caplog):
    async with chain(scripted(fault, first_s=0.05), scripted("Hello."), llm_deadline_ms=2000) as agent:
        rescued, later = await agent.reply("Hi"), await agent.reply("Hi")
    assert (rescued.heard, rescued.error, len(caplog.messages)) == ("Hello.", None, 1)
    assert (rescued.waits["fallback"], rescued.waits["llm_first_token"]) == (lost_ms, 200)
    assert "fallback" not in later.waits


@pytest.mark.parametrize("fault", [BROKEN, 100])
@on_virtual_clock
async def test_a_broken_reply_is_continued(fault):
    second = scripted("It is a long way to", " the sea.")
    async with chain(scripted("Yes, I do know that. It is a long", fault), second) as agent:
        turn = await agent.reply("Hi")
    assert (turn.heard, turn.error, turn.stall_ms) == ("Yes, I do know that. It is a long way to the sea.", None, 0)
    assert [message["content"] for message in second.requests[0]] == ["Hi", turn.heard[:33], CONTINUE]
    assert [message["content"] for message in agent.history] == ["Hi", turn.heard]


@on_virtual_clock
async def test_reasoning_is_life_and_a_break_inside_it_hides_nothing():
    first = scripted("<think> a", *[2, " b"] * 15, BROKEN)
    async with chain(first, scripted("Hello.")) as agent:
        turn = await agent.reply("Hi")
    assert (turn.reply, turn.error) == ("Hello.", None) and turn.ttfaw_ms > 30_000


@on_virtual_clock
async def test_the_last_hope_has_no_deadline_and_its_failure_fails_the_turn():
    async with chain(scripted(BROKEN), scripted("Hello.", first_s=10)) as agent:
        assert [(await agent.reply("Hi")).heard for _ in range(2)] == ["Hello."] * 2
    async with chain(scripted(BROKEN), scripted(BROKEN)) as agent:
        assert (await agent.reply("Hi")).error == "every LLM failed; the last: ConnectionError: gone"


@on_virtual_clock
async def test_a_resting_llm_is_tried_between_turns_without_the_users_words():
    first = scripted(BROKEN)
    async with chain(first, scripted("Hello.")) as agent:
        await agent.reply("My secret")
        await anyio.sleep(6)
    assert first.requests[1:] == [[{"role": "user", "content": "Hi!"}]]


@on_virtual_clock
async def test_a_call_from_an_llm_that_then_breaks_is_run_once():
    async def ring() -> str:
        rings.append(1)
        return "rung"

    def caller(breaks):
        async def llm(messages, tools=()):
            yield "Done." if messages[-1]["role"] == "tool" else ToolCall("1", tools[0]["function"]["name"], "{}")
            if breaks:
                raise BROKEN

        return llm

    rings = []
    async with chain(caller(breaks=True), caller(breaks=False), tools=[ring]) as agent:
        assert ((await agent.reply("Hi")).heard, rings) == ("Done.", [1])
    with pytest.raises(FirstwordError, match="cannot call tools"):
        chain(scripted(), scripted(), tools=[ring])


@on_virtual_clock
async def test_all_prepare_and_the_one_in_use_judges_endings():
    async def prepare(messages):
        prepared.append(messages)

    async def chance_of_ending(messages):
        return 0.9

    prepared, first, second = [], scripted(BROKEN), scripted("Hello.")
    first.prepare = second.prepare = prepare
    second.chance_of_ending = chance_of_ending
    async with chain(first, second) as agent:
        assert (len(prepared), await agent.session.state.setup.llm.chance_of_ending([])) == (2, 0)
        await agent.reply("Hi")
        assert await agent.session.state.setup.llm.chance_of_ending([]) == 0.9


def test_a_config_holds_a_list_and_its_model_is_the_first_ones(tmp_path):
    (tmp_path / "a.toml").write_text('llm = ["ollama:a", "ollama:b"]\nmodel = "c"\nvoice = ["espeak"]')
    settings = load_settings(tmp_path / "a.toml")
    assert [link.make()._model for link in llm_links(settings)] == ["c", "b"] and settings.voice == "espeak"
    assert [load_settings(tmp_path / "a.toml", llm=llm).model for llm in ("ollama:a", "ollama:b")] == ["c", None]
    for bad in ([], ["http://me:secret@127.0.0.1", 3]):
        with pytest.raises(FirstwordError, match=r"^bad llm given; it should be a string, or a list"):
            load_settings(llm=bad)


@pytest.mark.parametrize("last", ["paced", scripted("Hello.")])
@on_virtual_clock
async def test_credentials_in_a_chain_reach_no_trace_or_warning(last, tmp_path, caplog):
    async with chain("http://me:secret@127.0.0.1:0/v1?key=secret", last, trace=tmp_path / "t") as agent:
        await agent.say("Hi")
    text = (tmp_path / "t").read_text()
    assert json.loads(text)["settings"]["llm"][0] == "http://127.0.0.1:0/v1" and "secret" not in text + caplog.text


def test_a_trace_cannot_slip_a_server_into_a_replays_chain():
    with pytest.raises(FirstwordError, match="name that one or another"):
        recorded_settings(Record(Turn(), {"voice": ["piper:a", "http://127.0.0.1:1"]}), {})


@pytest.mark.parametrize("stray", [SystemExit(3), asyncio.CancelledError()])
@pytest.mark.parametrize("place", ["entering", "preparing", "answering"])
@on_virtual_clock
async def test_a_stray_exit_is_one_llms_failure(stray, place):
    class Exits:
        def reach(self, here):
            if here == place or here == "answering":
                raise stray

        async def __aenter__(self):
            self.reach("entering")

        async def __aexit__(self, *_):
            pass

        async def prepare(self, messages):
            self.reach("preparing")

        async def __call__(self, messages):
            yield self.reach("answering")

    async with chain(Exits(), scripted("Hello.")) as agent:
        assert (await agent.reply("Hi")).heard == "Hello."
        await anyio.sleep(20)  # it is tried again in the background
        assert (await agent.reply("Hi")).heard == "Hello."


@pytest.mark.parametrize(("calls_tools", "expected"), [(None, True), (True, True), (False, False)])
def test_an_llm_with_a_tools_parameter_may_deny_that_it_calls_them(calls_tools, expected):
    async def llm(messages, tools=()):
        yield "Hello."

    llm.calls_tools = calls_tools
    assert takes_tools(llm) == expected


@on_virtual_clock
async def test_a_call_that_gpt_oss_writes_after_its_reasoning_is_run():
    ran = []

    async def look() -> str:
        """Look."""
        ran.append(True)
        return "found"

    async def llm(messages, tools=()):
        yield "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant"
        yield "Found." if ran else "<|channel|>commentary to=functions.look<|message|>{}<|call|>"

    async with chain(llm, scripted("Unused."), tools=[look]) as agent:
        assert ((await agent.reply("Hi")).heard, ran) == ("Found.", [True])
