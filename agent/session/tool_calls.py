"""Which tools are running, which results the caller has yet to be told of, and which calls await their consent."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum
from string import Formatter
from typing import TYPE_CHECKING

import anyio

from firstword.agent.llm.messages import new_call_id
from firstword.agent.session.answer import Answer
from firstword.agent.session.events import ToolRun
from firstword.agent.session.fixed_text import filler
from firstword.agent.session.history import place_of
from firstword.agent.tools.calls import STOPPED, Run, result_of, same_call
from firstword.agent.tools.function import BadArguments
from firstword.agent.tools.results import shortened
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.logs import get_logger, log_fault

if TYPE_CHECKING:
    from firstword.agent.session.state import State

logger = get_logger(__name__)

NOT_CONFIRMED = "Not run. The user is being asked to confirm this call, and it runs by itself if they say yes."


class _Spoken(Formatter):
    """Fills in a question with an argument's words, not with its Python form."""

    def format_field(self, value: object, format_spec: str) -> str:
        if isinstance(value, list | tuple | set | frozenset):
            return ", ".join(self.format_field(each, format_spec) for each in value)
        return format(value.value if isinstance(value, Enum) else value, format_spec)


class ToolCalls:
    def __init__(self, state: State) -> None:
        self.running: dict[Run, Answer] = {}
        """With the answer that last called each."""
        self.untold: dict[Run, Answer] = {}
        self._state = state
        self._awaiting_consent: list[ToolCall] = []
        self._asked_at = 0.0

    @property
    def in_background(self) -> bool:
        return any(run.in_background for run in self.running)

    def start(self, calls: list[ToolCall], *, held_back: list[ToolCall], by: Answer) -> tuple[list[Message], list[Run]]:
        """Each call's result message, which is filled in later, and the runs that fill them.

        A call that is the same as one still running from an earlier reply shares that one's result.
        """
        earlier, results, runs = list(self.running), list[Message](), list[Run]()
        self._awaiting_consent = []
        covered: dict[str, list[Run]] = {}
        for call in calls:
            if call in held_back:
                results.append({"role": "tool", "tool_call_id": call.id, "content": NOT_CONFIRMED})
                continue
            run = next((run for run in earlier if same_call(run.call, call)), None)
            if run is None:
                run = Run(call, self._state.setup.tools.get(call.name))
                self._state.tasks.start_soon(self._run, run, covered)
            self.running[run] = by
            results.append(run.message_for(call))
            runs.append(run)
        return results, runs

    def question_for(self, call: ToolCall) -> str:
        """What to ask the caller before `call` runs, if anything. Bad arguments are for the model to hear of."""
        tool = self._state.setup.tools.get(call.name)
        if not (tool and tool.check and (question := tool.options.confirm)):
            return ""
        try:
            arguments = tool.check(call.arguments)
            if isinstance(question, str):
                return _Spoken().vformat(question, (), arguments)
        except BadArguments:
            return ""
        except Exception as error:  # a validator or a format of the application's; the tool still needs consent
            log_fault(f"The question of the tool {tool.name}", error, even_ours=True)
        return self._state.stock_phrase("confirm")

    def confirmed_by(self, prompt: str, given_at: float) -> list[ToolCall]:
        """The calls that this prompt gives consent to, if it came after the question. The model has no say in that."""
        if self._awaiting_consent and given_at > self._asked_at:
            from firstword.agent.hearing.consent import is_yes

            if is_yes(prompt, self._state.setup.language):
                return [replace(call, id=new_call_id()) for call in self._awaiting_consent]
        return []

    def after_answer(self, answer: Answer, seen: list[Run], asked_about: list[ToolCall], asked_at: float) -> None:
        """Any answer ends the wait for consent to earlier calls, and counts as telling of the results that it saw."""
        self._awaiting_consent, self._asked_at = asked_about, asked_at
        for run in seen:
            if self.untold.get(run) is answer or not run.in_background:
                self.untold.pop(run, None)

    def withdraw_question(self) -> None:
        """A yes would now be the answer to something else."""
        self._awaiting_consent = []

    def forget(self) -> None:
        self._awaiting_consent, self.untold = [], {}

    async def _run(self, run: Run, covered: dict[str, list[Run]]) -> None:
        state, result = self._state, STOPPED
        logger.info("Session %s: calling the tool %s", state.session.id, run.call.name)
        try:
            state.events.emit(ToolRun(run.call))
            async with anyio.create_task_group() as tasks:
                if run.tool and run.tool.options.say:
                    tasks.start_soon(self._cover, run, run.tool.options.say, run.tool.options.after_s, covered)
                result = await result_of(run, state.setup.tools, state.session, state.setup.settings.tool_timeout_s)
                tasks.cancel_scope.cancel()
            result = shortened(result, state.longest_result)
        finally:  # the history outlives a session that is cancelled
            run.finish(result)
            answer = self.running.pop(run)
            state.changed.notify()
        state.events.emit(ToolRun(run.call, result))
        if answer.stopped or run.in_background:
            self._tell_later(run, answer)

    async def _cover(self, run: Run, phrase: str, after_s: float, covered: dict[str, list[Run]]) -> None:
        """Calls that were made together share `covered`, so that each phrase is said once for all of them."""
        await anyio.sleep(after_s)
        (runs := covered.setdefault(phrase, [])).append(run)
        if len(runs) == 1:
            filler(
                self._state,
                phrase,
                lambda: any(each in self.running and not self.running[each].stopped for each in runs),
            )

    def _tell_later(self, run: Run, called_by: Answer) -> None:
        """No reply waits for this result, so one is made for it once everyone is silent."""
        state = self._state

        def wanted() -> bool:
            is_untold = self.untold.pop(run, None) is not None
            return is_untold and any(place_of(state.history, message) is not None for message in run.messages)

        if not state.queue.active:
            state.trim()
        if not state.session.ending:
            self.untold[run] = called_by
            answer = Answer(state, state.options, tells_of=run)
            answer.waits_for_user, answer.wanted = True, wanted
            state.queue.add(answer)
