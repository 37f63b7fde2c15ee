"""A response that the LLM writes: its request, and any rounds of tool calls and their results."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import anyio

from firstword.agent.llm.messages import call_entry, new_call_id, text_of
from firstword.agent.session.fixed_text import filler
from firstword.agent.session.history import place_of, remove, tokens
from firstword.agent.session.response import Response
from firstword.agent.session.transport import Options
from firstword.agent.tools.calls import Run
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.streams import BUSY
from firstword.pipeline.trace.marks import Marks

if TYPE_CHECKING:
    from firstword.agent.runtime import Setup
    from firstword.agent.session.state import Request, State

MOST_ROUNDS = 8


@dataclass
class Round:
    text_end: int
    """How much of the reply was written before the calls."""
    calls: list[ToolCall]
    results: list[Message]
    awaited: list[Run]
    began: float
    to_confirm: list[ToolCall]
    question: str
    setup: Setup
    """Whose tools were called. After a hand-over, those that await consent are gone."""


class Answer(Response):
    """`typed` is a prompt that enters the history when this begins, and `guess` one that does if it is confirmed.

    With neither, it answers the history as it stands.
    """

    from_llm = True

    def __init__(
        self,
        state: State,
        options: Options,
        marks: Marks | None = None,
        *,
        typed: str | None = None,
        guess: str | None = None,
        tells_of: Run | None = None,
    ) -> None:
        super().__init__(state, options, marks)
        self.has_own_prompt, self.speculative = typed is not None, guess is not None
        self.prompt: Message | None = None if guess is None else {"role": "user", "content": guess}
        self._typed, self._tells_of = typed, tells_of
        self._rounds: list[Round] = []
        self._first_request: Request | None = None
        self._seen: list[Run] = []
        self._context: tuple[object, str] = (None, "")
        self._question, self._question_at = "", 0.0
        self._pieces, self._filtered_out = 0, False

    def still_answers(self, prompt: str) -> bool:
        """Whether asking now, with that prompt, would be asking the same."""
        from firstword.agent.hearing.words import same_words

        if self.stopped or self.prompt is None or not same_words(prompt, self.prompt["content"]):
            return False
        return self._first_request in (None, self._state.request(self._state.options, prompt=[self.prompt]))

    def move_start(self, started: float) -> None:
        """The user's speech ended later than it seemed to when this was asked for."""
        shift = self.marks.move_start(started)
        for part in self.parts:
            part.turn.tokens[:] = [(round(ms - shift, 2), text) for ms, text in part.turn.tokens]

    async def _begin(self) -> None:
        state = self._state
        if state.pending_prompts:
            with self.marks.stage("transcribe"):
                while state.pending_prompts:
                    await state.changed.wait()
        if self._typed is not None:
            text = await state.hooks.filtered_prompt(self._typed)
            if text != self._typed and not text.strip():
                self._filtered_out = True
                return
            self.prompt = {"role": "user", "content": text}
            state.history.append(self.prompt)
        elif self.prompt is None and not self._tells_of and self.options.messages is None:
            if state.rejected and not (state.history and state.history[-1]["role"] == "user"):
                state.history += state.rejected
            self.prompt = next((each for each in reversed(state.history) if each["role"] == "user"), None)
            last = next((each for each in reversed(state.history) if each["role"] != "system"), None)
            self.repeats_prompt = self.prompt is not last
        self.turn.prompt = text_of(self.prompt["content"]) if self.prompt else ""

    async def _speak(self) -> None:
        state = self._state
        while not self._filtered_out:
            await self._speak_part(self._write)
            if not self.continues or self.parts[-1].turn.error:
                self.continues = False
                return
            while self._waits_for_tools or state.queue.interjection():
                await (state.queue.interject() if state.queue.interjection() else state.changed.wait())
            await self._load()

    async def _write(self) -> AsyncGenerator[str | ToolCall, None]:
        """Ask the LLM, and again after each round of calls. This returns early, with `continues`, to end a part."""
        state, voice = self._state, self._state.setup.voice
        may_confirm = not (self._rounds or self.repeats_prompt)
        calls = state.tools.confirmed_by(self.turn.prompt, self._asked_at) if may_confirm else []
        while True:
            confirmed = bool(calls)
            if self._rounds:
                async with aclosing(
                    self._until(lambda: not self._waits_for_tools or state.queue.interjection())
                ) as wait:
                    async for item in wait:
                        yield item
                if state.queue.interjection() or state.setup.voice is not voice or not state.setup.loaded:
                    self.continues = True
                    return
                self.marks.add("tool", self._rounds[-1].began, anyio.current_time())
                yield BUSY
                if self.written[-1:].strip():
                    yield "\n"
            if not confirmed:
                async with aclosing(self._ask()) as stream:
                    async for item in stream:
                        calls += [item] if isinstance(item, ToolCall) else []
                        yield item
            if not (calls and state.declarations(self.options)) or self.cut_short or self._leave_to_client(calls):
                return
            if len(self._rounds) == MOST_ROUNDS:
                raise FirstwordError(f"the LLM was still calling tools after {MOST_ROUNDS} rounds; ask more simply")
            self._blocked = self.speculative or self.paused
            async with aclosing(self._until(lambda: not (self.speculative or self.paused))) as wait:
                async for item in wait:
                    yield item
            await anyio.lowlevel.checkpoint_if_cancelled()
            self._start_round(calls, confirmed)
            calls = []

    async def _until(self, condition: Callable[[], object]) -> AsyncGenerator[str | ToolCall, None]:
        """Wait, and now and then show that nothing is stuck."""
        while not condition():
            await self._state.changed.wait(self._state.setup.settings.timeout_s / 2)
            yield BUSY

    @property
    def _waits_for_tools(self) -> bool:
        return not all(run.done.is_set() for run in self._rounds[-1].awaited)

    def _start_round(self, calls: list[ToolCall], confirmed: bool) -> None:
        tools, self.ran_tool = self._state.tools, True
        questions = ["" if confirmed else tools.question_for(call) for call in calls]
        to_confirm = [call for call, question in zip(calls, questions, strict=True) if question]
        question = " ".join(dict.fromkeys(filter(None, questions)))
        results, runs = tools.start(calls, held_back=to_confirm, by=self)
        awaited = [run for run in runs if not run.in_background]
        now, setup = anyio.current_time(), self._state.setup
        self._rounds.append(Round(len(self.written), calls, results, awaited, now, to_confirm, question, setup))

    def _leave_to_client(self, calls: list[ToolCall]) -> bool:
        if not self.options.client_tools or any(call.name in self._state.setup.tools for call in calls):
            return False
        # Some servers number each reply's calls from 0, and a client's result must name one call.
        taken = {"", *(call["id"] for each in self._state.history for call in each.get("tool_calls") or ())}
        for call in calls:
            self.calls.append(replace(call, id=f"call_{new_call_id()}") if call.id in taken else call)
            taken.add(call.id)
        return True

    async def _ask(self) -> AsyncGenerator[str | ToolCall, None]:
        from firstword.agent.session.llm_stream import llm_stream, one_text

        state, usage = self._state, self.marks.usage
        if self._rounds and self._rounds[-1].question and self._rounds[-1].setup is state.setup:
            self._question = self._rounds[-1].question
            source, messages, self._question_at = one_text(self._question), [], anyio.current_time()
        else:
            messages = await self._messages()
            source = llm_stream(state.setup, messages, state.declarations(self.options))
        before, pieces, began = usage["input_tokens"], self._pieces, anyio.current_time()
        try:
            async with aclosing(state.hooks.filtered_reply(source, self.parts[-1].keep_waiting)) as stream:
                async for item in stream:
                    if item and isinstance(item, str):
                        if self._pieces == self.options.max_pieces:
                            self.cut_short = True
                            return
                        self._pieces += 1
                    yield item
        finally:
            if self._pieces == 0:  # the reply marks this wait only once there is text
                self.marks.add("llm_first_token", began, anyio.current_time())
            if messages and usage["input_tokens"] == before:  # the backend does not say, so estimate
                usage.update(input_tokens=round(tokens(messages)), output_tokens=self._pieces - pieces)

    async def _messages(self) -> list[Message]:
        state = self._state
        if self._context[0] is not state.setup and state.setup.hooks.context and self.turn.prompt:
            with self.marks.stage("context"):
                self._context = (state.setup, await state.hooks.context(self.turn.prompt))
        earlier = state.history if self.options.messages is None else self.options.messages
        is_missing = self.prompt and place_of(earlier, self.prompt, or_equal=not self.speculative) is None
        prompt = [self.prompt] if self.prompt and is_missing else []
        rounds = [*self._reminder(), *self._as_messages(self.written)]
        # Prompts that have come since this began get an answer of their own.
        place = place_of(state.history, self._follows) if self._follows and not self.speculative else None
        later = [] if place is None else [each for each in state.history[place + 1 :] if each["role"] == "user"]
        request = state.request(self.options, prompt=prompt, rounds=rounds, without=later)
        self._first_request, self._seen = self._first_request or request, list(state.tools.untold)
        messages = [dict(message) for message in request.messages]
        if self._context[0] is state.setup and self._context[1]:
            asked = max((place for place, each in enumerate(messages) if each["role"] == "user"), default=0)
            messages.insert(asked, {"role": "system", "content": self._context[1]})
        return messages

    def _reminder(self) -> list[Message]:
        """A late result is far up in the history. For the model to tell of it, the call is repeated at the end."""
        run, history = self._tells_of, self._state.history
        if run is None or (history and any(history[-1] is message for message in run.messages)):
            return []
        call = replace(run.call, id=new_call_id())
        return [_calling(None, [call]), {"role": "tool", "tool_call_id": call.id, "content": run.result}]

    def _as_messages(self, heard: str) -> list[Message]:
        """The words, and every call that was started, with its result."""
        messages, start, written = list[Message](), 0, self.written
        for each in self._rounds:
            end = _same_place(heard, written, each.text_end)
            messages += [_calling(heard[start:end].strip() or None, each.calls), *each.results]
            start = end
        rest = heard[start:].strip()
        if self.calls and not self.turn.error and not (self.turn.interrupted and self.parts[-1].sent == 0):
            return [*messages, *(_calling(None if n else rest or None, [call]) for n, call in enumerate(self.calls))]
        return [*messages, *super()._as_messages(rest)]

    def _after(self) -> None:
        state, turn = self._state, self.turn
        failed = turn.error and not turn.heard
        if self.options.remember:
            state.rejected = self._unanswered_prompts() if failed and not self._rounds else []
            remove(state.history, state.rejected)  # a prompt that the model refused would fail every later turn too
            # Consent counts only for a question of which most was heard.
            unheard = len(turn.reply.split()) - len(turn.heard.split())
            asked = self._question and unheard <= len(self._question.split()) / 2
            asked = asked and self._rounds[-1].setup is state.setup
            state.tools.after_answer(self, self._seen, self._rounds[-1].to_confirm if asked else [], self._question_at)
            state.trim(last_is_open=bool(self.calls))
        if failed and self.spoken and not turn.interrupted:
            filler(state, state.stock_phrase("apology"))

    def _unanswered_prompts(self) -> list[Message]:
        if self.has_own_prompt or self.spoken:
            return [self.prompt] if self.prompt else []
        history = self._state.history
        end = 0 if self._follows is None else (place_of(history, self._follows) or 0) + 1
        start = max(
            (place + 1 for place in range(min(end, len(history))) if history[place]["role"] != "user"), default=0
        )
        return history[start:end]


def _calling(said: str | None, calls: Sequence[ToolCall]) -> dict[str, Any]:
    return {"role": "assistant", "content": said, "tool_calls": [*map(call_entry, calls)]}


def _same_place(part: str, whole: str, offset: int) -> int:
    """Where `offset` falls in a text that may lack the end of `whole`, and any sentence that the voice failed on."""
    found = 0
    for word in re.finditer(r"\S+", part):
        if not 0 <= (found := whole.find(word[0], found)) < offset:
            return word.start()
        found += len(word[0])
    return len(part)
