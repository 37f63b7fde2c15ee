import json

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.agent import Agent, FirstwordError
from firstword.agent.session import History
from firstword.agent.session.history import as_request, tokens
from firstword.agent.tools.results import NOTE, shortened
from tests.agent.test_tools import agent_with, call, interrupted, results, rounds
from tests.fakes import Recorder, ToneVoice, on_virtual_clock, scripted
from tests.simulation.checks import paired

ROWS = [{"id": number, "name": "é" * 20} for number in range(5000)]


async def rows(count: int, wait_s: float = 0):
    await anyio.sleep(wait_s)
    return ROWS[:count]


@on_virtual_clock
async def test_interrupting_and_forgetting_leaves_an_empty_history():
    async with Agent(scripted("One two three four."), ToneVoice(), sink=Recorder(), system="") as agent:
        response = agent.session.reply("Hi")
        await anyio.sleep(1)
        agent.interrupt()
        agent.forget()
        assert (await response).heard
        assert agent.history == []


@on_virtual_clock
async def test_the_agents_history_is_a_copy_that_can_be_assigned_before_and_while_it_is_open():
    llm, greeting = scripted("Yes."), {"role": "assistant", "content": "Hello."}
    agent = Agent(llm, ToneVoice(), sink=Recorder(), system="Be brief.")
    agent.history = [greeting]
    async with agent:
        agent.history.clear()
        await agent.reply("One")
        agent.history = agent.history[:2]
        await agent.reply("Two")
        agent.history = [{"role": "system", "content": "Rhyme."}]
        await agent.reply("Three")
        with pytest.raises(FirstwordError, match="message 1 of the history"):
            agent.history = ["Hi"]
    asked = [[each["content"] for each in request] for request in llm.requests]
    assert asked == [["Be brief.", "Hello.", "One"], ["Be brief.", "Hello.", "Two"], ["Rhyme.", "Three"]]


@on_virtual_clock
async def test_a_result_of_a_few_kilobytes_erases_nothing():
    llm = rounds(["Hello."], [call("rows", count=60)], ["Done."])
    async with agent_with(llm, rows) as agent:
        for prompt in ("One", "Two", "Three"):
            await agent.reply(prompt)
    assert llm.requests[-1][0]["content"] == "One"
    assert json.loads(results(llm.requests[-1])[0]) == ROWS[:60]


@pytest.mark.parametrize("context", [None, 2000, 100_000])
@on_virtual_clock
async def test_history_follows_the_context_and_is_trimmed_rarely_by_whole_exchanges(context):
    async def llm(messages, tools):
        requests.append(messages)
        yield "Done." if messages[-1]["role"] == "tool" else call("rows", count=5000 if len(requests) == 9 else 5)

    llm.context_tokens, requests = context, []
    async with agent_with(llm, rows) as agent:
        for number in range(80):
            await agent.reply(f"Question {number}")
    largest = max(map(tokens, requests))
    assert 0.7 * min(context or 8000, 15_000) < largest < (context or 8000) * 1.1
    assert len({request[0]["content"] for request in requests}) <= {None: 5, 2000: 20, 100_000: 1}[context]
    for request in requests:
        paired(request)
        assert all(json.loads(result) for result in results(request))
    assert json.loads(results(requests[9])[-1])["note"] == NOTE


@on_virtual_clock
async def test_results_that_come_after_an_interruption_count_and_are_told():
    llm = rounds(*[step for _ in range(20) for step in ([call("rows", count=5000, wait_s=2)], ["It has come."])])
    async with agent_with(llm, rows, voice=(voice := ToneVoice()), history_tokens=1200) as agent:
        for _ in range(20):
            await interrupted(agent, 1)
            await anyio.sleep(5)
            assert tokens(agent.history) < 1200
    assert voice.said == " ".join(["It has come."] * 20)
    assert llm.requests[1][-1]["role"] == "tool"


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=400),
    lambda inner: st.lists(inner, max_size=30) | st.dictionaries(st.text(max_size=60), inner, max_size=30),
)


@given(JSON, st.integers(200, 2000))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_a_shortened_result_fits_and_json_stays_json(value, most):
    text = json.dumps(value)
    short = shortened(text, most)
    assert len(short.encode()) <= most
    assert short == text or json.loads(shortened(short, 200))["note"] == NOTE
    assert len(shortened(f"not JSON {text}", most).encode()) <= most


@pytest.mark.parametrize(
    ("text", "kept"),
    [("9" * 400, "9" * 80 + "..."), ("9" * 5000, "9" * 80 + "..."), ("1e999", "1e999"), (r'"\ud800"', "\ud800")],
    ids=range(4),
)
def test_a_shortened_result_is_json_that_fits_whatever_values_it_has(text, kept):
    short = shortened(text + " " * 200, 200).encode()
    assert len(short) <= 200 and json.loads(short) == {"note": NOTE, "result": kept}


def test_a_request_is_valid_whatever_an_edit_has_left():
    calling = {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "function": {}}]}
    stray, blank = {"role": "tool", "tool_call_id": "b", "content": "Lost."}, {"role": "assistant", "content": " "}
    request = as_request("One.", [{"role": "system", "content": "Two."}, stray, calling, blank])
    assert [each["content"] for each in request] == ["One.\n\nTwo.", None, "No result has come yet."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_history_opens_whole_however_it_is_saved_again(tmp_path, encoding):
    path, loaded = tmp_path / "ada.json", History()
    saved = History([{"role": "user", "content": "Zoë 你好 \ud800"}, {"role": "assistant", "content": "Hi."}])
    saved.save(path)
    path.write_text(path.read_text().replace("\n", "\r\n"), encoding)
    loaded.load(path)
    assert (loaded, [*tmp_path.iterdir()]) == (saved, [path])


def with_call(function):
    return History([{"role": "assistant", "tool_calls": [{"id": "a", "function": function}]}]).to_json()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"firstword_history": 1, "messages": [{"ro', "is damaged"),
        ("", "is damaged"),
        ("[]", "is damaged"),
        ("[" * 100_000, "is damaged"),
        ('{"firstword_history": 1}', "no list of messages"),
        ('{"firstword_history": 1, "messages": [{"role": "tool", "content": "x"}]}', "message 1 of"),
        ('{"firstword_history": 1,\n"messages": [,]}', "not valid JSON at line 2"),
        ('{"firstword_history": "1", "messages": []}', 'lacks "firstword_history": 1'),
        (with_call(1), "message 1 of"),
        (with_call({"name": 1}), "message 1 of"),
        (with_call({"name": "look", "arguments": json.loads("[" * 100 + "]" * 100)}), "message 1 of"),
        ('{"firstword_history": 2, "messages": []}', "history format 2, and this firstword reads 1"),
    ],
    ids=range(12),
)
def test_a_damaged_or_newer_history_is_refused_by_name_and_changes_nothing(tmp_path, text, cause):
    (tmp_path / "ada.json").write_text(text)
    history = History([{"role": "user", "content": "Hi"}])
    with pytest.raises(FirstwordError, match=cause) as refused:
        history.load(tmp_path / "ada.json")
    assert ("ada.json" in str(refused.value), len(history)) == (True, 1)
