"""The loaded models, connections and MCP servers of an agent and its colleagues. All their sessions share them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import anyio

from firstword.agent import user_code
from firstword.agent.backends import Backends, label, listed, llm_for, members, voice_for
from firstword.agent.description import Description, Hooks
from firstword.agent.llm.capabilities import prepare, takes_tools
from firstword.agent.llm.local import TOOL_LLM, LocalLLM
from firstword.agent.settings import Settings
from firstword.agent.tools import Tool
from firstword.pipeline.contracts import ChangesSpeed, LanguageModel, Message, Prepares, Samples, Voice, Warms
from firstword.pipeline.errors import FirstwordError, ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import Turn
from firstword.tts.choose import DEFAULT_VOICE, named_voices

if TYPE_CHECKING:
    from firstword.agent.agent import Agent
    from firstword.agent.hearing.smart_turn import SmartTurn
    from firstword.agent.hearing.transcribers import Transcriber

logger = get_logger(__name__)

# Agents that agree on these share one backend.
LLM_SETTINGS = ("llm", "model", "max_tokens", "temperature", "llm_parameters", "llm_headers", "llm_deadline_ms")
VOICE_SETTINGS = ("voice", "language", "speed", "phrase_cache_mb", "voice_deadline_ms")
PREPARE_S = 90.0  # a server may have to load its model


@dataclass(eq=False)
class Setup:
    """One agent, with the settings in force for it and its backends."""

    agent: Agent
    settings: Settings
    hooks: Hooks
    llm: LanguageModel | None
    voice: Voice
    tools: dict[str, Tool]
    voices: dict[str, Voice]
    """Those that a caller may choose in place of `voice`."""
    loaded: bool = False

    @property
    def language(self) -> str:
        return self.settings.language or self.voice.language

    @property
    def embedded_llm(self) -> bool:
        return any(isinstance(llm, LocalLLM) for llm in members(self.llm)[:1])

    @property
    def all_voices(self) -> list[Voice]:
        return list({id(voice): voice for voice in (self.voice, *self.voices.values())}.values())

    def voice_at(self, speed: float, name: str | None = None) -> Voice:
        """`speed` multiplies the agent's own."""
        voice = self.voices.get(name or "", self.voice)
        if speed == 1:
            return voice
        if not isinstance(voice, ChangesSpeed):
            raise FirstwordError("this server's voice has only one speed; leave speed out")
        return voice.at_speed(speed * self.settings.speed)

    async def prepare(self, messages: list[Message], tools: list[dict[str, Any]], limit_s: float = PREPARE_S) -> None:
        if isinstance(self.llm, Prepares):
            what = f"the backend {label(self.llm)}"
            await user_code.limited(what, limit_s, partial(prepare, self.llm, messages, tools))


class Runtime(anyio.AsyncContextManagerMixin):
    """Making one checks the backends' names. Entering it opens the trace, and loads nothing."""

    def __init__(self, description: Description) -> None:
        self.description, self.settings = description, description.settings
        self.transcriber: Transcriber | None = None
        self.end_of_turn: SmartTurn | None = None
        self.speech_probability: Callable[[], Callable[[Samples], float]] = _silero
        self.connects_mcp = True
        self._loaded: set[int] = set()
        self._made: dict[str, Any] = {}
        self.first = self._setup(description)
        self._setups = {id(description.agent): self.first}

    def setup_for(self, agent: Agent) -> Setup:
        """`agent` as a session has it after a hand-over. One that was made for a single caller is not kept."""
        description = agent.description
        if setup := self._setups.get(id(description.agent)):
            return setup
        setup = self._setup(description.after(self.description))
        if setup.voice is not self.first.voice:  # a voice of its own is how the caller knows of the hand-over
            setup.voices = {}
        if not setup.settings.mcp_servers and {id(setup.llm), *map(id, setup.all_voices)} <= self._loaded:
            self._finish_loading(setup)
        return setup

    def all_setups(self) -> list[Setup]:
        """The first agent's, and those of all that it may hand over to."""
        found = [self.first]
        for setup in found:
            for colleague in map(self.setup_for, setup.agent.description.colleagues()):
                self._setups[id(colleague.agent)] = colleague
                found += [] if colleague in found else [colleague]
        return found

    def check(self) -> None:
        """Raise for any fault that shows without loading."""
        for setup in self.all_setups():
            self._mcp_servers(setup.settings)
            if setup.llm and (setup.tools or setup.settings.mcp_servers):
                require_tool_support(setup.llm)

    async def load(self, setup: Setup) -> None:
        if not setup.loaded:
            async with self._loading:
                await self._backends.open(setup.llm, *setup.all_voices, *self._mcp_servers(setup.settings))
                self._finish_loading(setup)

    async def warm(self) -> None:
        """Load every agent. First uses are slow, and no listener should wait for one."""
        from firstword.pipeline.text import speakable

        for setup in (setups := self.all_setups()):
            await self.load(setup)
        for setup in reversed(setups):  # the first agent last, so that its prompt is the one that an LLM keeps
            speakable("It is 5 p.m., and *warm*.", language=setup.voice.language)
            system = [{"role": "system", "content": setup.settings.system}] if setup.settings.system else []
            tools = [tool.declaration for tool in setup.tools.values()]
            limit_s = PREPARE_S if setup.embedded_llm else setup.settings.timeout_s
            try:
                await setup.prepare(system, tools, limit_s)
            except user_code.TooSlow as error:
                logger.warning("Going on without warming up: %s", error)
        for voice in {id(voice): voice for setup in setups for voice in setup.all_voices}.values():
            try:
                if isinstance(voice, Warms):
                    await user_code.limited(f"the backend {label(voice)}", self.settings.timeout_s, voice.warm)
            except user_code.TooSlow as error:
                logger.warning("Going on without warming up: %s", error)

    async def load_hearing(self) -> None:
        from firstword.agent.hearing.smart_turn import SmartTurn
        from firstword.agent.hearing.transcribers import choose_transcriber
        from firstword.pipeline.audio.resample import Resampler

        if self.transcriber:
            return
        await self.load(self.first)
        async with self._loading:
            if self.transcriber is None:
                transcriber = self.description.objects.get("transcriber") or choose_transcriber(
                    self.settings.transcriber, language=self.first.language
                )
                end_of_turn = None if self.settings.end_of_turn_ms else SmartTurn(self.settings.end_of_turn_model)
                await self._backends.open(transcriber, end_of_turn)
                self.speech_probability()
                Resampler(1, 1)
                self.transcriber, self.end_of_turn = transcriber, end_of_turn

    def record(self, turn: Turn) -> None:
        self._record(turn)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        from firstword.agent.tracing import tracing

        self.check()
        objects = self.description.objects
        labels = {name: _labels(objects[name]) for name in ("llm", "voice") if objects.get(name)}
        with ungrouped(), tracing(self.settings, **labels) as self._record:
            async with anyio.create_task_group() as tasks:
                self._backends, self._loading = Backends(tasks, self.settings), anyio.Lock(fast_acquire=True)
                try:
                    yield self
                finally:
                    self._backends.close()
                    self.transcriber, self._loaded = None, set()
                    for setup in self._setups.values():
                        setup.loaded, setup.tools = False, setup.agent.description.tools

    def _finish_loading(self, setup: Setup) -> None:
        from firstword.pipeline.voice_stage import require_voice

        for voice in setup.all_voices:
            require_voice(voice, f"the voice {label(voice)}")
        served = [tool for server in self._mcp_servers(setup.settings) for tool in server.tools]
        setup.tools = by_name([*setup.agent.description.tools.values(), *served])
        if setup.llm and setup.tools:
            require_tool_support(setup.llm)
        setup.loaded = True
        self._loaded |= {id(setup.llm), *map(id, setup.all_voices)}

    def _setup(self, description: Description) -> Setup:
        settings, objects = description.settings, description.objects
        llm = objects.get("llm") is not False and self._shared(llm_for, settings, objects.get("llm"), LLM_SETTINGS)
        voice = self._shared(voice_for, settings, objects.get("voice"), VOICE_SETTINGS)
        voices: dict[str, Voice] = {}
        for name, spec in named_voices(settings.voices).items():
            language = None if spec == DEFAULT_VOICE else settings.language  # or it would give way to the language's
            voices[name] = self._shared(
                voice_for, replace(settings, voice=spec, language=language), None, VOICE_SETTINGS
            )
        return Setup(description.agent, settings, description.hooks, llm or None, voice, description.tools, voices)

    def _shared(self, make: Callable[..., Any], settings: Settings, given: object, names: tuple[str, ...]) -> Any:
        key = repr((names, [*map(id, listed(given))], [getattr(settings, name) for name in names]))
        if key not in self._made:
            self._made[key] = make(settings, given)
        return self._made[key]

    def _mcp_servers(self, settings: Settings) -> list[Any]:
        if not (settings.mcp_servers and self.connects_mcp):
            return []
        from firstword.agent.tools.mcp import McpServer

        return [self._made.setdefault(repr(spec), McpServer(spec)) for spec in settings.mcp_servers]


def by_name(tools: list[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if (first := named.setdefault(tool.name, tool)) is not tool:
            raise FirstwordError(
                f"two tools are named {tool.name}, from {first.origin} and from {tool.origin}; "
                "rename one, or leave it out"
            )
    return named


def _silero() -> Callable[[Samples], float]:
    from firstword.agent.hearing import silero

    return silero.speech_probability()


def _labels(backends: object) -> str | list[str]:
    labels = [*map(label, listed(backends))]
    return labels if len(labels) > 1 else labels[0]


def require_tool_support(llm: LanguageModel) -> None:
    if (llms := members(llm)) and not any(map(takes_tools, llms)):
        raise FirstwordError(
            f"this LLM cannot call tools; use one that can, such as llm='{TOOL_LLM}' or "
            "llm='ollama:qwen3', or give your own LLM function a `tools` parameter"
        )
