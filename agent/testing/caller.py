"""A scripted caller."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from typing import Any, Self

import anyio
import numpy as np

from firstword.agent.agent import Agent
from firstword.agent.hearing import SAMPLE_RATE
from firstword.agent.runtime import Runtime
from firstword.agent.session import AgentSpeech, Event, HandedOver, Session, ToolRun, TurnEnded
from firstword.agent.session.lifetime import run_session
from firstword.agent.testing.backends import ToneSpeech, ToneVoice, as_json, loudness
from firstword.agent.testing.lines import DirectLine, Line
from firstword.agent.tools.calls import parsed
from firstword.pipeline.contracts import LanguageModel, Samples
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.trace import Turn

PACKET = SAMPLE_RATE // 50
SETTLE_S = 0.4  # of nothing happening, which shows that the agent is done
PATIENCE_S = 600.0


class Caller(anyio.AsyncContextManagerMixin):
    """`async with` calls `agent`, whose models are replaced by stand-ins, and waits until its greeting is over.

    `llm` answers for the agent and for all that it hands over to. `number` is the caller's, and `settings` replace
    the agent's. `line` connects through a transport of your own. With `wait=False`, the caller does not wait for the
    greeting. MCP servers, named voices, the trace and records are left out, unless `settings` name them.
    """

    session: Session
    line: Line

    def __init__(
        self,
        agent: Agent,
        llm: LanguageModel,
        *,
        number: str | None = None,
        line: Callable[[], AbstractAsyncContextManager[Line]] | None = None,
        wait: bool = True,
        **settings: Any,
    ) -> None:
        self.events: list[Event] = []
        self.hung_up = False
        """Whether the session is over."""
        self._speech = ToneSpeech()
        # Without speculation, each of the script's steps answers one request.
        usual: dict[str, Any] = {"voice": ToneVoice(), "voices": {}, "speculate": False, "end_of_turn_model": "off"}
        self._agent = agent.overridden(llm=llm, transcriber=self._speech, **usual | settings)
        left_out: dict[str, Any] = {"trace": None, "record": None, "mcp_servers": []}
        self._agent.settings = replace(self._agent.settings, **{k: v for k, v in left_out.items() if k not in settings})
        self._connect = line or (lambda: DirectLine(number).connected())
        self._wait, self._connects_mcp = wait, "mcp_servers" in settings
        self._outlasted_the_test = False
        self._unsent: Samples = np.zeros(0, np.float32)

    @property
    def heard(self) -> list[str]:
        """What has been played of each thing that the agent said, holding phrases included."""
        ended = (each.response for each in self.events if isinstance(each, AgentSpeech) and each.state == "ended")
        return [response.turn.heard for response in ended if response.turn.heard]

    @property
    def turns(self) -> list[Turn]:
        return [each.turn for each in self.events if isinstance(each, TurnEnded)]

    @property
    def calls(self) -> list[tuple[str, Any]]:
        """The name and the arguments of each tool call that was run."""
        started = (each.call for each in self.events if isinstance(each, ToolRun) and each.result is None)
        return [(call.name, parsed(call.arguments)) for call in started]

    async def says(self, text: str, *, wait: bool = True) -> None:
        """Speak and, unless `wait` is false, listen until the agent is done."""
        self._unsent = np.concatenate([self._unsent, self._speech.audio(text)])
        await self._until(lambda: not len(self._unsent), "the line took no audio")
        if wait:
            await self.listens()

    async def types(self, text: str, *, wait: bool = True) -> None:
        self.session.reply(text)
        if wait:
            await self.listens()

    async def presses(self, keys: str, *, wait: bool = True) -> None:
        for key in keys:
            self.session.press(key)
        if wait:
            await self.listens()

    async def interrupts(self, text: str, *, after_s: float = 2.0, wait: bool = True) -> None:
        """Speak once the agent has been speaking for `after_s`."""
        await self._until(lambda: self._speaking_since() is not None, "the agent never spoke")
        await anyio.sleep_until((self._speaking_since() or 0) + after_s)
        await self.says(text, wait=wait)

    async def stays_silent(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def listens(self) -> None:
        """Wait until the agent has nothing more to say. A tool may still be at work in the background."""
        busy_at = anyio.current_time()

        def is_done() -> bool:
            nonlocal busy_at
            if self.session.ending or self.session.state.queue.busy:
                busy_at = anyio.current_time()
            return anyio.current_time() > busy_at + SETTLE_S

        await self._until(is_done, "the agent never fell silent")

    async def hangs_up(self) -> None:
        await self.line.hang_up()
        await self._until(lambda: False, "the session outlived its caller")

    def assert_heard(self, text: str) -> None:
        _require(text.casefold() in " ".join(self.heard).casefold(), f"did not hear {text!r}, but {self.heard}")

    def assert_not_heard(self, text: str) -> None:
        _require(text.casefold() not in " ".join(self.heard).casefold(), f"heard {text!r}, in {self.heard}")

    def assert_called(self, name: str, /, **arguments: Any) -> None:
        """With these arguments, among any others."""
        made = (given for called, given in self.calls if called == name and isinstance(given, dict))
        found = any(as_json(arguments).items() <= given.items() for given in made)
        _require(found, f"{name} was not called with {arguments}; the calls were {self.calls}")

    def assert_not_called(self, name: str, /) -> None:
        _require(all(called != name for called, _ in self.calls), f"{name} was called: {self.calls}")

    def assert_handed_over(self, agent: Agent) -> None:
        to = [each.agent for each in self.events if isinstance(each, HandedOver)]
        _require(agent in to, f"the caller was not handed over to {agent.name or agent}, but to {[a.name for a in to]}")

    def assert_hung_up(self) -> None:
        _require(self.hung_up and not self._outlasted_the_test, "the session had not ended")

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        runtime = Runtime(self._agent.description)
        runtime.speech_probability, runtime.connects_mcp = lambda: loudness, self._connects_mcp
        with ungrouped():
            async with runtime, self._connect() as self.line, anyio.create_task_group() as tasks:
                await runtime.warm()
                await runtime.load_hearing()
                await tasks.start(self._call, runtime)
                tasks.start_soon(self._speak)
                if self._wait:
                    await self.listens()
                yield self
                if not self.hung_up:
                    self._outlasted_the_test = not self.session.ending
                    await self.hangs_up()
                tasks.cancel_scope.cancel()

    async def _call(self, runtime: Runtime, *, task_status: anyio.abc.TaskStatus[None]) -> None:
        async def started(session: Session) -> None:
            self.session = session
            task_status.started()
            await anyio.sleep_forever()

        await run_session(runtime, self.line.transport, observer=self.events.append, until=[started])
        self.hung_up = True

    async def _speak(self) -> None:
        """Like a microphone, it sends silence too."""
        at = anyio.current_time()
        while True:
            await anyio.sleep_until(at := at + PACKET / SAMPLE_RATE)
            if self.hung_up:
                return
            packet, self._unsent = self._unsent[:PACKET], self._unsent[PACKET:]
            try:
                await self.line.send(np.concatenate([packet, np.zeros(PACKET - len(packet), np.float32)]))
            except (anyio.ClosedResourceError, anyio.BrokenResourceError):
                return

    def _speaking_since(self) -> float | None:
        current = self.session.state.queue.current
        return current.first_sound_at if current else None

    async def _until(self, condition: Callable[[], bool], otherwise: str) -> None:
        deadline = anyio.current_time() + PATIENCE_S
        while not (self.hung_up or condition()):
            _require(anyio.current_time() < deadline, otherwise)
            await anyio.sleep(PACKET / SAMPLE_RATE)


def _require(holds: bool, otherwise: str) -> None:
    __tracebackhide__ = True  # pytest then points at the test's own line
    if not holds:
        raise AssertionError(otherwise)
