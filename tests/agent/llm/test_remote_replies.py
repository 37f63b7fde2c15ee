"""What comes of each kind of stream and refusal, over real sockets."""

import json
import threading

import pytest

from firstword.agent.llm import choose_llm
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.streams import BUSY
from tests.agent.llm.helpers import answer, items, user
from tests.llm_server import DONE, HANG_UP, LLMServer, Refusal, dead_url, delta, ending, words

pytestmark = pytest.mark.anyio


async def reply_to(script):
    with LLMServer(script) as server:
        async with choose_llm(server.url, model="m") as llm:
            return [item for item in await items(llm) if item is not BUSY]


def call(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


async def test_chunks_without_text_are_skipped():
    script = [
        {"choices": [], "prompt_filter_results": []},
        {"choices": None},
        delta(role="assistant", content=None),
        b": ping\n\n",
        delta(content="Hello"),
        {"choices": [{"index": 0, "content_filter_results": {}}]},
        {"choices": [{"index": 0, "delta": None}]},
        delta(content=""),
        delta("stop", content=" there."),
        {"choices": [{"index": 0, "finish_reason": None}]},
        {"choices": [], "usage": {"total_tokens": 9}, "x_groq": {"usage": {}}},
        DONE,
    ]
    assert await reply_to(script) == ["Hello", " there."]


async def test_reasoning_is_not_text():
    parts = [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Yes."}]
    script = [delta(reasoning="Hmm."), delta(reasoning_content="Hmm.", content=None), delta(content=parts), *ending()]
    assert await reply_to(script) == ["Yes."]


async def test_a_stream_may_be_cut_anywhere_and_end_its_lines_in_any_way():
    text = "Zoë\u2028说"
    data = f"\ufeffdata:{json.dumps(delta(content=text), ensure_ascii=False)}\r\n\r\ndata: {json.dumps(delta('stop'))}"
    assert await reply_to([bytes([byte]) for byte in data.encode()]) == [text]


async def test_text_is_yielded_while_the_server_is_still_writing():
    go_on = threading.Event()
    with LLMServer([*words("One"), go_on, *words(" two"), *ending()]) as server:
        async with choose_llm(server.url) as llm:
            stream = llm([user("Hi")])
            assert await anext(stream) == "One"
            go_on.set()
            assert [text async for text in stream] == [" two"]


async def test_a_finished_reply_ends_though_the_server_holds_the_response_open():
    assert await reply_to([*words("Done."), *ending(), threading.Event()]) == ["Done."]


async def test_an_empty_reply_is_no_error():
    assert await reply_to(ending()) == []


@pytest.mark.parametrize(
    "fragments",
    [
        [
            call("a", "", index=0, id="1"),
            call("b", "{", index=1, id="2"),
            call(None, '{"x":1}', index=0),
            call(None, "}", index=1),
        ],
        [call("a", '{"x"', index=1, id="1"), call(None, ":1}", index=1), call("b", None, index=2, id="2")],
        [call("a", '{"x"', id="1"), call(None, ":1}"), call("b", "{}", id="2")],
        [call("a", {"x": 1}, index=0, id="1"), call("b", "{}", index=0, id="2"), call(index=5)],
        [call("a", '{"x"', index=0, id="1"), call("a", ":1}", index=0, id="1"), call("b", "{}", index=1, id="2")],
        [call("a", "", index=0, id="1"), call(None, '{"x":1}', index=0, id="9"), call("b", "", index=1, id="2")],
        [call("a", "{}", index=0, id="1"), call(None, '{"x":1}', index=0), call("b", "null", index=1, id="2")],
        [call("a", '{"x":1}', index=0, id="1"), call(None, "{}", index=0), call("b", " ", index=1, id="2")],
    ],
    ids=[
        *("interleaved", "from index 1", "no index", "whole, all at index 0", "id and name repeated"),
        *("a new id for each", "empty arguments first", "empty arguments last"),
    ],
)
async def test_tool_call_fragments_are_assembled(fragments):
    text, *calls = await reply_to([*words("Wait."), *fragments, *ending("tool_calls")])
    assert text == "Wait."
    assert [(c.id, c.name, json.loads(c.arguments)) for c in calls] == [("1", "a", {"x": 1}), ("2", "b", {})]


async def test_an_empty_object_inside_the_arguments_is_kept():
    fragments = [call("a", '{"x":', id="1"), call(None, "{}"), call(None, "}")]
    assert await reply_to([*fragments, *ending("tool_calls")]) == [ToolCall("1", "a", '{"x":{}}')]


@pytest.mark.parametrize("fields", [({}, {}), ({"index": 0, "id": "same"}, {"index": 1, "id": "same"})])
async def test_tool_calls_without_ids_of_their_own_get_distinct_ones(fields):
    fragments = [call("a", '{"x":1}', **fields[0]), call("a", '{"x":', **fields[1]), call(None, "2}")]
    first, second = await reply_to([*fragments, *ending("tool_calls")])
    assert (first, second) == (ToolCall(first.id, "a", '{"x":1}'), ToolCall(second.id, "a", '{"x":2}'))
    assert first.id and second.id and first.id != second.id


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ([], "broke off"),
        ([DONE], "broke off"),
        ([HANG_UP], "broke off"),
        ([call("a", '{"x"', index=0)], "broke off"),
        ([{"error": {"message": "out of\nmemory"}}], "out of memory"),
        ([{**delta("stop"), "x_groq": {"error": "over_capacity"}}, DONE], "over_capacity"),
        ([b'error: {"code":400,"message":"context is full"}\n\n', DONE], "context is full"),
        ([b"data: {oops\n\n"], "not a chat completion"),
        (ending("content_filter"), "content_filter"),
        (ending("abort"), "abort"),
        (ending("function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        ([{"object": "error", "message": "engine died"}, DONE], "engine died"),
        ([b'event: error\ndata: {"message": "engine died"}\n\n'], "engine died"),
        ([{"choices": [{"finish_reason": "error", "error": {"message": "engine died"}}]}], "engine died"),
    ],
)
async def test_a_broken_stream_is_reported_and_the_next_turn_works(fault, message):
    with LLMServer([*words("So far"), *fault], "Fine.") as server:
        async with choose_llm(server.url) as llm:
            received = []
            with pytest.raises(FirstwordError, match=message):
                async for item in llm([user("Hi")]):
                    received.append(item)
            assert received == ["So", " far"]
            assert await answer(llm) == "Fine."
    assert len(server.chats) == 2


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (Refusal(404, "The model `m` does not exist"), "`m` does not exist.*check the model's name"),
        (Refusal(429, "Slow down"), "429.*Slow down.*rate limit"),
        (Refusal(503, "Loading\nmodel " + "x" * 5000), r"^.{,60} 503 \(Loading model .{,200}; try again"),
        (Refusal(400, "Too long"), "400.*Too long"),
        (Refusal(401, "No"), "needs a key; set FIRSTWORD_LLM_API_KEY"),
        (HANG_UP, "dropped the connection"),
        ([b"<html>A web page</html>"], "did not answer with a stream"),
        ([b'{\n  "error": "Unexpected endpoint"\n}'], "Unexpected endpoint"),
        (ending("tool_calls"), "for a tool call, and sent none"),
        ([delta(reasoning="Hmm"), *ending("length")], "used up max_tokens"),
    ],
)
async def test_a_refusal_gives_its_cause_and_fix(script, message):
    with LLMServer(script) as server:
        async with choose_llm(server.url, model="m") as llm:
            with pytest.raises(FirstwordError, match=message):
                await answer(llm)
    assert len(server.chats) == (2 if getattr(script, "status", 0) in (429, 503) else 1)


async def test_a_dead_server_fails_the_turn_and_the_check_but_not_the_warming():
    url = dead_url()
    async with choose_llm(url.replace("//", "//me:secret@") + "?key=secret") as llm:
        await llm.prepare([])
        for attempt in (answer(llm), llm.check()):
            with pytest.raises(FirstwordError, match=f"at {url} does not answer.*server is running") as caught:
                await attempt
            assert "secret" not in str(caught.value)


async def test_no_error_holds_the_key(monkeypatch):
    with LLMServer(Refusal(400, "Bad header: Bearer sk-right"), key="sk-right") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        for key, message in [("sk-wrong", "refused the key; set OPENAI_API_KEY"), ("sk-right", "Bad header")]:
            monkeypatch.setenv("OPENAI_API_KEY", key)
            async with choose_llm("openai") as llm:
                with pytest.raises(FirstwordError, match=message) as caught:
                    await answer(llm)
            assert "sk-" not in str(caught.value)


async def test_tools_are_declared_and_the_text_before_a_call_ends_as_soon_as_it_begins():
    tools, rest = [{"type": "function", "function": {"name": "look"}}], threading.Event()
    script = [*words("Let me see"), call("look", "", id="a"), rest, call(None, "{}"), *ending("tool_calls")]
    with LLMServer(script) as server:
        async with choose_llm(server.url, model="m") as llm:
            stream, text = llm([{"role": "user", "content": "Hi"}], tools=tools), ""
            while not text.endswith("\n"):
                text += await anext(stream)
            rest.set()
            assert [item async for item in stream if item] == [ToolCall("a", "look", "{}")]
    assert server.requests[-1].body["tools"] == tools
