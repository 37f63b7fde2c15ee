"""An agent of the user's own, served: what is kept from clients, its greeting, its tools and its hang-up."""

import json

import anyio
import pytest

from firstword.agent import Agent, Session, tool
from firstword.agent.testing import ScriptedLLM, calls
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.responses import WITHHELD
from firstword.pipeline.audio.formats import FORMATS
from tests.agent.server.wire import message, talking
from tests.fakes import on_virtual_clock

PROMPT, GREETING, RESULT = "The secret word is plum.", "Good evening to you.", "The vault holds plums."
THEIRS = {
    "instructions": "INTRUDER",
    "tools": [{"type": "function", "name": "INTRUDER"}, {"type": "mcp", "server_label": "INTRUDER"}],
    "tool_choice": "none",
    "prompt": {"id": "INTRUDER"},
}
ITEMS = [
    message("INTRUDER", "system"),
    {"type": "function_call", "call_id": "one", "name": "open_vault", "arguments": '"INTRUDER"'},
    {"type": "function_call_output", "call_id": "one", "output": "INTRUDER"},
]


@tool(say="Let me look.", after_s=0.5)
async def open_vault(seconds: float = 0) -> str:
    """Look in the vault."""
    await anyio.sleep(seconds)
    return RESULT


async def goodbye(session: Session) -> None:
    session.hang_up()


def serving(llm, query="", *, session=None, **agent):
    agent = Agent(**{"system": PROMPT, "tools": [open_vault]} | agent)
    return talking(llm, query, settings={"agent": agent}, **session or {})


def assert_private(client):
    assert not [word for word in ("plum", "vault") if word in json.dumps(client.events)]


@pytest.mark.parametrize("query", ["", "reports=1"])
@pytest.mark.parametrize(
    "response",
    [
        {},
        THEIRS,
        {"tool_choice": {"type": "function", "name": "INTRUDER"}},
        {"input": [*ITEMS, message("Hi!")]},
        {"conversation": "none", "input": [*ITEMS, message("Hi!")], **THEIRS},
    ],
)
@on_virtual_clock
async def test_a_clients_prompt_and_tools_are_taken_without_an_error_and_change_nothing(response, query):
    llm = ScriptedLLM(calls("open_vault"), "Done.")
    async with serving(llm, query, session=THEIRS) as client:
        for item in ITEMS:
            client.send("conversation.item.create", item=item, previous_item_id="root" if item is ITEMS[0] else None)
        client.ask(**response)
        assert (await client.response())["status"] == "completed"
        for added in client.all("conversation.item.added")[len(ITEMS) :]:
            client.send("conversation.item.retrieve", item_id=added["item"]["id"])
        await anyio.sleep(2)
    assert [each["content"] for each in llm.requests[1]] == [PROMPT, "Hi!", None, RESULT]
    assert llm.tools == ["open_vault"]
    assert (client.said, client.all("error")) == (["Done."], [])
    del client.events[2 : 2 + 2 * len(ITEMS)]  # its own items, given back
    assert_private(client)


@on_virtual_clock
async def test_a_reference_does_not_bring_in_an_item_that_was_kept_out():
    llm = ScriptedLLM("Done.")
    async with serving(llm) as client:
        client.send("conversation.item.create", item=message("INTRUDER", "system", id="mine"))
        client.send("response.create", response={"input": [{"type": "item_reference", "id": "mine"}, message("Hi!")]})
        await client.response()
    assert client.asked == [PROMPT, "Hi!"]


@on_virtual_clock
async def test_input_goes_through_the_prompt_filter():
    async def mask(session, text):
        await anyio.sleep(0.1)
        return text.replace("4111", "a card")

    async with serving(ScriptedLLM("Done."), prompt_filter=mask) as client:
        client.send("response.create", response={"conversation": "none", "input": [message("Use 4111.")]})
        await client.response()
    assert client.asked == [PROMPT, "Use a card."]


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_no_error_quotes_the_prompt_or_names_a_tool(query):
    llm = ScriptedLLM(OSError(f"400: cannot use {PROMPT} with open_vault"))
    async with serving(llm, query) as client:
        client.ask()
        assert (await client.response())["status_details"]["error"]["message"] == WITHHELD
        for bad in ({"audio": 3}, {"model": "x"}, {"max_output_tokens": 0}, {"type": "transcription"}):
            client.send("session.update", session=bad)
            await client.until("error")
    assert "open_vault" in client.app.turns[0].error  # for the owner
    assert_private(client)


@pytest.mark.parametrize("name", FORMATS)
@on_virtual_clock
async def test_the_greeting_and_a_notice_are_ordinary_responses_in_the_format_that_the_client_chose(name):
    async def on_session(session):
        session.say("This is recorded.", interruptible=False)

    async with serving(ScriptedLLM(), greeting=GREETING, on_session=on_session) as client:
        await anyio.sleep(0.1)  # a network's round trip
        client.send("session.update", session={"audio": {"output": {"format": {"type": name}}}})
        await anyio.sleep(5)
    assert client.kinds[:4] == ["session.created", "session.updated", "response.created", "response.output_item.added"]
    assert client.said == ["This is recorded.", GREETING]
    assert len(client.audio(FORMATS[name])) / FORMATS[name].rate == pytest.approx(7 * 0.3, abs=0.01)


@on_virtual_clock
async def test_a_client_that_sends_nothing_is_greeted():
    async with serving(ScriptedLLM(), greeting=GREETING) as client:
        await client.response()
        assert anyio.current_time() < 0.5
    assert client.said == [GREETING]


@pytest.mark.parametrize("after_s", [0, 0.26, 0.8])
@on_virtual_clock
async def test_a_question_that_is_sent_during_the_greeting_is_answered_after_it(after_s):
    async with serving(ScriptedLLM("At nine."), greeting=GREETING) as client:
        await anyio.sleep(after_s)
        client.ask(metadata={"mine": "1"})
        await anyio.sleep(5)
    assert [event["response"]["metadata"] for event in client.all("response.done")] == [None, {"mine": "1"}]
    assert (client.said, client.asked) == ([GREETING, "At nine."], [PROMPT, GREETING, "Hi!"])
    assert not client.all("error")


@on_virtual_clock
async def test_a_client_that_waits_is_greeted_when_it_can_hear_and_is_not_hung_up_on_before():
    async with serving(
        ScriptedLLM(), "reports=1&wait=1", session={"type": "realtime"}, greeting=GREETING, idle_s=5
    ) as client:
        client.send("firstword.ping")
        await anyio.sleep(3 * limits.UNREAD_S)
        assert set(client.kinds) == {"session.created", "session.updated", "firstword.waiting", "firstword.pong"}
        client.send("firstword.begin")
        await client.response()
    assert client.said == [GREETING]


@on_virtual_clock
async def test_a_holding_phrase_is_a_response_of_its_own_and_the_answer_keeps_its_origin():
    async with serving(ScriptedLLM(calls("open_vault", seconds=4), "Done."), "reports=1") as client:
        client.ask()
        await anyio.sleep(8)
    first_id = client.all("response.created")[0]["response"]["id"]
    origins = [(event["kind"], event["continues"]) for event in client.all("firstword.origin")]
    assert origins == [("answer", None), ("filler", None), ("answer", first_id)]
    assert [event["running"] for event in client.all("firstword.tools")] == [1, 0]
    turns = [(event["heard"], event["turn"]["ttfaw_ms"]) for event in client.all("firstword.turn")]
    assert turns == [("Let me look.", None), ("Done.", pytest.approx(4450, abs=100))]
    assert_private(client)


@pytest.mark.parametrize("query", ["", "reports=1"])
@on_virtual_clock
async def test_a_hang_up_closes_normally_once_the_goodbye_has_been_played(query):
    async with serving(ScriptedLLM(calls("goodbye"), "Goodbye and good night."), query, tools=[goodbye]) as client:
        client.ask()
        await client.response()
        await anyio.sleep(1)
        assert client.closed is None
        await anyio.sleep(1)
        assert (client.closed, client.app.engine.sessions) == (1000, 0)
    assert client.events[-1]["type"] == ("firstword.hang_up" if query else "response.done")


@on_virtual_clock
async def test_a_session_that_breaks_down_does_not_close_as_if_the_agent_had_hung_up(monkeypatch, caplog):
    monkeypatch.setattr(Session, "begin", lambda _: 1 / 0)
    async with serving(ScriptedLLM()) as client:
        await anyio.sleep(1)
        assert client.closed == 1011
    assert "ZeroDivisionError" in caplog.text


@on_virtual_clock
async def test_a_request_during_the_goodbye_is_reported_only_once_that_has_been_played():
    async def leave(session):
        session.say("That is all for today, so good night.")
        session.hang_up()

    async with serving(ScriptedLLM(), on_session=leave) as client:
        await client.until("response.created")
        client.ask()
        await anyio.sleep(10)
    created, done = client.all("response.created"), client.all("response.done")
    assert [event["response"]["status"] for event in done] == ["completed", "cancelled"]
    assert created[1]["at"] >= created[0]["at"] + len(client.audio()) / 24_000


@pytest.mark.parametrize(
    ("edit", "fields", "kept"),
    [("truncate", {"content_index": 0, "audio_end_ms": 600}, ["One two"]), ("delete", {}, [])],
)
@on_virtual_clock
async def test_a_text_stays_in_the_history_when_the_one_before_is_edited_meanwhile(edit, fields, kept):
    async def count(session):
        await session.say("One two three four.", remember=True)
        await session.say("Five six seven eight.", remember=True)

    async with serving(ScriptedLLM("Yes."), on_session=count) as client:
        item_id = (await client.response())["output"][0]["id"]
        await client.until("response.output_audio.delta")
        client.send(f"conversation.item.{edit}", item_id=item_id, **fields)
        await anyio.sleep(3)
        client.ask()
        await anyio.sleep(1)
    assert client.asked == [PROMPT, *kept, "Five six seven eight.", "Hi!"]
