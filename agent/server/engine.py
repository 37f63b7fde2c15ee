"""What a server adds to the runtime: the count of places, its figures, and draining."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Self

import anyio

from firstword.agent.agent import Agent
from firstword.agent.backends import blaming, listed
from firstword.agent.hearing.transcribers import choose_transcriber
from firstword.agent.hearing.transcribers.whisper import Whisper
from firstword.agent.runtime import Runtime
from firstword.agent.server import capacity
from firstword.agent.server.watching import Watch
from firstword.agent.session import Event, Session, Transport, TurnEnded, UserSpeech
from firstword.agent.session.lifetime import run_session
from firstword.agent.transports import limits
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.contracts import Voice
from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import Turn
from firstword.tts.choose import LOCAL

logger = get_logger(__name__)

FAREWELL_S = 1.0  # of the time to drain, for closing each connection


class Engine(anyio.AsyncContextManagerMixin):
    """Entering it starts to load the models, and does not wait for them. A `private` agent is its owner's own."""

    def __init__(self, agent: Agent, *, private: bool = False) -> None:
        self.runtime = Runtime(agent.description)
        self.runtime.check()
        self.settings, self.voice, self.private = agent.settings, self.runtime.first.voice, private
        if "transcriber" not in agent.description.objects:
            choose_transcriber(self.settings.transcriber)  # a wrong name fails at once
        self.watch = Watch(region=self.settings.region)
        self.on_turn: Callable[[Turn], None] | None = None
        self.ready = False
        self.failure: str | None = None
        """Why the models could not be loaded."""
        self.draining = False
        self.sessions = 0
        self.max_sessions = self.settings.max_sessions or capacity.UNMEASURED
        self.listening_cost = 0.0
        """The further places that a caller takes once they have spoken."""
        self._speakers: set[int] = set()

    @contextmanager
    def admit(self, route: str) -> Iterator[None]:
        """Hold one place, or refuse: this server or another may have one later."""
        if reason := self._why_busy():
            self.watch.refused(route)
            raise Refused("server_busy", reason, status=503)
        self.sessions += 1
        try:
            yield
        finally:
            self.sessions -= 1

    async def converse(
        self, transport: Transport, route: str, *, until: Callable[[Session], Awaitable[None]] | None = None
    ) -> None:
        """Hold the session of a caller who has been admitted. A fault in it ends that session alone."""

        def observe(event: Event) -> None:
            if isinstance(event, UserSpeech):
                self._speakers.add(id(transport))
            elif isinstance(event, TurnEnded):
                self._note(event.turn, route if event.answered else None)

        try:
            await run_session(self.runtime, transport, observer=observe, until=[self._drained, *filter(None, [until])])
        except Exception as error:
            logger.error("A session broke down: %s", describe(error), exc_info=not isinstance(error, FirstwordError))
        finally:
            self._speakers.discard(id(transport))

    def voice_at(self, speed: float, name: str | None = None) -> Voice:
        """A client's speed multiplies the server's."""
        try:
            return self.runtime.first.voice_at(speed, name)
        except FirstwordError as error:
            raise Refused("invalid_value", str(error), "speed") from None

    def report(self, turn: Turn, route: str, last_byte_ms: float | None = None) -> None:
        """A turn that was in no session."""
        self.runtime.record(turn)
        self._note(turn, route, last_byte_ms)

    async def loaded(self) -> None:
        """Wait until the models are warm, or raise what kept them from loading."""
        await self._settled.wait()
        if self.failure:
            raise FirstwordError(self.failure)

    async def drain(self) -> None:
        """Take no more sessions, and give those that are open a fixed time to finish what they are saying."""
        self.draining = True
        self.closing.set()
        with anyio.move_on_after(limits.DRAIN_S):
            while self.sessions:  # noqa: ASYNC110
                await anyio.sleep(0.05)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        self._settled, self.closing = anyio.Event(), anyio.Event()
        with ungrouped():
            async with self.runtime, anyio.create_task_group() as tasks:
                loading = anyio.CancelScope()
                tasks.start_soon(self._start, loading)
                try:
                    yield self
                finally:
                    self.ready = False
                    loading.cancel()

    def _note(self, turn: Turn, route: str | None, last_byte_ms: float | None = None) -> None:
        """Without a route it is in no figure: a greeting waits for no LLM."""
        if route:
            self.watch.note(turn, route=route, last_byte_ms=last_byte_ms)
        try:
            if self.on_turn:
                self.on_turn(turn)
        except (FirstwordError, OSError) as error:  # a full disk is no reason to hang up on anyone
            logger.warning("A turn could not be recorded: %s", describe(error))

    async def _drained(self, session: Session) -> None:
        """Returns once the server is shutting down, and the agent has finished what it was saying."""
        await self.closing.wait()
        with anyio.move_on_after(limits.DRAIN_S - FAREWELL_S):
            while session.state.queue.current:
                await session.state.changed.wait()
        session.interrupt()

    def _why_busy(self) -> str | None:
        if self.draining:
            return "the server is shutting down; connect again in a moment"
        if not self.ready:
            return "the server has not loaded its models yet; wait until /healthz answers 200"
        listening = self.listening_cost * len(self._speakers) if self.sessions >= capacity.FEWEST else 0
        if self.sessions + listening >= self.max_sessions:
            return f"the server is full, with {self.sessions} session(s); try again in a moment"
        return None

    async def _start(self, scope: anyio.CancelScope) -> None:
        with scope:
            await self._load()
            for _ in range(capacity.RETRIES if self.ready and self._measures else 0):
                await anyio.sleep(capacity.RETRY_S)
                if self.max_sessions < capacity.DOUBTFUL and not self.sessions:
                    with suppress(Exception):  # a turn will report what is wrong with the voice
                        self.max_sessions = max(self.max_sessions, await capacity.measured_capacity(self.voice))

    async def _load(self) -> None:
        try:
            await self.runtime.load_hearing()
            await self.runtime.warm()
            if self._measures:
                with blaming(self.voice):
                    self.max_sessions = await capacity.measured_capacity(self.voice)
                if isinstance(transcriber := self.runtime.transcriber, Whisper):
                    self.listening_cost = await capacity.listening_cost(self.voice, transcriber)
            self.ready = True
        except Exception as error:
            self.failure = describe(error)
        self._settled.set()

    @property
    def _measures(self) -> bool:
        """Whether capacity is left to the speed of a voice that runs here."""
        kind = str(listed(self.settings.voice)[0]).strip().partition(":")[0]
        return not self.settings.max_sessions and "voice" not in self.runtime.description.objects and kind in LOCAL
