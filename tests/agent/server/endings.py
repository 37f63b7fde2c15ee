"""Every way in which a session can end, as a client brings it about. benchmarks/serving/churn.py uses these too.

The server's LLM must keep a reply to "hang" going, and may fail on "fail".
"""

import asyncio
import base64
import json
from contextlib import nullcontext, suppress

import numpy as np
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

NOISE = base64.b64encode(np.random.default_rng(0).normal(0, 3000, 2400).astype("<i2")).decode()


async def _send(socket, kind, **fields):
    await socket.send(json.dumps({"type": kind, **fields}))


async def _ask(socket, prompt, until=None, **response):
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
    await _send(socket, "conversation.item.create", item=item)
    await _send(socket, "response.create", response=response)
    await _until(socket, until)


async def _until(socket, kind):
    while kind and json.loads(await socket.recv())["type"] != kind:
        pass


async def at_once(socket):
    pass


async def before_any_sound(socket):
    await _ask(socket, "hang")


async def in_mid_reply(socket):
    await _ask(socket, "hang", "response.output_audio.delta")


async def after_a_cancel(socket):
    await in_mid_reply(socket)
    await _send(socket, "response.cancel")
    await _until(socket, "response.done")


async def after_a_whole_reply(socket):
    await _ask(socket, "Hi!", "response.done", max_output_tokens=4)


async def after_a_failure(socket):
    await _ask(socket, "fail", "response.done", max_output_tokens=4, output_modalities=["text"])


async def after_an_error(socket):
    await socket.send("{")
    await _until(socket, "error")


async def while_listening(socket):
    await _send(socket, "input_audio_buffer.append", audio=NOISE)
    await _send(socket, "session.update", session={})
    await _until(socket, "session.updated")


async def while_transcribing(socket):
    await _send(socket, "input_audio_buffer.append", audio=NOISE)
    await _send(socket, "input_audio_buffer.commit")
    await _send(socket, "response.create")
    await _until(socket, "response.created")


async def by_breaking_the_protocol(socket):
    await in_mid_reply(socket)
    socket.transport.write(b"\xff\xff\xff\xff")
    with suppress(ConnectionClosed):
        await _until(socket, "nothing")


ENDINGS = [
    *(at_once, before_any_sound, in_mid_reply, after_a_cancel, after_a_whole_reply, after_a_failure, after_an_error),
    *(while_listening, while_transcribing, by_breaking_the_protocol, None),  # the last is refused
]


async def churn(url, count, at_a_time=4):
    """Each ending comes with and without reports, and with a proper close and a dropped connection."""

    async def sessions(numbers):
        for number in numbers:
            ending, variant = ENDINGS[number % len(ENDINGS)], number // len(ENDINGS)
            query = f"reports={variant % 2}" if ending else "model=unknown"
            address = f"{url.replace('http', 'ws', 1)}/v1/realtime?{query}"
            with nullcontext() if ending else suppress(InvalidStatus):
                async with asyncio.timeout(60), connect(address, proxy=None, max_queue=None) as socket:
                    await ending(socket)
                    if variant // 2 % 2:
                        socket.transport.abort()

    numbers = iter(range(count))
    await asyncio.gather(*(sessions(numbers) for _ in range(at_a_time)))
