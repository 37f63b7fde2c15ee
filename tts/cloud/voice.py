"""The one voice behind every vendor: each phrase is a request on a warm connection."""

import copy
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Self

import anyio

from firstword.pipeline.contracts import Accepts, Phrase, Speech
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.inference import workers
from firstword.pipeline.net.background import background_tasks
from firstword.tts.cloud.vendors import SAMPLE_RATE, VoiceService
from firstword.tts.timing import checked_speed

if TYPE_CHECKING:
    from firstword.tts.cloud.pool import Pool


class CloudVoice(anyio.AsyncContextManagerMixin):
    sample_rate = SAMPLE_RATE
    longest_phrase = 400  # far inside every vendor's limit

    def __init__(self, service: VoiceService, speed: float) -> None:
        self.language = service.language
        self.accepts: Accepts = "sentences" if service.vendor.whole_sentences else "phrases"
        self._service = service
        self._speed = checked_speed(speed, service.vendor.speeds, service.vendor.name)
        self._pool: Pool | None = None

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        """A vendor that is down is no error here: it may come back, and a fallback may stand in until then."""
        pool = await workers.load(self._make_pool)
        async with background_tasks() as tasks:
            await pool.start(tasks)
            self._pool, self.language = pool, pool.language or self.language
            try:
                yield self
            finally:
                self._pool = None

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        from firstword.tts.cloud.synthesis import Synthesis

        if (pool := self._pool) is None:
            raise RuntimeError("enter this voice with `async with` before using it")
        previous = None
        with ungrouped(), pool.reply() as requests:
            async with anyio.create_task_group() as tasks:
                async for phrase in phrases:
                    synthesis = Synthesis(self._service, phrase, self._speed)
                    tasks.start_soon(requests.fetch, synthesis)
                    if previous:
                        await previous.played.wait()
                    tasks.start_soon(synthesis.play, speech)
                    await synthesis.until_next_is_due(speech)
                    previous = synthesis

    def _make_pool(self) -> "Pool":
        from firstword.tts.cloud.pool import Pool

        module, name = self._service.vendor.dialect.split(".")
        return Pool(self._service, getattr(import_module(f"{__package__}.{module}"), name), self._speed)


class AdjustableVoice(CloudVoice):
    def at_speed(self, speed: float, /) -> Self:
        other = copy.copy(self)
        other._speed = checked_speed(speed, self._service.vendor.speeds, self._service.vendor.name)
        return other
