"""Stand-ins for other people's agents, on loopback. They are strict: a fault in the caller is kept in `faults`.

The Twilio one follows that service's documented messages; nothing here has met Twilio itself.
"""

import asyncio
import base64
import json
from contextlib import asynccontextmanager, suppress

import numpy as np
import soxr
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from firstword.pipeline.audio.formats import FORMATS
from tests.speaking import RATE


class StandIn:
    """Hears speech by its level, and calls `on_speech` as it starts and `on_pause` after `PAUSE_S` without it."""

    PAUSE_S = 0.3

    def __init__(self, answer, *, delay_s=0.2, greeting=None, stops_after_s=0.0):
        self.answer, self.delay_s, self.greeting, self.stops_after_s = answer, delay_s, greeting, stops_after_s
        self.faults, self.events, self.headers = [], [], []
        self.at_once = self.most_at_once = 0

    @asynccontextmanager
    async def serving(self, path="/", **options):
        async with serve(self._call, "127.0.0.1", 0, **options) as server:
            yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}{path}"
        assert self.faults == []

    async def _call(self, socket):
        self.headers.append(socket.request.headers)
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        socket.quiet_s, socket.tasks = None, []
        try:
            with suppress(ConnectionClosed):
                await self.converse(socket)
        except Exception as fault:
            self.faults.append(repr(fault))
        finally:
            self.at_once -= 1
            for task in socket.tasks:
                task.cancel()

    def hear(self, socket, payload):
        samples = self.FORMAT.decode(base64.b64decode(payload, validate=True))
        assert len(samples) == self.FORMAT.rate // 50
        if samples.std() > 0.01:
            if socket.quiet_s is None:
                for task in socket.tasks:
                    task.cancel()
                socket.tasks = [asyncio.create_task(self.on_speech(socket))]
            socket.quiet_s = 0.0
        elif socket.quiet_s is not None:
            socket.quiet_s += 0.02
            if socket.quiet_s > self.PAUSE_S - 0.01:
                socket.quiet_s = None
                socket.tasks.append(asyncio.create_task(self.on_pause(socket)))

    def payload(self, samples):
        return base64.b64encode(self.FORMAT.encode(soxr.resample(np.array(samples), RATE, self.FORMAT.rate))).decode()


async def send(socket, **event):
    with suppress(ConnectionClosed):
        await socket.send(json.dumps(event))


class TwilioAgent(StandIn):
    FORMAT = FORMATS["audio/pcmu"]

    async def converse(self, socket):
        assert json.loads(await socket.recv()) == {"event": "connected", "protocol": "Call", "version": "1.0.0"}
        sequence = chunk = 0
        async for message in socket:
            event, sequence = json.loads(message), sequence + 1
            kind, body = event["event"], event[event["event"]]
            assert set(event) == {"event", "sequenceNumber", "streamSid", kind}
            assert event["sequenceNumber"] == str(sequence)
            assert (kind == "start") == (sequence == 1)
            if kind == "media":
                chunk += 1
                assert (body["track"], body["chunk"], body["timestamp"]) == (
                    "inbound",
                    f"{chunk}",
                    f"{chunk * 20 - 20}",
                )
                self.hear(socket, body["payload"])
            else:
                self.events.append((kind, body, chunk * 0.02))
            if kind == "start":
                socket.stream = body["streamSid"]
                assert body["mediaFormat"] == {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
                assert (body["accountSid"][:2], body["callSid"][:2], body["tracks"]) == ("AC", "CA", ["inbound"])
                if self.greeting is not None:
                    await self._say(socket, self.greeting, "greeting")
            assert event["streamSid"] == socket.stream

    async def on_speech(self, socket):
        await asyncio.sleep(self.stops_after_s)
        await send(socket, event="clear", streamSid=socket.stream)

    async def on_pause(self, socket):
        await asyncio.sleep(self.delay_s)
        await self._say(socket, self.answer, "answer")

    async def _say(self, socket, samples, name):
        await send(socket, event="media", streamSid=socket.stream, media={"payload": self.payload(samples)})
        await send(socket, event="mark", streamSid=socket.stream, mark={"name": name})


class RealtimeAgent(StandIn):
    """Each of its stages takes `delay_s`. If the speaker goes on, it deletes the item and answers all of it again."""

    FORMAT = FORMATS["audio/pcm"]

    async def converse(self, socket):
        format = {"format": {"type": "audio/pcm", "rate": 24_000}}
        await send(socket, type="session.created", session={"audio": {"input": format, "output": format}})
        socket.items = 0
        async for message in socket:
            event = json.loads(message)
            if event["type"] == "input_audio_buffer.append":
                self.hear(socket, event["audio"])
            else:
                self.events.append(event)

    async def on_speech(self, socket):
        await send(socket, type="input_audio_buffer.speech_started")
        if socket.items:
            await send(socket, type="conversation.item.deleted", item_id=f"user_{socket.items}")

    async def on_pause(self, socket):
        socket.items += 1
        transcript = {"item_id": f"user_{socket.items}", "transcript": f"request {socket.items}"}
        await send(socket, type="input_audio_buffer.speech_stopped")
        await asyncio.sleep(self.delay_s)
        await send(socket, type="conversation.item.input_audio_transcription.completed", **transcript)
        await send(socket, type="response.created")
        await asyncio.sleep(self.delay_s)
        if self.answer is None:
            failure = {"status": "failed", "status_details": {"error": {"message": "the LLM is down"}}}
            await send(socket, type="response.done", response=failure)
            return
        await send(socket, type="response.output_audio_transcript.delta", delta=f"answer {socket.items}")
        await asyncio.sleep(self.delay_s)
        item = f"agent_{socket.items}"
        await send(socket, type="response.output_audio.delta", item_id=item, delta=self.payload(self.answer))
        await send(socket, type="response.done", response={"status": "completed"})
