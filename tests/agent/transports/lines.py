"""The far end of each transport, for the conversation tests, the conformance suite and the simulation."""

import base64
import json
import math
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from firstword.agent.hearing import SAMPLE_RATE, Frame
from firstword.agent.testing import Loudspeaker
from firstword.agent.transports.local import LocalTransport
from firstword.agent.transports.realtime import RealtimeTransport
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.audio.resample import Resampler
from tests.agent.transports import carriers
from tests.agent.transports.webrtc_line import webrtc

PCM = FORMATS["audio/pcm"]


class LocalLine:
    """A microphone never leaves, so hanging up is Ctrl-C."""

    def __init__(self, frames, unheard):
        self.speaker, self._frames, self._scope = Loudspeaker(SAMPLE_RATE), frames, anyio.CancelScope()
        self.sink = SimulatedSink(lambda samples, _: self.speaker.play(samples), real_time=True)
        self.transport, self._local = self, LocalTransport(_Source(unheard), self.sink)

    async def run(self, session):
        with self._scope:
            await self._local.run(session)

    async def send(self, samples):
        self.sink.position()
        self._frames.send_nowait(Frame(samples, anyio.current_time() - len(samples) / SAMPLE_RATE))

    async def hang_up(self):
        self._scope.cancel()


class _Source:
    def __init__(self, frames):
        self._frames = frames

    def __aiter__(self):
        return self._frames


@asynccontextmanager
async def local():
    frames, unheard = anyio.create_memory_object_stream(math.inf)
    with frames, unheard:
        yield LocalLine(frames, unheard)


class RealtimeLine:
    """A stock client stops playing when it hears of speech, and truncates. With `reports`, it acts as the page does."""

    def __init__(self, to_server, from_client, reports):
        self.outbox, self.speaker, self.events = Outbox(), Loudspeaker(PCM.rate), []
        self.transport = RealtimeTransport(from_client, self.outbox, Client(reports=reports, private=True))
        self._to_server, self._reports, self._resampler = to_server, reports, Resampler(SAMPLE_RATE, PCM.rate)
        self._response = self._item = None
        self._received_s, self._writing = 0.0, False

    async def send(self, samples):
        self.tell(
            "input_audio_buffer.append", audio=base64.b64encode(PCM.encode(self._resampler.process(samples))).decode()
        )

    async def hang_up(self):
        self.speaker.clear()
        self._to_server.close()

    def type(self, text):
        self.stop()
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        self.tell("conversation.item.create", item=item)
        self.tell("response.create")

    def stop(self):
        self._stop_playing()
        self.tell("response.cancel")

    def tell(self, kind, **fields):
        with suppress(anyio.ClosedResourceError):
            self._to_server.send_nowait(json.dumps({"type": kind, **fields}))

    async def take(self, text):
        self.events.append(event := json.loads(text))
        match event["type"]:
            case "response.created":
                self.speaker.pause(False)
                self._response, self._item, self._received_s, self._writing = event["response"]["id"], None, 0.0, True
            case "response.output_audio.delta" if event["response_id"] == self._response:
                samples = PCM.decode(base64.b64decode(event["delta"]))
                self._item, self._received_s = event["item_id"], self._received_s + len(samples) / PCM.rate
                self.speaker.play(samples)
            case "response.done":
                self._writing = False
                if event["response"]["status"] == "cancelled":
                    self._stop_playing()
            case "input_audio_buffer.speech_started" if not self._reports and self._item:
                self._stop_playing()
            case "firstword.pause" | "firstword.resume":
                self.speaker.pause(event["type"] == "firstword.pause")
            case "firstword.clear" | "output_audio_buffer.cleared":
                self._stop_playing()

    async def keep_reporting(self):
        while self._reports:
            await anyio.sleep(0.1)
            if self._item:
                self._report(done=not (self._writing or self.speaker.queued_s))

    def _report(self, done):
        played_ms = max(0.0, self._received_s - self.speaker.queued_s) * 1000
        if self._reports:
            self.tell("firstword.playback", response_id=self._response, played_ms=played_ms, done=done)
        self._item = None if done else self._item
        return played_ms

    def _stop_playing(self):
        item, unplayed = self._item, self.speaker.queued_s
        if item:
            played_ms = self._report(done=True)
            if unplayed or self._writing:
                self.tell("conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=played_ms)
            self._response = None
        self.speaker.clear()


@asynccontextmanager
async def realtime(reports=False):
    to_server, from_client = anyio.create_memory_object_stream(math.inf)
    line = RealtimeLine(to_server, from_client, reports)
    with to_server, from_client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(line.outbox.deliver, line.take)
            tasks.start_soon(line.keep_reporting)
            try:
                yield line
            finally:
                tasks.cancel_scope.cancel()


LINES = {"local": local, "realtime": realtime, "page": partial(realtime, reports=True)}
LINES |= {"twilio": carriers.twilio, "telnyx": carriers.telnyx, "audiosocket": carriers.audiosocket, "webrtc": webrtc}
QUICK = ("local", "realtime")  # the conversation suite runs on the others only with `-m peers`
SIMULATED = {name: line for name, line in LINES.items() if name != "local"}  # that one is opened by `Agent`
CANNOT_PAUSE = ("realtime",)
