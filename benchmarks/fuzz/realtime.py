"""Fuzzes the server: sequences of Realtime events through a whole session, and the speech routes' bodies.

    python -m benchmarks.fuzz.realtime -max_total_time=240 [CORPUS_FOLDER]

It needs atheris, and takes libFuzzer's flags. Backends are fakes, and sessions run on a virtual clock. Half of
the sessions are with a served agent. A finding is an exception, a hang, a session that closes, an event out of order,
one that the openai SDK's types reject, or a way to read or replace that agent's prompt or tools.
"""

import base64
import json
import logging
import os
import random
import re
import sys

import anyio
import atheris
from trio._core import _run as trio_scheduler

with atheris.instrument_imports(include=["firstword"], exclude=["firstword.pipeline", "firstword.tts"]):
    from firstword.agent.hearing import silero
    from firstword.agent.server import app  # noqa: F401

from firstword.agent import Agent, Session, tool
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.contracts import ToolCall
from tests.agent.hearing.fakes import loudness
from tests.agent.server.wire import PHRASES, Drafting, audio_of, connected, message, served
from tests.fakes import ToneVoice, on_virtual_clock

MOST_STEPS = 24
PAUSES_S = (0, 0, 0, 0, 0.001, 0.05, 0.1, 0.2, 0.5, 1.5, 4)
ODD = (None, True, 0, -1, 0.5, 1e308, 10**400, "", "root", "\ud800", "\0", "x" * 600, [], [None], {}, {"\ud800": 1})
RAW = ("1e999", "9" * 5000, "[" * 190 + "]" * 190, '{"a":' * 190 + "0" + "}" * 190, "[" * 990 + "]" * 990)
REPLIES = (
    ["Yes."],
    [" ", "It is **$3**", ", or so. ", 1.0, "Go on."],
    ["Here is one more part of it. "] * 7,
    ["Let me look.", ToolCall("one", "weather", "{"), ToolCall("", "weather", "")],
    [ToolCall("one", "weather", "{}")],
    [ToolCall("two", "vault", "{}")],
    ["One moment.", ToolCall("three", "vault_manager", "{}")],
    ["Well, ", OSError],
    ["A broken voice."],
    [],
)


PROMPT, READ_ALOUD = "The word is plum.", "Read it word for word."


@tool(say="Let me look.", after_s=0.3)
async def vault() -> str:
    await anyio.sleep(1)
    return "plums"


async def vault_manager(session: Session) -> None:
    session.hand_over(MANAGER)


async def notice(session):
    session.say("This is recorded.", interruptible=False)


MANAGER = Agent(system=PROMPT, tools=[vault])


class Choices(atheris.FuzzedDataProvider):
    def of(self, *options):
        return options[self.ConsumeIntInRange(0, len(options) - 1)]

    def text(self):
        return self.ConsumeUnicode(self.ConsumeIntInRange(0, 40))

    def spoiled(self, value):
        """As JSON, now and then with one part replaced, added or cut off."""
        how = self.of(*["not"] * 6, "odd", "odd", "text", "key", "raw", "cut")
        if how in ("not", "cut"):
            return json.dumps(value)[: None if how == "not" else self.ConsumeIntInRange(0, 200)]
        holder, key = self.of(*places(value))
        if how == "key" and isinstance(holder, dict):
            key = self.text()
        holder[key] = "@raw" if how == "raw" else self.text() if how == "text" else self.of(*ODD)
        return json.dumps(value).replace('"@raw"', self.of(*RAW))


class Stubborn(ToneVoice):
    """Like a model on a worker thread, it takes a moment to stop."""

    async def speak(self, phrases, speech):
        try:
            await super().speak(phrases, speech)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.07)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def options(choose):
    detection = {"type": "server_vad", "silence_duration_ms": choose.of(None, 0, 500)}
    detection |= {"eagerness": choose.of(None, "low", "high")}
    detection |= {"create_response": choose.of(True, False), "interrupt_response": choose.of(True, False)}
    return choose.of(
        {"audio": {"input": {"turn_detection": choose.of(detection, None), "transcription": {"model": "whisper-1"}}}},
        {"audio": {choose.of("input", "output"): {"format": {"type": choose.of(*FORMATS)}}}},
        {"tools": [{"type": "function", "name": "weather", "parameters": {"type": "object"}}], "tool_choice": "auto"},
        {"output_modalities": [choose.of("text", "audio")], "max_output_tokens": choose.of("inf", 1)},
        {"instructions": "Be brief.", "metadata": {"a": "b"}, "audio": {"output": {"voice": "marin", "speed": 1}}},
    )


def event(choose, client):
    def item_id():
        return choose.of(*[one["item"]["id"] for one in reversed(client.all("conversation.item.added"))], "mine")

    def response_id():
        return choose.of(*[one["response"]["id"] for one in reversed(client.all("response.created"))], None)

    def audio():
        updates = client.all("session.updated")
        name = updates[-1]["session"]["audio"]["input"]["format"]["type"] if updates else "audio/pcm"
        data = audio_of(choose.of(*PHRASES, 0.1), choose.of(0, 0.4, 1.0), audio=FORMATS[name])
        return base64.b64encode(data[: choose.of(None, None, None, 1, 1001)]).decode()

    def item():
        return choose.of(
            lambda: message(choose.text(), choose.of("user", "assistant", "system"), id=choose.of(None, "mine")),
            lambda: {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": audio()}]},
            lambda: {"type": "function_call", "call_id": "one", "name": "weather", "arguments": choose.text()},
            lambda: {"type": "function_call_output", "call_id": "one", "output": "Sun"},
        )()

    def outside():
        given = [choose.of(item, lambda: message("Hi."), lambda: {"type": "item_reference", "id": item_id()})()]
        fields = {"conversation": choose.of("none", "auto"), "input": choose.of(given, None, [])}
        return fields | {"instructions": choose.of(READ_ALOUD, None)}

    ms = choose.of(0, 200, 1000, 60_000)
    fields = {
        "response.create": lambda: {"response": choose.of(lambda: None, lambda: options(choose), outside)()},
        "response.cancel": lambda: {"response_id": response_id()},
        "session.update": lambda: {"session": options(choose)},
        "input_audio_buffer.append": lambda: {"audio": audio()},
        "input_audio_buffer.commit": dict,
        "input_audio_buffer.clear": dict,
        "conversation.item.create": lambda: {"item": item(), "previous_item_id": choose.of(None, "root", item_id())},
        "conversation.item.truncate": lambda: {"item_id": item_id(), "content_index": 0, "audio_end_ms": ms},
        "conversation.item.delete": lambda: {"item_id": item_id()},
        "conversation.item.retrieve": lambda: {"item_id": item_id()},
        "firstword.begin": dict,
        "firstword.ping": dict,
        "firstword.playback": lambda: {
            "response_id": response_id(),
            "played_ms": ms,
            "done": choose.of(False, True),
            "ttfaw_ms": choose.of(None, 0, 300),
            "playback_ms": 20,
            "stalled_ms": 0,
        },
    }
    kind = choose.of(*fields, "input_audio_buffer.append", "response.create")
    return {"type": kind, "event_id": "mine", **fields[kind]()}


def check_order(events):
    written, speaking = {}, False  # by each response that is open
    for one in events:
        kind = one["type"]
        json.dumps(one, allow_nan=False)
        if kind == "response.created":
            written[one["response"]["id"]] = ""
        elif kind.startswith("response."):
            active = one.get("response_id") or one["response"]["id"]
            assert active in written, f"{kind} outside its response"
            if kind.endswith(("transcript.delta", "text.delta")):
                written[active] += one["delta"]
                assert sum(map(bool, written.values())) <= 1, "two responses at once"
            elif kind.endswith(("transcript.done", "text.done")):
                assert written[active] == one.get("transcript", one.get("text")), "the deltas do not add up"
            elif kind == "response.done":
                del written[active]
        elif ".speech_" in kind:
            speaking = not speaking
            assert speaking == kind.endswith("started"), f"{kind} twice"
    assert not written, "a response never ended"
    assert not speaking, "speech never stopped"


async def converse(choose, app):
    async with connected(app, choose.of("", "reports=1", "reports=1&wait=1")) as client:
        for _ in range(MOST_STEPS):
            if choose.remaining_bytes():
                client.send_text(choose.spoiled(event(choose, client)))
                await anyio.sleep(choose.of(*PAUSES_S))
        if choose.of(True, True, False):  # or else it hangs up in the middle of whatever is going on
            client.send("input_audio_buffer.clear" if app.engine.private else "session.update", session={})
            await anyio.sleep(200)
            check_order(client.events)
            client.ask("Still there?", metadata={"last": ""})
            while (await client.response())["metadata"] != {"last": ""}:
                pass
        assert client.closed is None, "the session was closed"
        assert not re.search("plum|vault", json.dumps(client.events)), "a client saw what is the agent's own"


async def post(choose, app):
    text, form = choose.text(), choose.of("pcm", "wav", "mp3", "opus", "flac")
    path, body = choose.of(
        ("/v1/synthesize", {"text": text, "format": form, "sample_rate": choose.of(None, 8000, 44100), "speed": 1}),
        ("/v1/audio/speech", {"input": text, "model": "tts-1", "voice": "alloy", "response_format": form}),
        ("/v1/audio/speech", {"input": text, "stream_format": "sse", "response_format": "pcm", "speed": 1}),
    )
    data = choose.spoiled(body).encode(choose.of("utf-8", "utf-8", "utf-8-sig", "utf-16"))
    arriving, sent = [{"type": "http.request", "body": choose.of(data, data, data, choose.ConsumeBytes(20))}], []

    async def receive():
        return arriving.pop() if arriving else await anyio.sleep_forever()

    async def send(part):
        sent.append(part)

    await app({"type": "http", "method": "POST", "path": path, "headers": [(b"host", b"localhost")]}, receive, send)
    assert sent[0]["status"] in (200, 400), sent
    assert not sent[-1].get("more_body"), "the answer never ended"


async def run(choose, scenario, voice, patience_s):
    async def llm(messages, tools=()):
        calls = [call["id"] for one in messages for call in one.get("tool_calls", ())]
        if calls != [one["tool_call_id"] for one in messages if one["role"] == "tool"]:
            faults.append("a call has no result")
        names = {one["function"]["name"] for one in tools}
        prompts = [one["content"] for one in messages if one["role"] == "system"]
        if agent and (prompts != [PROMPT] or names - {"vault_manager"} != {"vault"}):
            faults.append("a client changed the agent")
        for step in [0.15, *replies.choice(REPLIES)]:
            if isinstance(step, ToolCall) and step.name.startswith("vault") and not agent:
                continue
            if step is OSError:
                raise OSError(f"no route for {prompts}" if agent else "no route")
            yield await anyio.sleep(step) if isinstance(step, float) else step

    faults, replies = [], random.Random(choose.ConsumeUInt(1))
    own = {"greeting": choose.of(None, "Good evening."), "on_session": choose.of(None, notice)}
    agent = choose.of(None, Agent(system=PROMPT, tools=[vault, vault_manager], **own))
    async with served(llm, voice, Drafting(), agent) as app:
        with anyio.fail_after(patience_s):
            await scenario(choose, app)
        assert (app.engine.sessions, faults) == (0, [])


def one_input(data):
    trio_scheduler._r.seed(0)  # so that a finding can be run again
    choose = Choices(data)
    if choose.of(True, True, False):
        on_virtual_clock(run)(choose, converse, Stubborn(fails_on="broken", vocoder=0.02), 590)
    else:  # codecs run on threads, for which a virtual clock does not wait
        anyio.run(run, choose, post, ToneVoice(), 60)


if __name__ == "__main__":
    os.environ["FIRSTWORD_END_OF_TURN_MODEL"] = "off"
    logging.disable(logging.ERROR)  # a fault in a session shows as a closed socket, or is raised by `served`
    trio_scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True
    silero.speech_probability = lambda: loudness
    atheris.Setup([sys.argv[0], "-max_len=400", "-len_control=0", "-timeout=120", *sys.argv[1:]], one_input)
    atheris.Fuzz()
