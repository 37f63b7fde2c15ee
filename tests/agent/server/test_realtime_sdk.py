"""OpenAI's own SDK against a real socket, with only its base URL changed. The voice, Silero and Whisper are real."""

import base64
import json

import anyio
import numpy as np
import pytest
import soxr
from openai import OpenAI

from firstword.agent.settings import load_settings
from firstword.pipeline.contracts import ToolCall
from tests.agent.server import shop
from tests.agent.server.running import running
from tests.agent.server.wire import EVENTS, LONG_REPLY, PCM, message, transcribe
from tests.fakes import ToneVoice
from tests.speaking import RATE, silence, spoken

requests = []


async def llm(messages, tools=()):
    requests.append(messages)
    last = messages[-1]
    if last["role"] == "tool":
        yield f"It is {last['content']}."
    elif tools:
        yield ToolCall("call_1", tools[0]["function"]["name"], '{"city": "Oslo"}')
    elif "story" in last["content"]:
        yield LONG_REPLY[:66]
        await anyio.sleep_forever()
    else:
        yield "It costs "
        yield "$3."


@pytest.fixture(scope="module")
def url():
    with running(load_settings(max_sessions=4, timeout_s=120), llm=llm) as url:
        yield url


@pytest.fixture
def connection(url):
    with OpenAI(base_url=f"{url}/v1", api_key="any") as client, client.realtime.connect(model="gpt-realtime") as opened:
        yield opened


def until(connection, kind):
    """The SDK builds its types without checking them, so that is done here."""
    events = []
    while not events or events[-1].type != kind:
        events.append(EVENTS.validate_json(connection.recv_bytes()))
        assert events[-1].type != "error", events[-1]
    return events


def joined(events, kind):
    return [event.delta for event in events if event.type == kind]


def say(connection, text):
    samples = soxr.resample(np.concatenate([silence(0.3), spoken(text), silence(1.6)]), RATE, PCM.rate)
    for start in range(0, len(samples), 2400):
        connection.input_audio_buffer.append(audio=base64.b64encode(PCM.encode(samples[start : start + 2400])).decode())


def test_a_text_turn(connection):
    connection.session.update(session={"type": "realtime", "audio": {"output": {"voice": "marin"}}})
    connection.conversation.item.create(item=message("How much is it?"))
    connection.response.create()
    events = until(connection, "response.done")
    assert "".join(joined(events, "response.output_audio_transcript.delta")) == "It costs $3."
    audio = PCM.decode(b"".join(map(base64.b64decode, joined(events, "response.output_audio.delta"))))
    assert 0.8 < len(audio) / PCM.rate < 3
    assert np.abs(audio).max() > 0.1


def test_an_audio_turn_that_interrupts_a_reply(connection):
    connection.conversation.item.create(item=message("Tell me a story."))
    connection.response.create()
    item_id = until(connection, "response.output_audio.delta")[-1].item_id
    say(connection, "What is the weather like today?")
    events = until(connection, "response.done")
    assert "input_audio_buffer.speech_started" in [event.type for event in events]
    assert events[-1].response.status_details.reason == "turn_detected"
    connection.conversation.item.truncate(item_id=item_id, content_index=0, audio_end_ms=0)
    assert until(connection, "response.done")[-1].response.status == "completed"
    assert "weather like today" in requests[-1][-1]["content"]


def test_a_tool_call(connection):
    connection.session.update(session={"type": "realtime", "tools": [{"type": "function", "name": "weather"}]})
    connection.conversation.item.create(item=message("Is it warm?"))
    connection.response.create()
    [call] = until(connection, "response.done")[-1].response.output
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
    connection.conversation.item.create(item={"type": "function_call_output", "call_id": call.call_id, "output": "wet"})
    connection.response.create()
    assert until(connection, "response.done")[-1].response.output[0].content[0].transcript == "It is wet."


def test_a_served_agent_greets_and_uses_its_own_tool():
    with running(agent=shop.agent, voice=ToneVoice(), transcriber=transcribe) as url:
        with OpenAI(base_url=f"{url}/v1", api_key="any") as client, client.realtime.connect(model="gpt-realtime") as it:
            it.session.update(session={"type": "realtime", "instructions": "Rhyme.", "tools": [{"name": "weather"}]})
            it.conversation.item.create(item=message("When do you open?"))
            it.response.create()
            said = [until(it, "response.done")[-1].response.output[0].content[0].transcript for _ in range(2)]
        assert said == [shop.GREETING, shop.ANSWER]
