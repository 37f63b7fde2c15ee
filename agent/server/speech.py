"""Speech over HTTP: text in, and audio out from its first window."""

import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio
import numpy as np
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from firstword.agent.server.engine import Engine
from firstword.agent.server.speech_requests import Order, openai_order, own_order
from firstword.agent.server.speech_sink import StreamSink
from firstword.agent.settings import Settings
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.audio.encoder import Encoder, rate_for
from firstword.pipeline.reply import Reply
from firstword.pipeline.streams import CLEAN_UP_S
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.turn import Turn, rounded

MEDIA_TYPES = {"pcm": "audio/pcm", "wav": "audio/wav", "mp3": "audio/mpeg", "opus": "audio/ogg", "flac": "audio/flac"}
MODELS = ("tts-1", "gpt-4o-mini-tts", "gpt-realtime", "firstword")
SILENCE_S = 0.1  # the answer to text with nothing to say, such as "..."
NO_USAGE = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}


class _Body:
    """A response that begins with its first audio, so that a failure before then still gets its status."""

    def __init__(self, send: Send, order: Order, sample_rate: int, marks: Marks) -> None:
        self._send, self._order, self._rate, self._marks = send, order, sample_rate, marks
        self.first_byte_ms: float | None = None
        self.last_byte_ms: float | None = None

    async def audio(self, data: bytes) -> None:
        if self.first_byte_ms is None:
            kind = "text/event-stream" if self._order.events else MEDIA_TYPES[self._order.format]
            headers = {"content-type": kind, "x-sample-rate": str(self._rate), "cache-control": "no-store"}
            headers["x-accel-buffering"] = "no"  # or nginx holds the stream back
            raw = [(name.encode(), value.encode()) for name, value in headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": raw})
        if self._order.events:
            await self.event("speech.audio.delta", audio=base64.b64encode(data).decode())
        else:
            await self._write(data)
        self.last_byte_ms = rounded(self._marks.ms(anyio.current_time()))
        if self.first_byte_ms is None:
            self.first_byte_ms = self.last_byte_ms

    async def event(self, kind: str, **fields: Any) -> None:
        if self._order.events:
            await self._write(f"data: {json.dumps({'type': kind, **fields})}\n\n".encode())

    async def end(self) -> None:
        await self.event("speech.audio.done", usage=NO_USAGE)
        await self._write(b"", more=False)

    async def _write(self, data: bytes, *, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": more})


class _Speaking:
    """An ASGI endpoint for one shape of request."""

    def __init__(self, read: Callable[[Request, Settings], Awaitable[Order]]) -> None:
        self._read = read

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        marks, turn = Marks(anyio.current_time), Turn(estimated=True)
        request = Request(scope, receive, send)
        engine: Engine = request.app.state.engine
        try:
            with marks.stage("input"):
                order = await self._read(request, engine.settings)
            await _answer(request, send, order, turn, marks)
        except Refused as error:
            await error.response()(scope, receive, send)
        except ClientDisconnect:
            pass


async def _answer(request: Request, send: Send, order: Order, turn: Turn, marks: Marks) -> None:
    engine: Engine = request.app.state.engine
    turn.prompt = order.text
    with engine.admit("speech"):
        voice = engine.voice_at(order.speed)
        rate = order.sample_rate or rate_for(order.format, voice.sample_rate)
        body = _Body(send, order, rate, marks)
        sink = StreamSink(body.audio, order.format, rate)
        try:
            await _speak(Reply(turn, marks, voice=voice, sink=sink, style=engine.settings, pace=Pace()), order, request)
        finally:
            turn.first_byte_ms = body.first_byte_ms
            whole = not (turn.interrupted or turn.error)
            engine.report(turn, route="speech", last_byte_ms=body.last_byte_ms if whole else None)

    if whole:
        if body.first_byte_ms is None:
            encoder = Encoder(order.format, rate, rate)
            await body.audio(encoder.encode(np.zeros(round(SILENCE_S * rate), np.float32)) + encoder.finish())
        await body.end()
    elif turn.error:
        failure = Refused("voice_failed", turn.error, status=502)
        if body.first_byte_ms is None:
            raise failure
        # Leaving the response unfinished breaks the connection, so that nobody takes a part for the whole.
        with anyio.move_on_after(CLEAN_UP_S):
            await body.event("error", error=failure.shown)


async def _speak(reply: Reply, order: Order, request: Request) -> None:
    """Until the text is all sent, or the client has left."""

    async def text() -> AsyncIterator[str]:
        yield order.text

    async def run() -> None:
        await reply.run(text, from_llm=False)
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)  # a task of its own: the web server may cancel this one in the middle of a step
        while (await request.receive())["type"] != "http.disconnect":
            pass
        reply.interrupt()


async def _models(_: Request) -> Response:
    """Names that clients know. The configured backends are not listed, since a spec may hold a path or a key."""
    models = [{"id": name, "object": "model", "created": 0, "owned_by": "firstword"} for name in MODELS]
    return JSONResponse({"object": "list", "data": models})


routes = [
    Route("/v1/audio/speech", _Speaking(openai_order), methods=["POST"]),
    Route("/v1/synthesize", _Speaking(own_order), methods=["POST"]),
    Route("/v1/models", _models),
]
