"""What each service is sent, and on which connection."""

import threading

import anyio
import pytest

from firstword.agent.llm import choose_llm, remote
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import http
from firstword.pipeline.trace.marks import Marks
from tests.agent.llm.helpers import SYSTEM, answer, interrupt, until, user
from tests.llm_server import HANG_UP, Refusal, dead_url, words

pytestmark = pytest.mark.anyio

WATCH_S = 0.005
USAGE = {"stream_options": {"include_usage": True}}


@pytest.fixture(autouse=True)
def quick_watch(monkeypatch):
    monkeypatch.setattr(http, "WATCH_S", WATCH_S)
    monkeypatch.setattr(remote, "TAIL_IN_REPLY_S", 2)  # these tests count connections, even on a busy machine


async def stages_of_a_turn(llm):
    marks = Marks(anyio.current_time)
    with marks.current():
        assert await answer(llm) == "Hello there."
    return [span.name for span in marks.spans]


@pytest.mark.parametrize(
    ("spec", "path", "key", "fields"),
    [
        (
            "openai:a",
            "/v1",
            "openai-key",
            {"model": "a", "max_completion_tokens": 50, "reasoning_effort": "none", **USAGE},
        ),
        ("groq:b/c", "/openai/v1", "groq-key", {"model": "b/c", "max_completion_tokens": 50}),
        ("ollama:d:1b", "/v1", "none", {"model": "d:1b", "max_tokens": 50, "reasoning_effort": "none", **USAGE}),
        ("{url}/", "/v1", "none", {"model": "default", "max_tokens": 50, **USAGE}),
    ],
)
async def test_each_service_gets_its_own_key_and_dialect(server, spec, path, key, fields):
    messages = [SYSTEM, user("Zoë \udc80")]
    async with choose_llm(spec.format(url=server.url), max_tokens=50, temperature=0) as llm:
        assert await answer(llm, *messages) == "Hello there."
    [chat] = server.chats
    assert chat.path == f"{path}/chat/completions"
    assert chat.headers["authorization"] == f"Bearer {key}"
    assert chat.headers["content-type"] == "application/json"
    assert chat.body == {"messages": messages, "stream": True, "temperature": 0, **fields}


async def test_nothing_meant_for_openai_reaches_another_host(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nauthorization: private")
    monkeypatch.setenv("FIRSTWORD_LLM_API_KEY", "own-key")
    async with choose_llm(server.url) as llm:
        await answer(llm)
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer own-key"}
    assert "private" not in repr(server.requests)


async def test_a_pasted_endpoint_keeps_its_query_and_a_local_one_skips_the_proxy(server, monkeypatch):
    monkeypatch.setenv("http_proxy", dead_url().removesuffix("/v1"))
    async with choose_llm(f"{server.url}/chat/completions?api-version=1") as llm:
        await answer(llm)
    assert server.chats[0].path == "/v1/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("models", "given", "sent"),
    [
        (["a", "b"], None, "a"),
        (["a", "b"], "b", "b"),
        ([], None, "default"),
        *((Refusal(status, "No"), None, "default") for status in (404, 501, 503)),
    ],
)
async def test_a_base_url_needs_no_model(server, models, given, sent):
    server.models = models
    async with choose_llm(server.url, model=given) as llm:
        await answer(llm)
        await answer(llm)
    assert [chat.body["model"] for chat in server.chats] == [sent, sent]
    assert len(server.requests) == (2 if given else 3)


async def test_a_server_that_was_still_loading_is_asked_for_its_models_again(server):
    server.models = Refusal(503, "Loading")
    async with choose_llm(server.url) as llm:
        await llm.prepare([])
        server.models = ["a"]
        await answer(llm)
    assert server.chats[0].body["model"] == "a"


async def test_the_other_token_limit_is_learnt_from_one_refusal(server):
    server.replies.insert(0, Refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."))
    async with choose_llm(server.url, max_tokens=9) as llm:
        await answer(llm)
        await answer(llm)
    assert [chat.body.get("max_completion_tokens") for chat in server.chats] == [None, 9, 9]


async def test_ollama_loads_its_model_ahead_and_names_the_pull(server):
    server.replies = [Refusal(400, "invalid think value"), Refusal(404, "model not found")]
    async with choose_llm("ollama:old", model="tiny") as llm:
        await llm.prepare([SYSTEM])
        assert (server.requests[1].path, server.requests[1].body["model"]) == ("/api/generate", "tiny")
        with pytest.raises(FirstwordError, match="ollama pull tiny"):
            await answer(llm)
    assert "reasoning_effort" not in server.chats[-1].body


@pytest.mark.parametrize("models", [[], Refusal(403, "This key may only chat")])
async def test_all_turns_use_the_connection_that_warming_opened(server, models):
    server.models = models
    async with choose_llm("openai") as llm:
        for _ in range(3):
            await llm.prepare([SYSTEM])
            assert await stages_of_a_turn(llm) == []
    assert [request.method for request in server.requests] == ["GET", "POST", "POST", "POST"]
    assert server.connections == 1


async def test_without_warming_the_turn_connects_and_says_so(server):
    async with choose_llm("openai") as llm:
        assert await stages_of_a_turn(llm) == ["connect"]
        server.drop_connections()
        await anyio.sleep(WATCH_S * 10)
        assert server.connections == 1
        assert await stages_of_a_turn(llm) == ["network"]


async def test_a_new_connection_is_ready_after_an_interruption(server):
    server.replies.insert(0, [*words("Once upon"), threading.Event()])
    async with choose_llm("openai") as llm:
        await llm.prepare([SYSTEM])
        await interrupt(llm)
        await llm.prepare([SYSTEM])
        assert server.connections == 2
        assert await stages_of_a_turn(llm) == []
    assert server.connections == 2


async def test_a_connection_dropped_while_idle_is_replaced_before_the_turn(server):
    async with choose_llm("openai") as llm:
        await llm.prepare([SYSTEM])
        for count in (2, 3):
            server.drop_connections()
            await until(lambda count=count: len(server.requests) == count and not llm._client.is_busy)
        assert await stages_of_a_turn(llm) == []
    assert server.connections == 3


async def test_a_connection_dropped_as_the_request_leaves_is_retried_once(server):
    server.replies = [HANG_UP, "Hello there.", HANG_UP]
    async with choose_llm("openai") as llm:
        await llm.prepare([SYSTEM])
        assert await stages_of_a_turn(llm) == ["network"]
        with pytest.raises(FirstwordError, match="dropped the connection"):
            await answer(llm)
    assert len(server.chats) == 4


async def test_a_silent_connection_is_refreshed_until_the_user_has_long_gone(server, monkeypatch):
    monkeypatch.setattr(http, "REFRESH_S", 0)
    async with choose_llm("openai") as llm:
        await llm.prepare([SYSTEM])
        await until(lambda: len(server.requests) >= 3)
        assert server.connections == 1
        monkeypatch.setattr(remote, "STAY_WARM_S", 0)
        await llm.prepare([SYSTEM])
        await until(lambda: not llm._client.is_busy)
        await anyio.sleep(WATCH_S * 10)  # for a request that was already on its way
        sent = len(server.requests)
        await anyio.sleep(WATCH_S * 10)
        assert len(server.requests) == sent
    assert not server.chats


async def test_a_server_that_keeps_no_connection_is_not_pestered(server):
    server.keep_alive = False
    async with choose_llm("openai") as llm:
        await llm.prepare([SYSTEM])
        await anyio.sleep(WATCH_S * 10)
        assert await stages_of_a_turn(llm) == ["network"]
    assert len(server.requests) == 2


async def test_the_callers_exception_leaves_the_backend_unwrapped(server):
    with pytest.raises(KeyError):
        async with choose_llm("openai"):
            raise KeyError
