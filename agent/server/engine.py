"""What the sessions share: one copy of each model, the count of places, and the record of turns."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Self

import anyio

from firstword.agent import extras
from firstword.agent.backends import Backends, blaming, label, listed, llm_for, voice_for
from firstword.agent.hearing import silero
from firstword.agent.hearing.transcribers import Transcriber, choose_transcriber
from firstword.agent.history import History
from firstword.agent.recording import recording
from firstword.agent.server import capacity, limits
from firstword.agent.server.refusals import Refused
from firstword.agent.server.watching import Watch
from firstword.agent.settings import Settings
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import ChangesSpeed, LanguageModel, Voice
from firstword.pipeline.delivery import require_voice
from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import Turn
from firstword.tts.choose import LOCAL

logger = get_logger(__name__)


class Engine(anyio.AsyncContextManagerMixin):
    """Entering it starts to load the models, and does not wait for them."""

    def __init__(
        self,
        settings: Settings,
        llm: LanguageModel | None = None,
        voice: Voice | None = None,
        transcriber: Transcriber | None = None,
    ) -> None:
        self.settings = settings
        self.llm = llm or llm_for(settings)
        self.voice = voice or voice_for(settings)
        self.transcriber = transcriber or choose_transcriber(settings.transcriber)  # a wrong name fails at once
        self.watch = Watch(region=settings.region)
        self.on_turn: Callable[[Turn], None] | None = None
        self.ready = False
        self.failure: str | None = None
        """Why the models could not be loaded."""
        self.draining = False
        self.sessions = 0
        self.max_sessions = settings.max_sessions or capacity.UNMEASURED
        given = {"llm": llm, "voice": voice, "transcriber": transcriber}
        self._objects = {name: label(backend) for name, backend in given.items() if backend}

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

    def voice_at(self, speed: float) -> Voice:
        """A client's speed multiplies the server's."""
        if speed == 1:
            return self.voice
        if not isinstance(self.voice, ChangesSpeed):
            raise Refused("invalid_value", "this server's voice has only one speed; leave speed out", "speed")
        try:
            return self.voice.at_speed(speed * self.settings.speed)
        except FirstwordError as error:
            raise Refused("invalid_value", str(error), "speed") from None

    def report(self, turn: Turn, route: str, last_byte_ms: float | None = None) -> None:
        self.watch.note(turn, route=route, last_byte_ms=last_byte_ms)
        try:
            self._record(turn)
            if self.on_turn:
                self.on_turn(turn)
        except (FirstwordError, OSError) as error:  # a full disk is no reason to hang up on anyone
            logger.warning("A turn could not be recorded: %s", describe(error))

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
        labels = {name: text for name, text in self._objects.items() if name != "transcriber"}
        with ungrouped(), recording(self.settings, **labels) as self._record:
            async with anyio.create_task_group() as tasks:
                backends = Backends(tasks, self.settings)
                loading = anyio.CancelScope()
                tasks.start_soon(self._start, backends, loading)
                try:
                    yield self
                finally:
                    self.ready = False
                    loading.cancel()
                    backends.close()

    def _why_busy(self) -> str | None:
        if self.draining:
            return "the server is shutting down; connect again in a moment"
        if not self.ready:
            return "the server has not loaded its models yet; wait until /healthz answers 200"
        if self.sessions >= self.max_sessions:
            return f"the server is full, with {self.max_sessions} session(s); try again in a moment"
        return None

    async def _start(self, backends: Backends, scope: anyio.CancelScope) -> None:
        with scope:
            await self._load(backends)
            for _ in range(capacity.RETRIES if self.ready and self._measures else 0):
                await anyio.sleep(capacity.RETRY_S)
                if self.max_sessions < capacity.DOUBTFUL and not self.sessions:
                    with suppress(Exception):  # a turn will report what is wrong with the voice
                        self.max_sessions = max(self.max_sessions, await capacity.measured_capacity(self.voice))

    async def _load(self, backends: Backends) -> None:
        try:
            await backends.open(self.llm, self.voice)
            require_voice(self.voice, f"the voice {label(self.voice)}")
            if "transcriber" not in self._objects:
                self.transcriber = choose_transcriber(self.settings.transcriber, language=self.voice.language)
            await backends.open(self.transcriber)
            await self._warm()
            self.ready = True
        except Exception as error:
            self.failure = describe(error)
        self._settled.set()

    async def _warm(self) -> None:
        """First uses are slow, and would hold up every session."""
        silero.speech_probability()
        Resampler(1, 1)
        await extras.warm(self.llm, self.voice, History(self.settings.system, 0).messages)
        if self._measures:
            with blaming(self.voice):
                self.max_sessions = await capacity.measured_capacity(self.voice)

    @property
    def _measures(self) -> bool:
        """Whether capacity is left to the speed of a voice that runs here."""
        kind = str(listed(self.settings.voice)[0]).strip().partition(":")[0]
        return not self.settings.max_sessions and "voice" not in self._objects and kind in LOCAL
