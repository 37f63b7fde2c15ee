"""Speech over HTTP: text in, and audio out from its first window."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio
import numpy as np
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from firstword.agent.server.engine import Engine
from firstword.agent.server.speech_requests import Order, openai_order, own_order
from firstword.agent.server.speech_sink import StreamSink
from firstword.agent.server.streamed import EVENTS, Streamed, until_disconnect
from firstword.agent.settings import Settings
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.audio.encoder import Encoder, rate_for
from firstword.pipeline.reply import Reply
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.turn import Turn, rounded

MEDIA_TYPES = {"pcm": "audio/pcm", "wav": "audio/wav", "mp3": "audio/mpeg", "opus": "audio/ogg", "flac": "audio/flac"}
SILENCE_S = 0.1  # the answer to text with nothing to say, such as "..."
NO_USAGE = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}


class _Body(Streamed):
    def __init__(self, send: Send, order: Order, sample_rate: int, marks: Marks) -> None:
        kind = EVENTS if order.events else MEDIA_TYPES[order.format]
        super().__init__(send, kind, {"x-sample-rate": str(sample_rate)})
        self._order, self._marks = order, marks
        self.first_byte_ms: float | None = None
        self.last_byte_ms: float | None = None

    async def audio(self, data: bytes) -> None:
        if self._order.events:
            await self.event("speech.audio.delta", audio=base64.b64encode(data).decode())
        else:
            await self.write(data)
        self.last_byte_ms = rounded(self._marks.ms(anyio.current_time()))
        if self.first_byte_ms is None:
            self.first_byte_ms = self.last_byte_ms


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

    async def text() -> AsyncIterator[str]:
        yield order.text

    with engine.admit("speech"):
        voice = engine.voice_at(order.speed, order.voice)
        rate = order.sample_rate or rate_for(order.format, voice.sample_rate)
        body = _Body(send, order, rate, marks)
        sink = StreamSink(body.audio, order.format, rate)
        reply = Reply(turn, marks, voice=voice, sink=sink, style=engine.settings, pace=Pace())
        try:
            await until_disconnect(request, lambda: reply.run(text, from_llm=False))
        finally:
            turn.first_byte_ms = body.first_byte_ms
            whole = not (turn.interrupted or turn.error)
            engine.report(turn, route="speech", last_byte_ms=body.last_byte_ms if whole else None)

    if whole:
        if not body.begun:
            encoder = Encoder(order.format, rate, rate)
            await body.audio(encoder.encode(np.zeros(round(SILENCE_S * rate), np.float32)) + encoder.finish())
        await body.event("speech.audio.done", usage=NO_USAGE)
        await body.end()
    elif turn.error:
        failure = Refused("voice_failed", turn.error, status=502)
        if not body.begun:
            raise failure
        await body.break_off(failure)


routes = [
    Route("/v1/audio/speech", _Speaking(openai_order), methods=["POST"]),
    Route("/v1/synthesize", _Speaking(own_order), methods=["POST"]),
]
