"""Which response has the floor in one session, and what the user's speech does to it."""

from collections.abc import Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup

from firstword.agent import extras
from firstword.agent.backends import members
from firstword.agent.hearing import words
from firstword.agent.llm.local import LocalLLM
from firstword.agent.server.engine import Engine
from firstword.agent.server.realtime.items import Item, Items
from firstword.agent.server.realtime.outbox import Outbox
from firstword.agent.server.realtime.output import Output
from firstword.agent.server.realtime.requests import Options, TurnDetection
from firstword.agent.server.realtime.response import Response
from firstword.agent.server.refusals import Refused
from firstword.pipeline.contracts import JudgesEndings, Message, Prepares
from firstword.pipeline.hold import Hold
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks


class Floor:
    """`reports` says that the client speaks our extension, and so can pause a reply and go on with it."""

    def __init__(
        self, engine: Engine, outbox: Outbox, items: Items, options: Options, tasks: TaskGroup, reports: bool
    ) -> None:
        self.options = options
        self.latest: Response | None = None
        self.unfinished: list[Response] = []
        self.transcribing = anyio.Lock(fast_acquire=True)
        """Held while committed audio is turned into words, which a response has to wait for."""
        self._engine, self._outbox, self._items, self._tasks, self._reports = engine, outbox, items, tasks, reports
        self._lock = anyio.Lock(fast_acquire=True)
        self._pace = Pace(shared_cores=any(isinstance(llm, LocalLLM) for llm in members(engine.llm)[:1]))
        self._guess: Response | None = None
        self._truncated: Response | None = None  # while it was active, so that a cancel may follow
        self._preparing = anyio.CancelScope()

    @property
    def playing(self) -> Response | None:
        """The response that is being sent, or that the client is still playing."""
        return self.latest if self.latest and not self.latest.stopped else None

    @property
    def pausable(self) -> bool:
        return self._reports and self.playing is not None

    def respond(self, options: Options, metadata: dict[str, str] | None = None) -> None:
        if (playing := self.playing) and playing.output.active:
            raise Refused(
                "conversation_already_has_active_response",
                "a response is in progress; wait for response.done, or send response.cancel",
            )
        self._open(options, metadata, Marks(anyio.current_time), None)

    def cancel(self, response_id: object) -> None:
        playing = self.playing if self.playing and response_id in (None, self.playing.output.id) else None
        active = playing and (playing.output.active or self._reports)
        if playing:
            playing.interrupt()
        if self._truncated and self._truncated is self.latest:
            self._truncated = None
        elif not active:
            raise Refused("response_cancel_not_active", "no response is in progress; there is nothing to cancel")

    def truncate(self, item: Item, seconds: float) -> None:
        """The client has stopped playing `item`, so nothing more of it can be heard."""
        if (latest := self.latest) and latest.output.message is item:
            if latest.output.active:
                self._truncated = latest
            if self.playing and (latest.output.active or seconds < latest.listener.sent):
                latest.interrupt()
            latest.listener.stop_at(seconds)

    def drop_guess(self) -> None:
        """Call this when anything that it was made from changes."""
        if self._guess:
            self._guess.interrupt()
            self._guess = None

    def prepare(self) -> None:
        """Let the LLM read the conversation so far, or open its connection, while it is not needed."""
        self._preparing.cancel()
        if isinstance(self._engine.llm, Prepares) and not self.playing and not self._guess:
            self._preparing = anyio.CancelScope()
            self._tasks.start_soon(extras.prepare, self._engine.llm, self._so_far, self._preparing)

    def speech_began(self, *, live: bool) -> None:
        if (playing := self.playing) and not (live or self._reports or playing.output.active):
            playing.listener.stop_at()  # a program that sends recordings has the whole reply, and plays nothing
        elif playing and self._detection.interrupt_response:
            if self._reports:
                playing.pause()
            else:  # other clients throw their audio away as soon as they hear of speech
                playing.interrupt("turn_detected")

    def speech_ended(self) -> None:
        if self.playing:
            self.playing.resume()

    async def answer(self, prompt: str, hold: Hold, commit: Callable[[], float]) -> None:
        """Guess that `prompt` is a whole turn. If that is confirmed, `commit` it, which says where its speech ended."""
        if self.playing and self.playing.paused and words.is_aside(prompt):
            return
        self._yield_to_user()
        if self._detection.create_response and not self.playing:
            self._guess = self._start(self.options, None, hold.marks, prompt)
        try:
            await hold.confirmed()
            guess, self._guess = self._guess, None
        finally:
            self.drop_guess()
        self._yield_to_user()
        origin_ms = commit()
        if guess:
            self.latest = guess
            guess.open(origin_ms)
        elif self._detection.create_response:
            self._tasks.start_soon(self._answer_next, hold.marks, origin_ms)

    async def chance_of_ending(self, said: str) -> float:
        if self.playing or not isinstance(self._engine.llm, JudgesEndings):
            return 0.0
        self._preparing.cancel()
        return await extras.chance_of_ending(self._engine.llm, self._messages(self.options, said))

    @property
    def _detection(self) -> TurnDetection:
        return self.options.audio.input.turn_detection or TurnDetection()

    def _yield_to_user(self) -> None:
        if self.playing and self._detection.interrupt_response:
            self.playing.interrupt("turn_detected")

    async def _answer_next(self, marks: Marks, origin_ms: float) -> None:
        if playing := self.playing:
            with marks.stage("queue"):
                await playing.over.wait()
        if not self.playing:  # a response that began meanwhile has seen this turn
            self._open(self.options, None, marks, origin_ms)

    def _open(self, options: Options, metadata: dict[str, str] | None, marks: Marks, origin_ms: float | None) -> None:
        self.drop_guess()
        if playing := self.playing:
            if self._reports and not playing.calls:
                playing.interrupt()
            else:  # the client has all of it, and will play it out or truncate it
                playing.listener.stop_at()
        self.latest = self._start(options, metadata, marks, None)
        self.latest.open(origin_ms)

    def _start(self, options: Options, metadata: dict[str, str] | None, marks: Marks, prompt: str | None) -> Response:
        self._preparing.cancel()
        output = Output(self._outbox, self._items, options, metadata)
        response = Response(self._engine, self._outbox, output, options, marks, self._pace, self._reports)
        self.unfinished.append(response)
        self._tasks.start_soon(self._run, response, options, prompt)
        return response

    async def _run(self, response: Response, options: Options, prompt: str | None) -> None:
        await response.run(self._lock, partial(self._settled_messages, response, options, prompt))
        self.unfinished.remove(response)
        if response is self.latest:
            self.prepare()

    async def _settled_messages(
        self, response: Response, options: Options, prompt: str | None, marks: Marks
    ) -> list[Message]:
        if self.transcribing.locked():
            with marks.stage("transcribe"):
                async with self.transcribing:
                    pass
        return self._messages(options, prompt if response is self._guess else None)  # once opened, it is an item

    def _messages(self, options: Options, prompt: str | None) -> list[Message]:
        return self._items.messages(options.instructions, self._engine.settings.history_tokens, prompt)

    def _so_far(self) -> list[Message]:
        return self._messages(self.options, "")[:-1]
