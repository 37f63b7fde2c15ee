"""A Realtime client wired straight to the application, for tests on a virtual clock.

Its user says each phrase as a steady level of its own, which `transcribe` reads back.
"""

import base64
import json
import math
from contextlib import asynccontextmanager
from unittest.mock import patch

import anyio
import numpy as np
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from firstword.agent.server import create_app
from firstword.agent.session import events
from firstword.agent.settings import load_settings
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.streams import Signal
from tests.fakes import ToneVoice, scripted

PHRASES = ["", "What time is it?", "Wait a moment.", "Mm-hm.", "I want to", "go home."]  # the first is a cough
PHRASE_S = 0.6
PACKET_S = 0.032
PCM = FORMATS["audio/pcm"]
LONG_REPLY = " ".join(f"Here is part {word} of it." for word in "abcdefghijklmnopqrst")  # 36 s
EVENTS = TypeAdapter(RealtimeServerEvent)


def audio_of(*script, audio=PCM):
    """Each string is said, and each number is that many seconds of silence."""
    parts = [
        np.full(round(PHRASE_S * audio.rate), 0.1 * (1 + PHRASES.index(step)))
        if isinstance(step, str)
        else np.zeros(round(step * audio.rate))
        for step in script
    ]
    return audio.encode(np.concatenate(parts).astype(np.float32))


async def transcribe(samples):
    await anyio.sleep(0.1)
    levels = np.rint(samples * 10).astype(int)
    said = [level for level in dict.fromkeys(levels.tolist()) if level > 0 and np.sum(levels == level) > 4000]
    return " ".join(PHRASES[level - 1] for level in said)


class Drafting:
    """It also gives the words so far, during speech."""

    __call__ = draft = final = staticmethod(transcribe)

    def start_transcription(self):
        return self


def message(text, role="user", **fields):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}], **fields}


@asynccontextmanager
async def served(llm=None, voice=None, transcriber=transcribe, agent=None, token=None, **settings):
    llm = llm or scripted("Here is your answer.")
    settings = load_settings(**settings if agent else {"system": ""} | settings)
    app = create_app(settings, llm=llm, voice=voice or ToneVoice(), transcriber=transcriber, agent=agent, token=token)
    app.engine, app.turns, app.llm = app.state.engine, [], llm
    app.engine.on_turn = app.turns.append
    faults = []  # the session logs what an observer raises, and goes on
    with patch.object(events, "log_fault", lambda _, error: faults.append(error)):
        async with app.router.lifespan_context(app):
            await app.engine.loaded()
            yield app
    if faults:
        raise faults[0]


@asynccontextmanager
async def connected(app, query="", *, key="any", **session):
    client = Client(app)
    scope = {"type": "websocket", "path": "/v1/realtime", "query_string": query.encode()}
    scope["headers"] = [(b"host", b"localhost"), (b"authorization", f"Bearer {key}".encode())]
    with client.to_server, client.from_client:
        async with anyio.create_task_group() as client.tasks:
            client.to_server.send_nowait({"type": "websocket.connect"})
            client.tasks.start_soon(app, scope, client.from_client.receive, client.take)
            if session:
                client.send("session.update", session=session)
                await client.until("session.updated")
            yield client
            client.to_server.send_nowait({"type": "websocket.disconnect", "code": 1000})


@asynccontextmanager
async def talking(llm=None, query="", *, settings=None, **session):
    async with served(llm, **settings or {}) as app, connected(app, query, **session) as client:
        yield client


class Client:
    def __init__(self, app):
        self.app, self.events, self.closed = app, [], None
        self.to_server, self.from_client = anyio.create_memory_object_stream(math.inf)
        self.reading = True
        self._read, self._news = 0, Signal()

    async def take(self, sent):
        while not self.reading:  # noqa: ASYNC110
            await anyio.sleep(0.1)
        if sent["type"] == "websocket.close":
            self.closed = sent["code"]
        elif sent["type"] == "websocket.send":
            event = json.loads(sent["text"])
            if not event["type"].startswith("firstword."):
                EVENTS.validate_python(event)
            self.events.append(event | {"at": anyio.current_time()})
            self._news.notify()

    def send(self, kind, /, **fields):
        self.send_text(json.dumps({"type": kind, **fields}))

    def send_text(self, text):
        self.to_server.send_nowait({"type": "websocket.receive", "text": text})

    def ask(self, text="Hi!", **response):
        self.send("conversation.item.create", item=message(text))
        self.send("response.create", **({"response": response} if response else {}))

    def append(self, data):
        self.send("input_audio_buffer.append", audio=base64.b64encode(data).decode())

    async def say(self, *script, audio=PCM):
        data, step = audio_of(*script, audio=audio), audio.size(PACKET_S)
        for start in range(0, len(data), step):
            await anyio.sleep(PACKET_S)
            self.append(data[start : start + step])

    async def until(self, kind, **fields):
        """The next such event after the one that this last gave."""
        with anyio.fail_after(120):
            while True:
                for index, event in enumerate(self.events[self._read :], self._read):
                    if event["type"] == kind and fields.items() <= event.items():
                        self._read = index + 1
                        return event
                await self._news.wait()

    async def response(self):
        return (await self.until("response.done"))["response"]

    def all(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def said(self):
        """The text of each response that is done."""
        outputs = [event["response"]["output"] for event in self.all("response.done")]
        return [output[0]["content"][0].get("transcript") if output else None for output in outputs]

    @property
    def kinds(self):
        return list(dict.fromkeys(event["type"] for event in self.events))

    def audio(self, audio=PCM):
        return audio.decode(b"".join(base64.b64decode(one["delta"]) for one in self.all("response.output_audio.delta")))

    @property
    def asked(self):
        """What the LLM was last sent."""
        return [one["content"] for one in self.app.llm.requests[-1]]
