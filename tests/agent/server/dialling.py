"""Calls to a real server on loopback, and every way in which one can end. The benchmarks use these too.

For the endings, the server's agent must speak at once, and act on the keys as `on_session` here does.
"""

import itertools
import math
from contextlib import asynccontextmanager, suppress
from xml.etree import ElementTree

import anyio
import httpx2
import numpy as np
from twilio.request_validator import RequestValidator
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from firstword.agent import Agent, FirstwordError
from firstword.agent.session import KeyPressed
from tests.agent.transports import carriers

AUTH_TOKEN, PUBLIC_URL, STREAM_URL = (
    "0123456789abcdef" * 2,
    "https://calls.example",
    "wss://calls.example/twilio/stream",
)
TUNNEL = {"Host": "calls.example", "X-Forwarded-For": "192.0.2.9", "X-Forwarded-Proto": "https"}
TLS = httpx2.create_ssl_context()
NOISE = np.random.default_rng(0).normal(0, 0.1, 1600).astype(np.float32)


def signed(url, form=None, token=AUTH_TOKEN):
    return {"X-Twilio-Signature": RequestValidator(token).compute_signature(url, form or {})}


async def webhook(url, headers=None, query="", **fields):
    form = {"CallSid": carriers.CALL, "From": carriers.CALLER, "To": "+15550199", "CallerName": ""} | fields
    headers = signed(f"{PUBLIC_URL}/twilio/voice{query}", form) if headers is None else headers
    async with httpx2.AsyncClient(trust_env=False, verify=TLS, timeout=30) as client:
        return await client.post(f"{url}/twilio/voice{query}", data=form, headers=TUNNEL | headers)


def parameters_in(response):
    return {each.get("name"): each.get("value") for each in ElementTree.fromstring(response.text).iter("Parameter")}


@asynccontextmanager
async def _carried(kind, send, incoming, close, **line):
    """A peer, on a connection that its messages are written to and read from."""
    to_server, unsent = anyio.create_memory_object_stream(math.inf)
    peer = kind(to_server.send_nowait, **line)

    async def write():
        with suppress(ConnectionClosed, *carriers.CLOSED):
            async for message in unsent:
                await (close() if message is None else send(message))

    async def read():
        with suppress(ConnectionClosed, *carriers.CLOSED):
            async for message in incoming:
                peer.receive(message)
        peer.receive(None)

    with to_server, unsent:
        async with anyio.create_task_group() as tasks:
            for work in (peer.run, write, read):
                tasks.start_soon(work)
            yield peer
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def streaming(address, kind, headers=None, **line):
    options = {"additional_headers": headers, "proxy": None, "compression": None, "max_queue": None}
    async with connect(address, **options) as socket, _carried(kind, socket.send, socket, socket.close, **line) as peer:
        peer.drop = socket.transport.abort
        yield peer


@asynccontextmanager
async def twilio_call(url, parameters=None, headers=None, call=carriers.CALL, **line):
    parameters = parameters or parameters_in(await webhook(url, CallSid=call))
    headers = {"X-Forwarded-For": "192.0.2.9"} | (signed(STREAM_URL) if headers is None else headers)
    async with streaming(f"{url.replace('http', 'ws', 1)}/twilio/stream", carriers.Twilio, headers, **line) as peer:
        peer.start(call, **parameters)
        yield peer


@asynccontextmanager
async def asterisk_call(port, *, start=True, **line):
    async with (
        await anyio.connect_tcp("127.0.0.1", port) as stream,
        _carried(carriers.Asterisk, stream.send, stream, stream.aclose, **line) as peer,
    ):
        peer.drop = stream._transport.abort
        if start:
            peer.start()
        yield peer


async def until(condition, seconds=30):
    with anyio.fail_after(seconds):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.01)


async def on_session(session):
    async for event in session.events():
        if isinstance(event, KeyPressed):
            session.interrupt()
            if event.key == "1":
                session.hang_up()
            elif event.key == "2":
                try:
                    session.transfer("+15550123")
                except FirstwordError:
                    session.hang_up()
            else:
                session.reply({"3": "hang", "4": "fail"}.get(event.key, "Hi!"))


host = Agent(greeting="Good evening, and thank you for calling.", on_session=on_session)


async def at_once(peer):
    pass


async def in_the_greeting(peer):
    await until(lambda: peer.closed or peer.speaker.sounded_s)


async def while_speaking(peer):
    await in_the_greeting(peer)
    for packet in NOISE.reshape(-1, carriers.PACKET):
        peer.send_narrow(packet)
    await anyio.sleep(0.03)


def after_the_key(key):
    async def ending(peer):
        await in_the_greeting(peer)
        peer.press(key)
        await (until(lambda: peer.closed) if key == "1" else anyio.sleep(0.06))

    return ending


async def after_nonsense(peer):
    await in_the_greeting(peer)
    peer.put(b"\x10\xff\xff cut off" if isinstance(peer, carriers.Asterisk) else "[" * 70_000)
    await anyio.sleep(0.01)


ENDINGS = [at_once, in_the_greeting, while_speaking, *map(after_the_key, "1234"), after_nonsense, None]


async def churn(url, port, count, at_a_time=8):
    """Each ending comes on both lines, with a goodbye and with a dropped connection. The last is a refusal."""
    ways = itertools.cycle(itertools.product((False, True), (False, True), ENDINGS))

    async def one(drops, by_twilio, ending):
        refused = {"parameters": {"token": "x"}, "headers": {} if drops else None} if by_twilio else {"start": False}
        call = (twilio_call if by_twilio else asterisk_call)(url if by_twilio else port, **{} if ending else refused)
        with suppress(InvalidStatus):
            async with call as peer:
                await (ending or at_once)(peer)
                if drops:
                    peer.drop()
                else:
                    await peer.hang_up()
                await anyio.sleep(0.005)

    async def calls():
        for way in waiting:
            await one(*way)

    waiting = itertools.islice(ways, count)
    async with anyio.create_task_group() as tasks:
        for _ in range(at_a_time):
            tasks.start_soon(calls)
