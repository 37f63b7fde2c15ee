"""A conversation: one LLM, one voice, one sink, and the history of what was heard.

Importing this is quick: numpy, audio and the text tables load when an agent opens, and hearing when it talks.
"""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import anyio
from anyio.abc import TaskGroup

from firstword.agent import extras
from firstword.agent.backends import Backends, label, listed, llm_for, members, voice_for
from firstword.agent.exchange import Exchange, require_tool_support
from firstword.agent.history import History
from firstword.agent.llm.local import LocalLLM
from firstword.agent.settings import load_settings
from firstword.agent.tools import Toolbox
from firstword.pipeline.contracts import JudgesEndings, LanguageModel, Message, Prepares, Sink, ToolCall, Voice
from firstword.pipeline.errors import FirstwordError, describe, ungrouped
from firstword.pipeline.hold import Hold
from firstword.pipeline.trace import Turn
from firstword.pipeline.trace.marks import Marks

if TYPE_CHECKING:
    from firstword.agent.hearing import Frame, Status
    from firstword.agent.hearing.transcribers import Transcriber
    from firstword.pipeline.reply import Reply, Source


class Agent(anyio.AsyncContextManagerMixin):
    """Use it with `async with`, which loads and warms the backends and opens the speaker.

    `llm`, `voice` and `transcriber` are objects, or strings as on the command line; `llm=False` makes an agent that can
    only `say`. A list of LLMs or of voices is a fallback chain.
    `config` is a TOML file or a preset, and any of its settings can be given as a keyword.
    `tools` are typed functions that the LLM may call.
    `on_text` gets each piece of a reply as it is written, and `on_turn` each turn when it ends.
    """

    def __init__(
        self,
        llm: LanguageModel | str | Sequence[LanguageModel | str] | Literal[False] | None = None,
        voice: Voice | str | Sequence[Voice | str] | None = None,
        *,
        transcriber: Transcriber | str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        sink: Sink | None = None,
        config: str | os.PathLike[str] | None = None,
        on_text: Callable[[str], None] | None = None,
        on_turn: Callable[[Turn], None] | None = None,
        **settings: Any,
    ) -> None:
        given = {"llm": llm, "voice": voice, "transcriber": transcriber}
        named = {name: value for name, value in given.items() if all(isinstance(one, str) for one in listed(value))}
        self.settings = chosen = load_settings(config, **named, **settings)
        self._llm = None if llm is False else llm_for(chosen, llm)
        self._voice = voice_for(chosen, voice)
        self._transcriber = None if isinstance(transcriber, str) else transcriber
        self._toolbox = Toolbox(tools, chosen.tool_timeout_s)
        if self._llm and self._toolbox.declarations:
            require_tool_support(self._llm)
        self._objects = {name: _labels(given[name]) for name in ("llm", "voice") if given[name] and name not in named}
        self._given_sink = sink
        self._on_text = on_text
        self._on_turn = on_turn
        self._history = History(chosen.system, chosen.history_tokens)
        self._tasks: TaskGroup | None = None
        self._reply: Reply | None = None

    @property
    def history(self) -> list[Message]:
        """The messages that the next prompt will follow. Replies hold only what was heard."""
        return self._history.messages

    async def reply(self, prompt: str) -> Turn:
        """Answer aloud, and return once the answer has been played. A failure is in the turn's `error`."""
        return await self._answer(prompt)

    async def talk(
        self,
        source: AsyncIterable[Frame] | str | os.PathLike[str] | None = None,
        *,
        on_status: Callable[[Status], None] | None = None,
    ) -> None:
        """Hold a spoken conversation with the microphone, a recording's path, or any source of frames.

        It returns when the source has ended and been answered. Turns go to `on_turn`, and `on_status` is called
        about thirty times a second.
        """
        from firstword.agent.hearing import Microphone, SoundFile
        from firstword.agent.hearing.conversation import Conversation
        from firstword.agent.hearing.echo import echo_cancelling
        from firstword.agent.hearing.transcribers import choose_transcriber
        from firstword.pipeline.audio import FileSink

        self._require_llm()
        self._require_open()
        if source is None:
            source = Microphone(self.settings.microphone)
        elif isinstance(source, str | os.PathLike):
            source = SoundFile(source)
        await self._load()
        if self._transcriber is None:
            self._transcriber = choose_transcriber(self.settings.transcriber, language=self._voice.language)
        await self._backends.open(self._transcriber)
        if self._given_sink is None and isinstance(self._sink, FileSink):
            self._sink.real_time = True  # a reply can only be talked over if it takes its time
        with echo_cancelling(source, self._sink) as clean:
            await Conversation(
                self._transcriber,
                self.settings,
                answer=self._answer,
                fail=lambda error: self._report(Turn(error=error)),
                chance_of_ending=self._chance_of_ending,
                clean=clean,
                on_status=on_status,
            ).run(source)

    async def say(self, text: str | AsyncIterable[str]) -> Turn:
        """Speak text, or a stream of it as it arrives, without the LLM. It stays out of the history."""

        async def whole() -> AsyncIterator[str]:
            yield str(text)

        turn = Turn(prompt=text if isinstance(text, str) else "")
        await self._speak(turn, whole if isinstance(text, str) else lambda: text)
        return turn

    def interrupt(self) -> None:
        """Fade out and cancel the current reply, if there is one. Call it on the agent's event loop."""
        if self._reply:
            self._reply.interrupt()

    def forget(self) -> None:
        """Start a new conversation."""
        self._history.clear()

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        from firstword.agent.recording import recording
        from firstword.pipeline.reply import Reply
        from firstword.pipeline.text.pace import Pace

        async with AsyncExitStack() as stack:
            stack.enter_context(ungrouped())
            self._record = stack.enter_context(recording(self.settings, **self._objects))
            self._sink = await self._open_sink(stack)
            pace = Pace(shared_cores=any(isinstance(llm, LocalLLM) for llm in members(self._llm)[:1]))
            self._new_reply = partial(Reply, voice=self._voice, sink=self._sink, style=self.settings, pace=pace)
            self._tasks = await stack.enter_async_context(anyio.create_task_group())
            self._backends = Backends(self._tasks, self.settings)
            self._floor = anyio.Lock(fast_acquire=True)
            self._preparing = anyio.CancelScope()
            self._cold = not self.settings.warm
            try:
                if self.settings.warm:
                    await self._load()
                    await extras.warm(self._llm, self._voice, self.history)
                yield self
            finally:
                self.interrupt()
                self._preparing.cancel()
                self._toolbox.close()
                self._backends.close()
                self._tasks = None

    async def _open_sink(self, stack: AsyncExitStack) -> Sink:
        from firstword.agent.output import open_sink

        if self._given_sink is None:
            return await stack.enter_async_context(open_sink(self.settings))
        if isinstance(self._given_sink, AbstractAsyncContextManager):
            await stack.enter_async_context(self._given_sink)
        return self._given_sink

    async def _load(self) -> None:
        from firstword.pipeline.delivery import require_voice

        await self._backends.open(self._llm, self._voice)
        require_voice(self._voice, f"the voice {label(self._voice)}")
        self._cold = False

    def _require_llm(self) -> LanguageModel:
        if self._llm is None:
            raise FirstwordError("this agent was made with llm=False; give it an LLM, or use say()")
        return self._llm

    def _require_open(self) -> TaskGroup:
        if self._tasks is None:
            raise FirstwordError("the agent is not open; use it inside `async with Agent(...) as agent`")
        return self._tasks

    async def _answer(self, prompt: str, hold: Hold | None = None) -> Turn:
        llm, tasks = self._require_llm(), self._require_open()
        turn = Turn(prompt=prompt)
        exchange = Exchange(turn, hold)

        def source() -> AsyncIterable[str | ToolCall]:
            if not self._toolbox.declarations:
                return llm([*self.history, {"role": "user", "content": prompt}])
            return exchange.with_tools(llm, self.history, self._toolbox, tasks.start_soon, self.settings.timeout_s / 2)

        await self._speak(turn, source, exchange, hold)
        return turn

    async def _chance_of_ending(self, words: str) -> float:
        if not isinstance(self._llm, JudgesEndings):
            return 0.0
        self._preparing.cancel()
        return await extras.chance_of_ending(self._llm, [*self.history, {"role": "user", "content": words}])

    async def _speak(
        self, turn: Turn, source: Source, exchange: Exchange | None = None, hold: Hold | None = None
    ) -> None:
        self._require_open()
        async with self._floor:
            self._require_open()  # it may have closed while this waited
            marks = hold.marks if hold else Marks(anyio.current_time)
            turn.started = time.time() - marks.ms(anyio.current_time()) / 1000
            self._preparing.cancel()
            on_text = hold.deferring(self._on_text) if hold and self._on_text else self._on_text
            reply = self._new_reply(turn, marks, on_text=on_text, hold=hold)
            self._reply = reply
            try:
                if self._cold:
                    with marks.stage("load"):
                        turn.cold = True
                        await self._load()
                await reply.run(source, from_llm=exchange is not None)
            except FirstwordError as error:
                turn.error = describe(error)
            except anyio.get_cancelled_exc_class():
                turn.interrupted = True  # also while it was loading, before there was a reply to say so
                raise
            finally:
                self._reply = None
                if hold:
                    hold.detach()
                if not (hold and hold.dropped):
                    if exchange:
                        self._remember(exchange)
                    self._report(turn)

    def _report(self, turn: Turn) -> None:
        try:
            self._record(turn)
        finally:
            if self._on_turn:
                self._on_turn(turn)

    def _remember(self, exchange: Exchange) -> None:
        self._history.add(exchange.messages())
        if self._tasks and isinstance(self._llm, Prepares):
            self._preparing = anyio.CancelScope()
            self._tasks.start_soon(extras.prepare, self._llm, lambda: self.history, self._preparing)


def _labels(backends: object) -> str | list[str]:
    labels = [*map(label, listed(backends))]
    return labels if len(labels) > 1 else labels[0]
