"""Answering a call on any line: it gets a session, or hears that all lines are busy."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import Protocol, runtime_checkable

import anyio
import numpy as np
from anyio.abc import SocketStream
from starlette.requests import HTTPConnection

from firstword.agent.server.engine import Engine
from firstword.agent.server.occasional import Occasional
from firstword.agent.session import Transport
from firstword.agent.transports.audiosocket import AudioSocketTransport
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.text.stock import stock_phrase

logger = get_logger(__name__)

RATE = 8000
LEAD_S = 0.3  # of silence, since a call's first moment is often lost


@runtime_checkable
class TurnsAway(Protocol):
    async def turn_away(self, samples: Samples, sample_rate: int, /) -> None:
        """Play this with no session, and hang up."""


async def answer_call(connection: HTTPConnection, transport: Transport, *, route: str = "custom") -> bool:
    """From a route of `create_app`'s application, hold a session on `transport` until it ends.

    It counts toward `max_sessions`, and its turns are in the figures under `route`. With no place free this returns
    False, once a telephone caller has heard so.
    """
    calls: Calls = connection.app.state.calls
    return await calls.answer(transport, route)


class Calls:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._log = engine, Occasional(logger)
        self._busy_message: Samples | None = None
        self._recording = False

    async def answer(self, transport: Transport, route: str) -> bool:
        with ExitStack() as place:
            try:
                place.enter_context(self._engine.admit(route))
            except Refused as refusal:
                self._log.warning("A call was turned away: %s", str(refusal))
            else:
                await self._engine.converse(transport, route)
                return True
        if isinstance(transport, TurnsAway):
            await self._record_busy_message()
            await transport.turn_away(_busy_tone() if self._busy_message is None else self._busy_message, RATE)
        return False

    async def answer_audiosocket(self, stream: SocketStream, _: Engine) -> None:
        if transport := await AudioSocketTransport.accept(stream):
            await self.answer(transport, "audiosocket")

    async def prepare(self) -> None:
        with suppress(FirstwordError):  # whoever waits for the models reports that
            await self._engine.loaded()
            await self._record_busy_message()

    async def _record_busy_message(self) -> None:
        """It is synthesised once, so that a full server spends nothing on those whom it turns away."""
        if self._busy_message is None and self._engine.ready and not self._recording:
            self._recording = True
            try:
                self._busy_message = await self._spoken()
            finally:
                self._recording = False

    async def _spoken(self) -> Samples:
        from firstword.pipeline.reply import Reply
        from firstword.pipeline.text.pace import Pace
        from firstword.pipeline.trace import Turn
        from firstword.pipeline.trace.marks import Marks

        async def text() -> AsyncIterator[str]:
            yield stock_phrase("busy", setup.language)

        setup, pieces, turn = self._engine.runtime.first, list[Samples](), Turn()
        sink = SimulatedSink(lambda samples, _: pieces.append(samples))
        reply = Reply(turn, Marks(anyio.current_time), voice=setup.voice, sink=sink, style=setup.settings, pace=Pace())
        await reply.run(text, from_llm=False)
        if turn.error or not pieces:
            logger.warning("Callers who find no free line will hear a tone, since the voice failed: %s", turn.error)
            return _busy_tone()
        spoken = Resampler(setup.voice.sample_rate, RATE).process(np.concatenate(pieces), last=True)
        return np.pad(spoken, (round(LEAD_S * RATE), 0))


def _busy_tone() -> Samples:
    """For when there is no voice yet. It is the one that most countries use: 425 Hz, half a second on and off."""
    times = np.arange(3 * RATE) / RATE
    tone: Samples = (0.2 * np.sin(2 * np.pi * 425 * times) * (times % 1 >= 0.5)).astype(np.float32)
    return tone
