"""Puts a peer's spoken conversation behind the few Realtime events that caller.py uses."""

import argparse
import asyncio
import base64
import contextlib
import functools
import json
import urllib.request
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from piper import PiperVoice
from speaker import RATE
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

INPUT_RATE = 16_000
FORMATS = {"input": {"format": {"rate": INPUT_RATE}}, "output": {"format": {"rate": RATE}}}

parser = argparse.ArgumentParser(description="Start it through talk_race.py.")
parser.add_argument("llm")
parser.add_argument("transcriber")
parser.add_argument("voice", type=Path)
arguments = parser.parse_args()
_load = PiperVoice.load
PiperVoice.load = functools.cache(lambda *_, **__: _load(arguments.voice))  # its sessions share one voice, as ours do


class Desk:
    """One warm pipeline, which serves one caller after another."""

    socket: ServerConnection | None = None
    hear: Callable[[bytes], Awaitable[object]]
    start_over: Callable[[], Awaitable[object]]

    async def send(self, kind: str, **fields: Any) -> None:
        with contextlib.suppress(ConnectionClosed):
            if self.socket:
                await self.socket.send(json.dumps({"type": kind, **fields}))

    async def play(self, pcm: bytes | memoryview) -> None:
        await self.send("response.output_audio.delta", delta=base64.b64encode(pcm).decode())

    async def show(self, transcript: str) -> None:
        event = "conversation.item.input_audio_transcription.completed"
        await self.send(event, item_id=uuid.uuid4().hex, transcript=transcript)


async def transcribe(pcm: bytes) -> str:
    """By serve_whisper.py, so that every side has the same transcriber."""
    return await asyncio.to_thread(lambda: urllib.request.urlopen(arguments.transcriber, pcm).read().decode())


def main(open_desk: Callable[[], Awaitable[Desk]]) -> None:
    """Prints its URL when it is ready."""
    free: list[Desk] = []

    async def session(socket: ServerConnection) -> None:
        desk = free.pop() if free else await open_desk()
        desk.socket = socket
        await desk.send("session.created", session={"audio": FORMATS})
        with contextlib.suppress(ConnectionClosed):
            async for message in socket:
                if audio := json.loads(message).get("audio"):
                    await desk.hear(base64.b64decode(audio))
        desk.socket = None
        await desk.start_over()
        free.append(desk)

    async def run() -> None:
        free.append(await open_desk())
        async with serve(session, "127.0.0.1", 0, compression=None) as server:
            print(f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}", flush=True)
            await server.serve_forever()

    asyncio.run(run())
