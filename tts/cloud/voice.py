"""The one voice behind every vendor: each phrase is a request on a warm connection."""

import copy
from collections.abc import AsyncIterable
from importlib import import_module
from typing import TYPE_CHECKING, Self

import anyio

from firstword.pipeline.contracts import Accepts, Phrase, Speech
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.inference import workers
from firstword.tts.cloud.vendors import SAMPLE_RATE, Service
from firstword.tts.timing import checked_speed

if TYPE_CHECKING:
    from firstword.tts.cloud.pool import Pool


class CloudVoice:
    sample_rate = SAMPLE_RATE
    longest_phrase = 400  # far inside every vendor's limit

    def __init__(self, service: Service, speed: float) -> None:
        self.language = service.language
        self.accepts: Accepts = "sentences" if service.vendor.whole_sentences else "phrases"
        self._service = service
        self._speed = checked_speed(speed, service.vendor.speeds, service.vendor.name)
        self._pool: Pool | None = None

    async def __aenter__(self) -> Self:
        """A vendor that is down is no error here: it may come back, and a fallback may stand in until then."""
        pool = await workers.load(self._make_pool)
        self._tasks = await anyio.create_task_group().__aenter__()
        try:
            await pool.start(self._tasks)
        except BaseException:
            await self.__aexit__()
            raise
        self._pool = pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool = None
        self._tasks.cancel_scope.cancel()
        # Shown the caller's exception, the task group would wrap it in an exception group.
        await self._tasks.__aexit__(None, None, None)

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        from firstword.tts.cloud.utterance import Utterance

        if (pool := self._pool) is None:
            raise RuntimeError("enter this voice with `async with` before using it")
        previous = None
        with ungrouped(), pool.reply() as line:
            async with anyio.create_task_group() as tasks:
                async for phrase in phrases:
                    utterance = Utterance(self._service, phrase, self._speed)
                    tasks.start_soon(line.fetch, utterance)
                    if previous:
                        await previous.played.wait()
                    tasks.start_soon(utterance.play, speech)
                    await utterance.until_next_is_due(speech)
                    previous = utterance

    def _make_pool(self) -> "Pool":
        from firstword.tts.cloud.pool import Pool

        module, name = self._service.vendor.dialect.split(".")
        return Pool(self._service, getattr(import_module(f"{__package__}.{module}"), name), self._speed)


class AdjustableVoice(CloudVoice):
    def at_speed(self, speed: float, /) -> Self:
        other = copy.copy(self)
        other._speed = checked_speed(speed, self._service.vendor.speeds, self._service.vendor.name)
        return other
