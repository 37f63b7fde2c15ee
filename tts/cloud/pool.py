"""Keeps connections to one vendor warm, and lends each to one phrase at a time.

A connection whose phrase was cut off is closed, never reused. That stops the vendor, and no stale audio can reach
a later phrase. Another is already open, and the next is opened in the background.
"""

import ssl
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import anyio
from anyio.abc import TaskGroup

from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.trace import stage
from firstword.tts.cloud.utterance import Utterance
from firstword.tts.cloud.vendors import Service

WARM = 2  # one to speak on, and one for the next phrase or for the reply after an interruption
MOST_IDLE = 8
SECOND_CHANCE_S = 0.025  # how long a turn waits for a vendor that is known to be down
RETRY_S = (0.25, 15.0)
SHORT_LIFE_S = 4.0
MOST_TRIES = 3


class Dropped(FirstwordError):
    """The connection ended with no word of why."""


class Connection(ABC):
    """One connection. `run` owns it, from its opening to its end."""

    continues: ClassVar[bool] = False
    """Whether the rest of a sentence sounds better on the connection that began it."""

    def __init__(self, pool: "Pool", speed: float) -> None:
        self.pool, self.service, self.speed = pool, pool.service, speed
        self.scope = anyio.CancelScope()
        self.settled = anyio.Event()
        """Set once it is open, or has failed."""
        self.fault: FirstwordError | None = None
        self.lent = False

    @property
    def spent(self) -> bool:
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
    async def say(self, utterance: Utterance) -> None:
        """Set its `sent`, and return once all of its audio has come."""


class Pool:
    def __init__(self, service: Service, kind: type[Connection], speed: float) -> None:
        self.service = service
        self.round_trips: deque[float] = deque(maxlen=5)
        self.tls = _tls_context(service)
        self.down: FirstwordError | None = None
        """Why the latest connection could not be opened."""
        self._kind, self._speed = kind, speed
        self._connections: list[Connection] = []
        self._resting = False
        self._rest_s = RETRY_S[0]

    async def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._top_up()
        for connection in list(self._connections):
            await connection.settled.wait()

    @contextmanager
    def reply(self) -> Iterator["Line"]:
        if self.down and not self._free(self._speed):
            self._open(self._speed)  # it may be back by the time that the first phrase is written
        line = Line(self)
        try:
            yield line
        finally:
            if line.kept:
                self.close(line.kept)

    def is_ready(self, speed: float) -> bool:
        connection = self._free(speed)
        return connection is not None and connection.settled.is_set()

    async def take(self, speed: float) -> Connection:
        if self.down and not self.is_ready(speed):
            with anyio.move_on_after(SECOND_CHANCE_S), stage("connect"):
                await (self._free(speed) or self._open(speed)).settled.wait()
            if not self.is_ready(speed) and self.down:
                raise FirstwordError(str(self.down))
        connection = self._free(speed) or self._open(speed)
        connection.lent = True
        if not connection.settled.is_set():
            try:
                with stage("connect"):
                    await connection.settled.wait()
            except BaseException:
                connection.lent = False
                raise
        if connection.fault:
            raise connection.fault
        return connection

    def give_back(self, connection: Connection) -> None:
        connection.lent, self._rest_s = False, RETRY_S[0]
        idle = [each for each in self._connections if not each.lent]
        if connection.spent or len(idle) > MOST_IDLE:
            self.close(connection if connection.spent else idle[0])

    def close(self, connection: Connection) -> None:
        connection.scope.cancel()
        if connection in self._connections:
            self._connections.remove(connection)
            self._top_up()

    def _free(self, speed: float) -> Connection | None:
        free = [
            connection
            for connection in self._connections
            if not (connection.lent or connection.fault) and connection.fits(speed)
        ]
        return max(free, key=lambda connection: connection.settled.is_set(), default=None)

    def _top_up(self) -> None:
        if not self._resting and not self._tasks.cancel_scope.cancel_called:
            for _ in range(WARM - sum(connection.fits(self._speed) for connection in self._connections)):
                self._open(self._speed)

    def _open(self, speed: float) -> Connection:
        connection = self._kind(self, speed)
        self._connections.append(connection)
        self._tasks.start_soon(self._hold, connection)
        return connection

    async def _hold(self, connection: Connection) -> None:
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
                self._rest_s = RETRY_S[0]
            elif not self._resting:
                await self._rest()
            self._top_up()

    async def _rest(self) -> None:
        """A vendor that refuses connections, or drops them at once, is tried less and less often."""
        self._resting = True
        await anyio.sleep(self._rest_s)
        self._resting, self._rest_s = False, min(2 * self._rest_s, RETRY_S[1])


class Line:
    """One reply's use of the pool."""

    def __init__(self, pool: Pool) -> None:
        self.kept: Connection | None = None
        self._pool = pool
        self._previous: Utterance | None = None
        self._continuing = False

    async def fetch(self, utterance: Utterance) -> None:
        previous, self._previous = self._previous, utterance
        if previous and (self._continuing or not self._pool.is_ready(utterance.speed)):
            await previous.fetched.wait()
        with utterance.fetching():
            for tries in range(1, MOST_TRIES + 1):
                was_idle = self.kept is not None or self._pool.is_ready(utterance.speed)
                connection, self.kept = self.kept or await self._pool.take(utterance.speed), None
                try:
                    await self._say(connection, utterance)
                    return
                except Dropped:
                    # The vendor may have closed an idle connection just as the request left.
                    if utterance.received or not was_idle or tries == MOST_TRIES:
                        raise

    async def _say(self, connection: Connection, utterance: Utterance) -> None:
        service = self._pool.service
        self._continuing = continuing = connection.continues and not utterance.phrase.final
        try:
            with ungrouped(), anyio.move_on_after(service.vendor.patience_s) as utterance.patience:
                async with anyio.create_task_group() as tasks:
                    # Load only ever lengthens a measured round trip.
                    tasks.start_soon(utterance.time, min(self._pool.round_trips, default=0))
                    await connection.say(utterance)
                    utterance.end()
            if utterance.patience.cancelled_caught:
                raise service.unreachable(f"sent no audio for {service.vendor.patience_s:g} s")
        except BaseException:
            self._pool.close(connection)
            raise
        if continuing:
            self.kept = connection
        else:
            self._pool.give_back(connection)


def _tls_context(service: Service) -> ssl.SSLContext | None:
    """Made once and off the event loop, since reading the certificates is slow."""
    if not service.url.startswith("https"):
        return None
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise service.failure(f"cannot be used ({describe(error)})", "check the certificate variables") from None
