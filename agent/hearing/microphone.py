"""A real microphone, through PortAudio."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Self

import anyio

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.audio.device_stream import DeviceStream
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.clock import thread_clock
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

BLOCK_S = 0.01
POLL_S = 0.004
MOST_BLOCKS = 1000
RETRY_S = 0.5
RETURNS_WITHIN_S = 20.0

logger = get_logger(__name__)


class Microphone:
    """Records from `device`: part of a name, an index, or None for the default.

    If the device is unplugged, the frames stop until it is back. After 20 seconds without it, reading fails.
    """

    def __init__(self, device: str | int | None = None) -> None:
        self._stream = DeviceStream("input", device, self._take, rate=SAMPLE_RATE, block_s=BLOCK_S)
        self._blocks: deque[tuple[Samples, int, float]] = deque(maxlen=MOST_BLOCKS)

    @property
    def name(self) -> str:
        return self._stream.name

    async def __aenter__(self) -> Self:
        self._clock = thread_clock()
        self._blocks.clear()
        await self._stream.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.close()

    async def __aiter__(self) -> AsyncIterator[Frame]:
        resampler, resampled_rate = Resampler(SAMPLE_RATE, SAMPLE_RATE), SAMPLE_RATE
        while True:
            while self._blocks:
                samples, rate, at = self._blocks.popleft()
                if rate != resampled_rate:
                    resampler, resampled_rate = Resampler(rate, SAMPLE_RATE), rate
                yield Frame(resampler.process(samples), at)
            if not self._stream.alive:
                await self._reconnect()
            await anyio.sleep(POLL_S)

    async def _reconnect(self) -> None:
        name, told = self.name, False
        with anyio.move_on_after(RETURNS_WITHIN_S):
            while True:
                await anyio.sleep(RETRY_S)  # first, since the speaker may only be having the devices listed anew
                if self._blocks:
                    if told:
                        logger.warning("Listening again, through %r", self.name)
                    return
                if not told:
                    told = True
                    logger.warning("The microphone %r has stopped; waiting for it to be plugged in again", name)
                if not self._stream.alive:
                    self._stream.reopen(rescan=True)
                    with suppress(FirstwordError):
                        await self._stream.settled()
        raise FirstwordError(f"the microphone {name!r} stopped; reconnect it, and start again")

    def _take(self, block: Samples, frames: int, times: Any, status: Any) -> None:
        """Runs on PortAudio's thread."""
        age, rate = times.currentTime - times.inputBufferAdcTime, self._stream.rate
        if not times.inputBufferAdcTime or not 0 <= age < 1:  # some host APIs report nothing, or nonsense
            age = 0.0
        self._blocks.append((block[:, 0].copy(), rate, self._clock() - max(age, frames / rate)))
