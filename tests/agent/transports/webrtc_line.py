"""The far end of the WebRTC transport, on raw frames, so that it runs on a virtual clock."""

import json
import math
from contextlib import asynccontextmanager, suppress

import anyio

from firstword.agent.testing import Loudspeaker
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.webrtc import WebRtcTransport


class WebRtcLine:
    """As @openai/agents-realtime does, it plays whatever comes, and leaves truncating to the server."""

    def __init__(self, to_server, from_client, client):
        self.outbox, self.events, self._to_server = Outbox(), [], to_server
        self.transport = WebRtcTransport(from_client, self.outbox, client)
        self.speaker = Loudspeaker(self.transport.sink.sample_rate)

    async def send(self, samples):
        self.transport.hear(samples)

    async def hang_up(self):
        self._to_server.close()

    def type(self, text):
        self.stop()
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        self.tell("conversation.item.create", item=item)
        self.tell("response.create")

    def stop(self):
        self.tell("response.cancel")
        self.tell("output_audio_buffer.clear")

    def tell(self, kind, **fields):
        with suppress(anyio.ClosedResourceError):
            self._to_server.send_nowait(json.dumps({"type": kind, **fields}))

    async def take(self, text):
        self.events.append(json.loads(text))

    async def play(self):
        while True:
            self.speaker.play(await self.transport.sink.next_frame())


@asynccontextmanager
async def webrtc(**client):
    to_server, from_client = anyio.create_memory_object_stream(math.inf)
    line = WebRtcLine(to_server, from_client, Client(**{"private": True} | client))
    with to_server, from_client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(line.outbox.deliver, line.take)
            tasks.start_soon(line.play)
            try:
                yield line
            finally:
                tasks.cancel_scope.cancel()
