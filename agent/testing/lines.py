"""The caller's end of a transport."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

import anyio
import numpy as np

from firstword.agent.hearing import SAMPLE_RATE, Frame
from firstword.agent.session import Session, Transport
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.audio.onset import AUDIBLE
from firstword.pipeline.contracts import Samples


class Loudspeaker:
    """Plays audio on arrival or after what is queued, as a client or a carrier would."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._queued: deque[Samples] = deque()
        self._played: list[Samples] = []
        self._at, self._paused = anyio.current_time(), False

    def play(self, samples: Samples) -> None:
        self._catch_up()
        self._queued.append(samples)

    def pause(self, paused: bool = True) -> None:
        self._catch_up()
        self._paused = paused

    def clear(self) -> None:
        self.pause(False)
        self._queued.clear()

    @property
    def played(self) -> Samples:
        """All that has sounded so far, without the gaps."""
        self._catch_up()
        self._played = [np.concatenate([np.zeros(0, np.float32), *self._played])]
        return self._played[0]

    @property
    def queued_s(self) -> float:
        self._catch_up()
        return sum(map(len, self._queued)) / self.sample_rate

    @property
    def sounded_s(self) -> float:
        """How much of what was played was not silence."""
        played, size = self.played, self.sample_rate // 100
        windows = played[: len(played) // size * size].reshape(-1, size)
        return int(np.count_nonzero(np.sqrt(np.square(windows).mean(axis=1)) > AUDIBLE)) / 100

    def _catch_up(self) -> None:
        now = anyio.current_time()
        while self._queued and not self._paused and (due := round((now - self._at) * self.sample_rate)) > 0:
            self._played.append((first := self._queued.popleft())[:due])
            self._at += len(self._played[-1]) / self.sample_rate
            if len(first) > due:
                self._queued.appendleft(first[due:])
        if self._paused or not self._queued:
            self._at = now


class Line(Protocol):
    """A new transport, and a peer at its far end that behaves as the real client or carrier does."""

    @property
    def transport(self) -> Transport: ...

    @property
    def speaker(self) -> Loudspeaker:
        """The peer puts all the audio that it receives here, and clears it when the protocol says so."""

    async def send(self, samples: Samples, /) -> None:
        """Send the 16 kHz audio that the caller has just spoken."""

    async def hang_up(self) -> None: ...


class DirectLine:
    """A line with nothing in between. It is its own transport."""

    def __init__(self, caller: str | None = None) -> None:
        self.caller = caller
        self.transferred_to: str | None = None
        self.transport, self.speaker = self, Loudspeaker(SAMPLE_RATE)
        self.sink = SimulatedSink(lambda samples, _: self.speaker.play(samples), real_time=True)
        self._frames, self._unheard = anyio.create_memory_object_stream[Frame](1000)

    async def run(self, session: Session, /) -> None:
        session.begin()
        async for frame in self._unheard:
            await session.hear(frame)

    async def transfer(self, to: str, /) -> None:
        self.transferred_to = to

    async def send(self, samples: Samples, /) -> None:
        self.sink.position()  # which plays what is due
        await self._frames.send(Frame(samples, anyio.current_time() - len(samples) / SAMPLE_RATE))

    async def hang_up(self) -> None:
        self._frames.close()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator["DirectLine"]:
        with self._frames, self._unheard:
            yield self
