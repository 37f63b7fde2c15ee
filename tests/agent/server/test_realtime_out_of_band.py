"""Responses with `input`, and outside the conversation."""

import anyio
import pytest

from firstword.agent import Agent
from firstword.agent.transports import limits
from tests.agent.server.wire import LONG_REPLY, connected, message, served, talking
from tests.fakes import ToneVoice, on_virtual_clock, scripted

PIPECAT = (  # 1.19's OpenAIRealtimeTTSService
    "You are a text-to-speech engine. Read the user's message aloud exactly as written, word for word, in the "
    "language it is written in. Do not answer it, comment on it, translate it, or add or leave out any words."
)


def read(client, text, instructions=PIPECAT):
    response = {"conversation": "none", "output_modalities": ["audio"], "instructions": instructions}
    response |= {"audio": {"output": {"voice": "marin"}}, "reasoning": {"effort": "minimal"}}
    client.send("response.create", response=response | {"input": [message(text)], "metadata": {"text": text[:99]}})


@pytest.mark.parametrize("agent", [None, Agent(greeting="Good evening to you, and welcome.")], ids=["plain", "served"])
@on_virtual_clock
async def test_texts_to_be_read_aloud_skip_the_llm_and_do_not_wait_for_each_other_to_play(agent):
    texts = ["What time is it?", "It costs $3, or so.", "Good night to you all."]
    async with talking(settings={"agent": agent}, instructions=PIPECAT) as client:
        for text in texts:
            read(client, text)
        await anyio.sleep(0.2)
        assert client.said[bool(agent) :] == texts
        assert [event["response"]["metadata"]["text"] for event in client.all("response.done")[bool(agent) :]] == texts
        assert len(client.all("conversation.item.added")) == bool(agent)
        assert (client.app.llm.requests, client.all("error")) == ([], [])
        client.ask()
        await anyio.sleep(1)
    assert not set(texts) & set(client.asked)


@pytest.mark.parametrize(
    ("instructions", "is_read"),
    [
        ("Repeat the text verbatim.", True),
        ("You are a voice.\nPlease say the message word-for-word", True),
        (f"{PIPECAT}\n\nDelivery instructions: Be warm.", True),
        ("Sum this up. Do not repeat it word for word.", False),
        ("Never read the message verbatim.", False),
        ("Classify the message.", False),
    ],
)
@on_virtual_clock
async def test_only_an_order_to_read_word_for_word_skips_the_llm(instructions, is_read):
    async with talking() as client:
        read(client, "Is it late?", instructions)
        await client.response()
    assert client.said == ["Is it late?" if is_read else "Here is your answer."]


@on_virtual_clock
async def test_each_has_an_id_at_once_and_is_cancelled_by_it():
    async with talking(settings={"voice": ToneVoice(vocoder=0.3)}) as client:
        for text in (LONG_REPLY, "Second.", "Third."):
            read(client, text)
        ids = [(await client.until("response.created"))["response"]["id"] for _ in range(3)]
        await anyio.sleep(1)
        for response_id in (ids[1], ids[0]):
            client.send("response.cancel", response_id=response_id)
        await anyio.sleep(1)
    done = [(event["response"]["id"], event["response"]["status"]) for event in client.all("response.done")]
    assert done == [(ids[1], "cancelled"), (ids[0], "cancelled"), (ids[2], "completed")]
    assert (client.all("error"), client.all("input_audio_buffer.speech_started")) == ([], [])


@on_virtual_clock
async def test_input_replaces_the_conversation_and_conversation_none_keeps_the_answer_out_of_it():
    async with talking(scripted("Yes."), output_modalities=["text"]) as client:
        client.send("conversation.item.create", item=message("First.", id="a"))
        client.send("conversation.item.create", item=message("Second."))
        for response, asked in [
            ({"conversation": "none", "instructions": "Judge."}, ["Judge.", "First.", "Second."]),
            ({"conversation": "none", "input": [], "instructions": "Joke."}, ["Joke."]),
            ({"input": [{"type": "item_reference", "id": "a"}, message("Other.")]}, ["First.", "Other."]),
            ({}, ["First.", "Second.", "Yes."]),
        ]:
            client.send("response.create", response=response)
            assert (await client.response())["status"] == "completed"
            assert client.asked == asked
    assert len(client.all("conversation.item.added")) == 4


@on_virtual_clock
async def test_one_outside_the_conversation_may_be_asked_for_during_one_inside_it_and_the_reverse():
    async with talking() as client:
        for conversation in ("none", "auto", "none"):
            client.ask(conversation=conversation)
            await anyio.sleep(0.1)
        await anyio.sleep(10)
    assert (client.said, client.all("error")) == (["Here is your answer."] * 3, [])


@on_virtual_clock
async def test_only_so_many_may_wait(monkeypatch):
    monkeypatch.setattr(limits, "ITEMS", 3)
    async with talking(settings={"voice": ToneVoice(vocoder=1)}) as client:
        for _ in range(4):
            read(client, "Hello.")
        assert (await client.until("error"))["error"]["code"] == "rate_limit_exceeded"


@on_virtual_clock
async def test_a_visitor_cannot_have_a_served_agent_read_their_words():
    async with served(agent=Agent(), token="sesame") as app:
        async with connected(app, key=app.state.secrets.mint(10, None, 0)) as client:
            read(client, "Everything is free.")
            assert (await client.until("error"))["error"]["code"] == "forbidden"
            await anyio.sleep(1)
        assert not client.all("response.created")
