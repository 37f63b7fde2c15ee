"""Each service's own rules, the user's parameters and headers, and what servers say of their models."""

import json
import logging
import threading
import tomllib

import anyio
import pytest

from firstword.agent import Agent, FirstwordError
from firstword.agent.backends import llm_for
from firstword.agent.llm import choose_llm, remote
from firstword.agent.llm.messages import UNSIGNED, alternating, call_entry, text_of
from firstword.agent.llm.services import reasoning_parameter
from firstword.agent.settings import load_settings
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.trace.marks import Marks
from tests import llm_rules
from tests.agent.llm.helpers import SYSTEM, answer, assistant, items, until, user
from tests.fakes import Recorder, ToneVoice
from tests.llm_server import DONE, Refusal, delta, ending, words

pytestmark = pytest.mark.anyio

TOOLS = [{"type": "function", "function": {"name": "look"}}]
CALL = {"role": "assistant", "content": None, "tool_calls": [call_entry(ToolCall("1", "look", "{}"))]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "Found."}
CONTEXT = {"role": "system", "content": "We close at ten."}
SECRET = "secret-0123456789"
AWKWARD = {
    "greeting": [SYSTEM, assistant("Luigi's."), user("Hi")],
    "greeting alone": [SYSTEM, assistant("Luigi's.")],
    "no user": [SYSTEM],
    "context": [SYSTEM, user("Hi"), assistant("Hello."), CONTEXT, user("When?")],
    "first context": [SYSTEM, CONTEXT, user("When?")],
    "greeting and context": [assistant("Luigi's."), CONTEXT, user("When?"), CALL, RESULT],
    "interrupted call": [user("Look"), CALL, RESULT, user("Stop")],
    "interrupted call and context": [user("Look"), CALL, RESULT, CONTEXT, user("Stop")],
    "two of each": [user("A"), user("B"), assistant("C"), assistant("D"), CALL, RESULT, assistant("E"), user("F")],
}


def agent_on(llm, **settings):
    return Agent(llm, ToneVoice(), sink=Recorder(real_time=False), **settings)


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ("openai", "none"),
        ("openai:gpt-4.1", None),
        ("groq", "low"),
        ("groq:qwen/qwen3.8-27b", "none"),
        ("groq:llama-3.3-70b", None),
        ("ollama:gpt-oss:20b", "low"),
        ("ollama:qwen3", "none"),
        ("gemini", "minimal"),
        ("gemini:gemini-3.8-flash", "low"),
        ("anthropic", {"type": "disabled"}),
        ("anthropic:claude-sonnet-5-5", {"type": "between_tools"}),
        ("anthropic:claude-opus-5-5", None),
    ],
)
async def test_each_service_gets_its_least_reasoning_and_takes_the_first_request(server, spec, sent):
    server.rules = [getattr(llm_rules, spec.partition(":")[0], lambda body: None)]
    async with choose_llm(spec, max_tokens=9) as llm:
        assert "".join([text async for text in llm([user("Look"), CALL, RESULT], tools=TOOLS)]) == "Hello there."
    [chat] = server.chats
    assert chat.body.get("reasoning_effort", chat.body.get("thinking")) == sent
    assert [*tomllib.loads(reasoning_parameter(spec) or "").values()] == [sent] * bool(sent)


def test_the_reasoning_parameter_of_other_llms():
    assert tomllib.loads(reasoning_parameter("http://a/v1")) == {"chat_template_kwargs": {"enable_thinking": False}}
    assert [reasoning_parameter(spec) for spec in ("local", "paced", "mine:llm", "<object>")] == [None] * 4


async def test_a_default_gives_way_once_and_for_all_even_to_two_turns_at_once(server):
    server.rules = [llm_rules.gemini, lambda body: "stream_options" in body and Refusal(422, "extra: stream_options")]
    async with choose_llm("gemini:gemini-flash-latest") as llm:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(answer, llm)
            tasks.start_soon(answer, llm)
        server.requests.clear()
        await answer(llm)
    assert [chat.body["reasoning_effort"] for chat in server.chats] == ["low"]


async def test_anthropics_list_of_models_gets_its_native_headers(server):
    async with choose_llm("anthropic") as llm:
        await llm.check()
    [listing] = server.requests
    assert (listing.path, listing.headers["x-api-key"]) == ("/v1/models", "anthropic-key")
    assert "anthropic-version" in listing.headers


@pytest.mark.parametrize("rule", [llm_rules.qwen, llm_rules.mistral])
@pytest.mark.parametrize("messages", AWKWARD.values(), ids=AWKWARD)
async def test_strict_templates_take_every_conversation(server, rule, messages):
    server.rules, original = [rule], json.dumps(messages)
    async with choose_llm(server.url, model="m") as llm:
        assert [await answer(llm, *messages) for _ in range(2)] == ["Hello there."] * 2
    assert len(server.chats) <= 3 and json.dumps(messages) == original
    sent = " ".join(text_of(message["content"]) for message in server.chats[-1].body["messages"])
    assert all(text_of(message["content"]) in sent for message in messages)


async def test_a_lenient_server_gets_the_conversation_as_it_is(server):
    async with choose_llm("openai") as llm:
        await answer(llm, *AWKWARD["greeting and context"])
    assert server.chats[0].body["messages"] == AWKWARD["greeting and context"]


def test_joined_messages_keep_their_pictures():
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    assert alternating([user("See"), user([picture])]) == [user([{"type": "text", "text": "See"}, picture])]


async def test_a_signature_goes_back_to_gemini_and_to_no_other_service(server):
    signature = {"google": {"thought_signature": "abc"}}
    fragment = {"id": "1", "function": {"name": "look", "arguments": "{}"}, "extra_content": signature}
    server.replies.insert(0, [delta(tool_calls=[fragment]), *ending("tool_calls")])
    async with choose_llm("gemini") as gemini, choose_llm("groq") as groq:
        signed = {**CALL, "tool_calls": [call_entry(call) for call in await items(gemini) if call]}
        for llm, call in ((gemini, signed), (groq, signed), (gemini, CALL)):
            await answer(llm, user("Look"), call, RESULT)
    sent = [chat.body["messages"][1]["tool_calls"][0].get("extra_content") for chat in server.chats[1:]]
    assert sent == [signature, None, UNSIGNED]


async def test_a_configs_parameters_and_headers_reach_the_first_llm_and_no_trace_or_log(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    (config := tmp_path / "a.toml").write_text(
        'llm = ["openai", "groq"]\n[llm_parameters]\nreasoning_effort = "high"\ntool_choice = "auto"\nextra.a = 1\n'
        f'[llm_headers]\nX-Gateway = "Bearer {SECRET}"'
    )
    server.replies.insert(0, Refusal(400, f"Unsupported reasoning_effort for {SECRET}"))
    async with agent_on(None, config=config, trace=tmp_path / "t") as agent:
        assert (await agent.reply("Hi")).reply == "Hello there."
    first, second = server.chats
    assert (first.body["reasoning_effort"], first.body["extra"], "tool_choice" in first.body) == (
        "high",
        {"a": 1},
        False,
    )
    assert (
        first.headers["x-gateway"] == f"Bearer {SECRET}" and SECRET not in repr(second) and "extra" not in second.body
    )
    assert "Unsupported reasoning_effort for [key]" in caplog.text
    assert SECRET not in caplog.text + (tmp_path / "t").read_text() + repr(agent.settings)
    assert load_settings(config, llm="groq").llm_headers == {}


async def test_a_header_may_be_the_key_and_none_removes_a_default(server):
    async with (
        choose_llm("openai", headers={"authorization": "Basic a"}, parameters={"reasoning_effort": None}) as openai,
        choose_llm(server.url, model="m", headers={"api-key": SECRET}) as azure,
    ):
        await answer(openai)
        await answer(azure)
    assert [chat.headers.get("authorization") for chat in server.chats] == ["Basic a", None]
    assert "reasoning_effort" not in server.chats[0].body


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm_parameters": {"stream": False}}, "cannot set 'stream'"),
        ({"llm_parameters": {"a": float("nan")}}, "that JSON can hold"),
        ({"llm_parameters": "a=1"}, "give a table"),
        ({"llm_headers": f"X-Key: {SECRET}"}, "give a table"),
        ({"llm_headers": {f"X-Key: {SECRET}": ""}}, "give a table"),
        ({"llm_headers": {"X-Key": f"{SECRET}\nHost: a"}}, "header X-Key"),
        ({"llm_headers": {"X-Key": [SECRET]}}, "header X-Key"),
    ],
)
def test_bad_parameters_and_headers(settings, message):
    with pytest.raises(FirstwordError, match=message) as caught:
        load_settings(**settings)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("spec", "entry", "room"),
    [
        ("{url}", {"id": "m", "meta": {"n_ctx": 4096, "n_ctx_train": 32768}}, 3996),
        ("{url}", {"id": "m", "meta": {"n_ctx_train": 32768}}, None),
        ("{url}", {"id": "m", "max_model_len": 8192}, 8092),
        ("groq:m", {"id": "m", "context_window": 131_072}, 130_972),
        ("anthropic:claude-m", {"id": "claude-m", "max_input_tokens": 200_000}, 199_900),
        ("openai:m", {"id": "m", "context_length": "long"}, None),
        ("ollama:m", {"id": "m:latest"}, 1948),
    ],
)
async def test_the_context_is_what_the_server_states_less_the_reply(server, spec, entry, room):
    server.models, server.loaded = [entry, "another"], [{"name": "m:latest", "context_length": 2048}]
    async with choose_llm(spec.format(url=server.url), max_tokens=100) as llm:
        assert llm.context_tokens is None
        await llm.prepare([])
        assert llm.context_tokens == room


@pytest.mark.parametrize(
    ("chain", "room"),
    [(["groq:big", "groq:small"], 3900), (["groq:big", "paced"], 8000), (["openai", "paced"], None)],
)
async def test_a_chain_has_the_least_room_of_its_llms(server, chain, room):
    server.models = [{"id": "big", "context_window": 100_000}, {"id": "small", "context_window": 4000}]
    async with llm_for(load_settings(llm=chain, max_tokens=100)) as llm:
        await llm.prepare([])
        assert llm.context_tokens == room


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_reasoning_is_a_wait_of_its_own_and_no_time_out(server, field):
    server.replies = [[*[delta(**{field: "Hm. "}), 0.05] * 16, *words("Yes."), *ending()]]
    async with agent_on("groq", timeout_s=0.6) as agent:
        turn = await agent.reply("Hi")
    assert (turn.reply, turn.error) == ("Yes.", None)
    assert turn.waits["reasoning"] > max(600, turn.waits["llm_first_token"])


@pytest.mark.parametrize("place", [lambda usage: {"usage": usage}, lambda usage: {"x_groq": {"usage": usage}}])
async def test_usage_is_counted_once_and_the_reply_does_not_wait_for_it(server, place, monkeypatch):
    monkeypatch.setattr(remote, "TAIL_S", 60)
    late, marks = threading.Event(), Marks(anyio.current_time)
    so_far, final = (place({"prompt_tokens": 30, "completion_tokens": count}) for count in (1, 2))
    server.replies = [[delta(content="Yes.") | so_far, delta("stop"), late, final, DONE]]
    async with choose_llm("openai") as llm:
        with marks.current():
            assert await answer(llm) == "Yes."
        late.set()
        await until(lambda: marks.usage)
    assert marks.usage == {"input_tokens": 30, "output_tokens": 2}


async def test_a_server_that_closes_each_connection_makes_no_turn_cold(server):
    server.keep_alive = False
    async with agent_on(server.url) as agent:
        turns = [await agent.reply("Hi") for _ in range(3)]
    assert [(turn.cold, turn.error, "network" in turn.waits) for turn in turns] == [(False, None, True)] * 3
