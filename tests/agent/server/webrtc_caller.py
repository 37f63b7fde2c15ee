"""A WebRTC caller made of aiortc, and every way in which its call can end. benchmarks/serving/webrtc.py uses it too.

For the endings, the agent must keep a reply to "hang" going, and hang up at "bye".
"""

import asyncio
import fractions
import json
from contextlib import asynccontextmanager, suppress

import anyio
import av
import httpx2
import numpy as np
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError

from firstword.agent import Agent, Session
from firstword.agent.hearing import SAMPLE_RATE
from firstword.agent.testing import Loudspeaker, calls
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.streams import Signal

RATE, FRAME = 48_000, 960


class Microphone(MediaStreamTrack):
    kind = "audio"

    def __init__(self):
        super().__init__()
        self.frames, self._sent = asyncio.Queue(), 0

    async def recv(self):
        frame = av.AudioFrame.from_ndarray((await self.frames.get() * 32767).astype("<i2")[None], "s16", "mono")
        frame.sample_rate, frame.time_base, frame.pts = RATE, fractions.Fraction(1, RATE), self._sent
        self._sent += frame.samples
        return frame


class Dialler:
    def __init__(self, tasks, channel):
        self.connection = RTCPeerConnection(RTCConfiguration([]))
        self.microphone, self.speaker, self.events = Microphone(), Loudspeaker(RATE), []
        self.connection.addTrack(self.microphone)
        self.connection.on("track", lambda track: tasks.start_soon(self._play, track))
        self._news, self._read = Signal(), 0
        self.connection.on("connectionstatechange", self._news.notify)
        self._resampler, self._unsent = Resampler(SAMPLE_RATE, RATE), np.zeros(0, np.float32)
        if channel:
            self.channel = self.connection.createDataChannel("oai-events")
            self.channel.on("message", lambda text: (self.events.append(json.loads(text)), self._news.notify()))

    async def offer(self):
        await self.connection.setLocalDescription(await self.connection.createOffer())
        return self.connection.localDescription.sdp

    async def accept(self, answer):
        await self.connection.setRemoteDescription(RTCSessionDescription(answer, "answer"))

    async def dial(self, http, *, accept=True):
        answer = await http.post("/v1/realtime/calls", content=await self.offer())
        assert answer.status_code == 201, answer.text
        self.hang_up_at = f"{answer.headers['location']}/hangup"
        if accept:
            await self.accept(answer.text)

    async def send(self, samples):
        self._unsent = np.concatenate([self._unsent, self._resampler.process(samples)])
        while len(self._unsent) >= FRAME:
            self.microphone.frames.put_nowait(self._unsent[:FRAME])
            self._unsent = self._unsent[FRAME:]

    async def hang_up(self):
        await self.connection.close()

    def tell(self, kind, **fields):
        self.channel.send(json.dumps({"type": kind, **fields}))

    def ask(self, text):
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        self.tell("conversation.item.create", item=item)
        self.tell("response.create")

    async def until(self, kind):
        with anyio.fail_after(30):
            while True:
                while self._read < len(self.events):
                    self._read += 1
                    if self.events[self._read - 1]["type"] == kind:
                        return self.events[self._read - 1]
                await self._news.wait()

    async def closed(self):
        with anyio.fail_after(30):
            while self.connection.connectionState != "closed":
                await self._news.wait()

    async def _play(self, track):
        with suppress(MediaStreamError):
            while True:
                self.speaker.play((await track.recv()).to_ndarray()[0, ::2] / np.float32(32768))


@asynccontextmanager
async def dialler(*, channel=True):
    async with anyio.create_task_group() as tasks:
        caller = Dialler(tasks, channel)
        try:
            yield caller
        finally:
            with anyio.move_on_after(5, shield=True):
                await caller.hang_up()
            tasks.cancel_scope.cancel()


def http_to(url, key="any"):
    return httpx2.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=30)


async def goodbye(session: Session) -> None:
    session.hang_up()


async def llm(messages, tools=()):
    if messages[-1]["content"] == "bye":
        yield calls("goodbye")
    elif messages[-1]["content"] == "hang":
        yield "Well then. And "
        await anyio.sleep_forever()


agent = Agent(llm, tools=[goodbye])


async def with_a_bad_offer(caller, http):
    offer = (await caller.offer()).replace("a=ice-pwd", "a=other")
    assert (await http.post("/v1/realtime/calls", content=offer)).status_code == 400


async def never_connecting(caller, http):
    await caller.dial(http, accept=False)


async def hung_up_before_connecting(caller, http):
    await caller.dial(http, accept=False)
    await http.post(caller.hang_up_at)


async def hung_up_while_connecting(caller, http):
    await caller.dial(http)
    await anyio.sleep(np.random.uniform(0, 0.08))
    await http.post(caller.hang_up_at)


async def at_once(caller, http):
    await caller.dial(http)
    await caller.until("session.created")


async def in_mid_reply(caller, http):
    await at_once(caller, http)
    caller.ask("hang")
    await caller.send(np.random.default_rng(0).normal(0, 0.1, 4800).astype(np.float32))
    await caller.until("output_audio_buffer.started")


async def by_the_route(caller, http):
    await in_mid_reply(caller, http)
    assert (await http.post(caller.hang_up_at)).status_code == 200
    await caller.closed()


async def by_the_agent(caller, http):
    await at_once(caller, http)
    caller.ask("bye")
    await caller.closed()


async def by_closing_the_channel(caller, http):
    await in_mid_reply(caller, http)
    caller.channel.close()
    await caller.closed()


async def by_vanishing(caller, http):
    await in_mid_reply(caller, http)
    await caller.connection.sctp.transport.transport.stop()  # its socket closes, without a word


ENDINGS = [
    *(with_a_bad_offer, never_connecting, hung_up_before_connecting, hung_up_while_connecting, at_once),
    *(in_mid_reply, by_the_route, by_the_agent, by_closing_the_channel, by_vanishing),
]


async def churn(url, count, at_a_time=5):
    async def call(numbers):
        for number in numbers:
            async with dialler() as caller:
                await ENDINGS[number % len(ENDINGS)](caller, http)

    numbers = iter(range(count))
    async with http_to(url) as http, anyio.create_task_group() as tasks:
        for _ in range(at_a_time):
            tasks.start_soon(call, numbers)
