"""Keeps connections to one vendor warm, and lends each to one phrase at a time.

A connection whose phrase was cut off is closed, never reused. That stops the vendor, and no stale audio can reach
a later phrase. Another is already open, and the next is opened in the background.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

import anyio
from anyio.abc import TaskGroup

from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.net import Dropped
from firstword.pipeline.net.http import tls_context
from firstword.pipeline.net.retries import Backoff, resending_if_stale
from firstword.pipeline.trace import stage
from firstword.tts.cloud.synthesis import Synthesis
from firstword.tts.cloud.vendors import VoiceService

WARM = 2  # one to speak on, and one for the next phrase or for the reply after an interruption
MOST_IDLE = 8
SECOND_CHANCE_S = 0.025  # how long a turn waits for a vendor that is known to be down
RETRY_S = (0.25, 15.0)
SHORT_LIFE_S = 4.0


class VoiceConnection(ABC):
    """One connection. `run` owns it, from its opening to its end."""

    continues: ClassVar[bool] = False
    """Whether the rest of a sentence sounds better on the connection that began it."""

    def __init__(self, pool: "Pool", speed: float) -> None:
        self.pool, self.service, self.speed = pool, pool.service, speed
        self.scope = anyio.CancelScope()
        self.settled = anyio.Event()
        """Set once it is open, or has failed."""
        self.fault: FirstwordError | None = None
        self.in_use = False

    @property
    def at_its_limit(self) -> bool:
        """Whether another phrase might break one of the vendor's limits."""
        return False

    def fits(self, speed: float) -> bool:
        return True

    def opened(self) -> None:
        self.pool.down = None
        self.settled.set()

    @abstractmethod
    async def run(self) -> None:
        """Connect, call `opened`, measure the round trip, and keep the connection alive."""

    @abstractmethod
    async def say(self, synthesis: Synthesis) -> None:
        """Set its `sent`, and return once all of its audio has come."""


class Pool:
    def __init__(self, service: VoiceService, kind: type[VoiceConnection], speed: float) -> None:
        self.service = service
        self.round_trips: deque[float] = deque(maxlen=5)
        self.tls = tls_context(service)
        self.down: FirstwordError | None = None
        """Why the latest connection could not be opened."""
        self.language: str | None = None
        """The voice's, once a server that describes its voices has done so."""
        self._kind, self._speed = kind, speed
        self._connections: list[VoiceConnection] = []
        self._resting = False
        self._rests = Backoff(*RETRY_S)

    async def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._top_up()
        for connection in list(self._connections):
            await connection.settled.wait()

    @contextmanager
    def reply(self) -> Iterator["ReplyRequests"]:
        if self.down and not self._free(self._speed):
            self._open(self._speed)  # it may be back by the time that the first phrase is written
        requests = ReplyRequests(self)
        try:
            yield requests
        finally:
            if requests.kept:
                self.close(requests.kept)

    def is_ready(self, speed: float) -> bool:
        connection = self._free(speed)
        return connection is not None and connection.settled.is_set()

    async def take(self, speed: float) -> VoiceConnection:
        if self.down and not self.is_ready(speed):
            with anyio.move_on_after(SECOND_CHANCE_S), stage("connect"):
                await (self._free(speed) or self._open(speed)).settled.wait()
            if not self.is_ready(speed) and self.down:
                raise FirstwordError(str(self.down))
        connection = self._free(speed) or self._open(speed)
        connection.in_use = True
        if not connection.settled.is_set():
            try:
                with stage("connect"):
                    await connection.settled.wait()
            except BaseException:
                connection.in_use = False
                raise
        if connection.fault:
            raise connection.fault
        return connection

    def give_back(self, connection: VoiceConnection) -> None:
        connection.in_use = False
        self._rests.reset()
        idle = [each for each in self._connections if not each.in_use]
        if connection.at_its_limit or len(idle) > MOST_IDLE:
            self.close(connection if connection.at_its_limit else idle[0])

    def close(self, connection: VoiceConnection) -> None:
        connection.scope.cancel()
        if connection in self._connections:
            self._connections.remove(connection)
            self._top_up()

    def _free(self, speed: float) -> VoiceConnection | None:
        free = [
            connection
            for connection in self._connections
            if not (connection.in_use or connection.fault) and connection.fits(speed)
        ]
        return max(free, key=lambda connection: connection.settled.is_set(), default=None)

    def _top_up(self) -> None:
        if not self._resting and not self._tasks.cancel_scope.cancel_called:
            for _ in range(WARM - sum(connection.fits(self._speed) for connection in self._connections)):
                self._open(self._speed)

    def _open(self, speed: float) -> VoiceConnection:
        connection = self._kind(self, speed)
        self._connections.append(connection)
        self._tasks.start_soon(self._run, connection)
        return connection

    async def _run(self, connection: VoiceConnection) -> None:
        began = anyio.current_time()
        with connection.scope:
            try:
                with ungrouped():
                    await connection.run()
            except FirstwordError as fault:
                connection.fault = fault
            except Exception as error:  # from the network, TLS or a proxy
                connection.fault = self.service.unreachable(f"does not answer ({describe(error)})")
        if not connection.settled.is_set():
            self.down = connection.fault or self.down
            connection.settled.set()
        if connection in self._connections:
            self._connections.remove(connection)
            if anyio.current_time() - began > SHORT_LIFE_S:
                self._rests.reset()
            elif not self._resting:
                await self._rest()
            self._top_up()

    async def _rest(self) -> None:
        """A vendor that refuses connections, or drops them at once, is tried less and less often."""
        self._resting = True
        await self._rests.wait()
        self._resting = False


class ReplyRequests:
    """One reply's use of the pool."""

    def __init__(self, pool: Pool) -> None:
        self.kept: VoiceConnection | None = None
        self._pool = pool
        self._previous: Synthesis | None = None
        self._continuing = False

    async def fetch(self, synthesis: Synthesis) -> None:
        previous, self._previous = self._previous, synthesis
        if previous and (self._continuing or not self._pool.is_ready(synthesis.speed)):
            await previous.fetched.wait()
        with synthesis.fetching():
            await resending_if_stale(partial(self._send, synthesis))

    async def _send(self, synthesis: Synthesis) -> None:
        was_idle = self.kept is not None or self._pool.is_ready(synthesis.speed)
        connection, self.kept = self.kept or await self._pool.take(synthesis.speed), None
        try:
            await self._say(connection, synthesis)
        except Dropped as error:
            error.was_idle = was_idle and not synthesis.received
            raise

    async def _say(self, connection: VoiceConnection, synthesis: Synthesis) -> None:
        service = self._pool.service
        self._continuing = continuing = connection.continues and not synthesis.phrase.final
        try:
            with ungrouped(), anyio.move_on_after(service.vendor.patience_s) as synthesis.patience:
                async with anyio.create_task_group() as tasks:
                    # Load only ever lengthens a measured round trip.
                    tasks.start_soon(synthesis.time, min(self._pool.round_trips, default=0))
                    await connection.say(synthesis)
                    synthesis.end()
            if synthesis.patience.cancelled_caught:
                raise service.unreachable(f"sent no audio for {service.vendor.patience_s:g} s")
        except BaseException:
            self._pool.close(connection)
            raise
        if continuing:
            self.kept = connection
        else:
            self._pool.give_back(connection)
