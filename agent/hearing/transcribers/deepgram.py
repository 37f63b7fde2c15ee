"""Deepgram's streaming transcriber. Audio is sent while the user speaks, so the pause waits only for a Finalize."""

import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Self

import anyio
from anyio.abc import TaskGroup

from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference import workers
from firstword.pipeline.net import Service
from firstword.pipeline.net.background import background_tasks

if TYPE_CHECKING:
    from firstword.agent.hearing.transcribers.deepgram_stream import Stream


class DeepgramTranscriber(anyio.AsyncContextManagerMixin):
    """Each utterance has a socket of its own, so that late words cannot stray into the next. One is kept ready."""

    def __init__(self, service: Service, language: str) -> None:
        self._service = service
        self._language = language
        self._tasks: TaskGroup | None = None
        self._fed = bytearray()
        self._utterance: Stream | None = None
        self._owner = self  # of the sockets

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        await workers.load(lambda: importlib.import_module(f"{__package__}.deepgram_stream"))
        async with background_tasks() as self._tasks:
            try:
                self._spare = self._open()
                yield self
            finally:
                self.begin()
                self._tasks = None

    def fork(self) -> "DeepgramTranscriber":
        forked = DeepgramTranscriber(self._service, self._language)
        forked._owner = self._owner
        return forked

    def begin(self) -> None:
        if self._utterance is not None:
            self._utterance.close()
        self._fed, self._utterance = bytearray(), None

    def feed(self, samples: Samples, /) -> None:
        self._fed += to_pcm(samples)
        self._utterance = self._utterance or self._owner._take()
        self._utterance.extend_to(self._fed)

    async def __call__(self, samples: Samples, /) -> str:
        if not (pcm := to_pcm(samples)):
            return ""
        if self._utterance is None or not (pcm.startswith(self._fed) or self._fed.startswith(pcm)):
            alone = self._owner._take()
            try:
                return await alone.transcribe(pcm)
            finally:
                alone.close()
        if self._utterance.ended:  # it broke while the user spoke; a new one is sent everything again
            self._utterance = self._owner._take()
        return await self._utterance.transcribe(pcm)

    def _take(self) -> "Stream":
        following = self._open()
        stream, self._spare = self._spare, following
        return self._open() if stream.ended else stream

    def _open(self) -> "Stream":
        from firstword.agent.hearing.transcribers.deepgram_stream import Stream

        if self._tasks is None:
            raise RuntimeError("enter this transcriber with `async with` before using it")
        stream = Stream(self._service, self._language)
        self._tasks.start_soon(stream.run)
        return stream
