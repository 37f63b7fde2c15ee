"""Stand-ins for Twilio, Telnyx and Asterisk, written from their documentation, on any connection.

Each is a `Line` but for its transport. `delay_s` and `jitter_s` apply in each direction, and `echo_db` is how much of
what the caller's telephone plays comes back.
"""

import base64
import json
import math
import random
import struct
import uuid
from collections import deque
from contextlib import asynccontextmanager, suppress

import anyio
import numpy as np
from anyio.streams.stapled import StapledObjectStream
from starlette.websockets import WebSocket

from examples.telnyx import TelnyxTransport
from firstword.agent.testing import Loudspeaker
from firstword.agent.transports.audiosocket import AudioSocketTransport
from firstword.agent.transports.phone import start_message
from firstword.agent.transports.twilio import TwilioTransport
from firstword.pipeline.audio.formats import FORMATS, Format
from firstword.pipeline.streams import Signal

RATE, PACKET = 8000, 160
CALLER, ACCOUNT, CALL, STREAM = "+15550100", "AC" + "1" * 32, "CA" + "2" * 32, "MZ" + "3" * 32
CALL_UUID = uuid.UUID(int=7)
LOW_PASS = (0.47 * np.sinc(0.47 * np.arange(-24, 25)) * np.kaiser(49, 6)).astype(np.float32)
CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError)


class Delayed:
    """Calls `deliver` with each item, late and in order, as over TCP."""

    def __init__(self, deliver, delay_s=0.0, jitter_s=0.0, seed=0):
        self._deliver, self._delay_s, self._jitter_s, self._random = deliver, delay_s, jitter_s, random.Random(seed)
        self._queue, self._added = deque(), Signal()

    def put(self, item):
        if not (self._delay_s or self._jitter_s):
            self._deliver(item)
            return
        self._queue.append((anyio.current_time() + self._delay_s + self._random.uniform(0, self._jitter_s), item))
        self._added.notify()

    async def run(self):
        while True:
            while not self._queue:
                await self._added.wait()
            await anyio.sleep_until(self._queue[0][0])
            self._deliver(self._queue.popleft()[1])


class Telephone:
    """`transmit` is given what goes to the server, and None to close. Pass what comes from it to `receive`."""

    def __init__(self, transmit, *, delay_s=0.0, jitter_s=0.0, echo_db=None, seed=0):
        self.speaker, self.closed = Loudspeaker(RATE), False
        self.sounds = []
        """Each piece of audio, and when it begins to play. A clear cuts them short."""
        self._up = Delayed(transmit, delay_s, jitter_s, seed)
        self._down = Delayed(self._take, delay_s, jitter_s, seed + 1)
        self.put, self.receive = self._up.put, self._down.put
        self._echo_gain = 0 if echo_db is None else 10 ** (echo_db / 20)
        self._wide, self._spoken_to, self._free_at = np.zeros(len(LOW_PASS) // 2, np.float32), None, -math.inf

    async def run(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._up.run)
            await self._down.run()

    async def send(self, samples):
        self._wide = np.concatenate([self._wide, samples])
        narrow = np.correlate(self._wide, LOW_PASS)[::2]
        self._wide = self._wide[2 * len(narrow) :]
        self.send_narrow(narrow)

    def send_narrow(self, samples):
        began = anyio.current_time() - len(samples) / RATE
        began = self._spoken_to if self._spoken_to and began < self._spoken_to + 0.1 else began
        self._spoken_to = began + len(samples) / RATE
        self._send_audio(samples + self._echo_gain * self.played(began, len(samples)) if self._echo_gain else samples)

    def played(self, began, count):
        """What the telephone played from then on, silence too."""
        audio = np.zeros(count, np.float32)
        for at, samples in reversed(self.sounds):
            if (offset := round((at - began) * RATE)) + len(samples) < 0:
                break
            part = samples[max(0, -offset) : max(0, count - offset)]
            audio[max(0, offset) :][: len(part)] = part
        return audio

    async def hang_up(self):
        self._clear()
        self.closed = True
        self._say_goodbye()
        self.put(None)

    def _take(self, message):
        if message is None:
            self._clear()
            self.closed = True
        elif not self.closed:
            self._read(message)

    def _play(self, samples):
        self.speaker.play(samples)
        self.sounds.append((at := max(self._free_at, anyio.current_time()), samples))
        self._free_at = at + len(samples) / RATE

    def _clear(self):
        self.speaker.clear()
        self._free_at = now = anyio.current_time()
        while self.sounds and self.sounds[-1][0] >= now:
            self.sounds.pop()
        if self.sounds:
            at, samples = self.sounds[-1]
            self.sounds[-1] = at, samples[: round((now - at) * RATE)]


class Twilio(Telephone):
    LAW, ID = FORMATS["audio/pcmu"], {"streamSid": STREAM}

    def __init__(self, transmit, **line):
        super().__init__(transmit, **line)
        self.events, self._marks, self._marked, self._chunks, self._samples = [], deque(), Signal(), 0, 0

    def start(self, call=CALL, **parameters):
        self.put(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        audio = {"encoding": "audio/x-mulaw", "sampleRate": RATE, "channels": 1}
        start = {"accountSid": ACCOUNT, "callSid": call, "tracks": ["inbound"], "mediaFormat": audio, **self.ID}
        self.tell("start", **start, customParameters=parameters)

    def press(self, key):
        self.tell("dtmf", track="inbound_track", digit=key)

    def tell(self, event, **fields):
        self.put(json.dumps({"event": event, **self.ID, event: fields}))

    async def run(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(super().run)
            while True:
                now = anyio.current_time()
                while self._marks and self._marks[0][0] <= now + 1e-6:
                    self.tell("mark", name=self._marks.popleft()[1])
                await self._marked.wait(self._marks[0][0] - now if self._marks else None)

    def _send_audio(self, samples):
        payload, self._chunks = base64.b64encode(self.LAW.encode(samples)).decode(), self._chunks + 1
        self.tell("media", track="inbound", chunk=str(self._chunks), timestamp=str(self._samples // 8), payload=payload)
        self._samples += len(samples)

    def _say_goodbye(self):
        self.tell("stop")

    def _read(self, text):
        self.events.append((message := json.loads(text))["event"])
        self._check(message)
        match message["event"]:
            case "media":
                self._play(FORMATS["audio/pcmu"].decode(base64.b64decode(message["media"]["payload"])))
            case "mark":
                self._marks.append((self._free_at, message["mark"]["name"]))
                if len(self._marks) == 1:
                    self._marked.notify()
            case "clear":
                self._clear()
                while self._marks:
                    self.tell("mark", name=self._marks.popleft()[1])

    def _check(self, message):
        assert message["streamSid"] == STREAM


class Telnyx(Twilio):
    LAW, ID = FORMATS["audio/pcma"], {"stream_id": "stream"}

    def start(self, call="v3:call"):
        self.put(json.dumps({"event": "connected", "version": "1.0.0"}))
        audio = {"encoding": "PCMA", "sample_rate": RATE, "channels": 1}
        self.tell("start", call_control_id=call, to="+15550199", media_format=audio, **{"from": CALLER})

    def _check(self, message):
        assert message.keys() <= {"event", "media", "mark"}
        if "media" in message:
            assert PACKET <= len(base64.b64decode(message["media"]["payload"])) <= 30 * RATE


class Asterisk(Telephone):
    """It has no clear and no mark, and passes on each frame as it comes."""

    PCM = Format(RATE, 2)
    _unread = b""

    def start(self):
        self.tell(0x01, CALL_UUID.bytes)

    def press(self, key):
        self.tell(0x03, key.encode())

    def tell(self, kind, payload=b""):
        self.put(struct.pack(">BH", kind, len(payload)) + payload)

    def _send_audio(self, samples):
        self.tell(0x10, self.PCM.encode(samples))

    def _say_goodbye(self):
        pass

    def _read(self, data):
        self._unread += data
        while len(self._unread) >= 3 and len(self._unread) >= (end := 3 + int.from_bytes(self._unread[1:3])):
            kind, payload, self._unread = self._unread[0], self._unread[3:end], self._unread[end:]
            assert (kind, len(payload)) in ((0x10, 2 * PACKET), (0x00, 0))
            if kind:
                self._play(self.PCM.decode(payload))
            else:
                self._take(None)


@asynccontextmanager
async def _in_memory(kind, **line):
    """A peer, and the stream on which the server gets what it sends."""
    to_server, from_peer = anyio.create_memory_object_stream(math.inf)

    def transmit(message):
        with suppress(*CLOSED):
            to_server.close() if message is None else to_server.send_nowait(message)

    peer = kind(transmit, **line)
    with to_server, from_peer:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(peer.run)
            try:
                yield peer, from_peer
            finally:
                tasks.cancel_scope.cancel()


def websocket_to(peer, from_peer):
    """An ASGI server's `receive` and `send`."""
    first = [{"type": "websocket.connect"}]

    async def receive():
        try:
            return first.pop() if first else {"type": "websocket.receive", "text": await from_peer.receive()}
        except anyio.EndOfStream:
            return {"type": "websocket.disconnect", "code": 1000}

    async def send(message):
        if message["type"] != "websocket.accept":
            peer.receive(message.get("text"))

    return receive, send


@asynccontextmanager
async def _streamed(kind, transport, **line):
    async with _in_memory(kind, **line) as (peer, from_peer):
        socket = WebSocket({"type": "websocket"}, *websocket_to(peer, from_peer))
        peer.start()
        peer.transport = transport(socket, (await start_message(socket))["start"])
        yield peer


def twilio(**line):
    return _streamed(Twilio, lambda socket, start: TwilioTransport(socket, start, caller=CALLER), **line)


def telnyx(**line):
    return _streamed(Telnyx, TelnyxTransport, **line)


class _Sender:
    def __init__(self, peer):
        self._peer = peer

    async def send(self, data):
        self._peer.receive(data)


@asynccontextmanager
async def audiosocket(**line):
    async with _in_memory(Asterisk, **line) as (peer, from_peer):
        peer.start()
        peer.transport = await AudioSocketTransport.accept(StapledObjectStream(_Sender(peer), from_peer))
        yield peer
