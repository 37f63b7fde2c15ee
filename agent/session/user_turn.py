"""One turn of the user's: its words so far, the speculative answer to them, and what they do to the reply before."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import anyio

from firstword.agent.hearing import words
from firstword.agent.hearing.timeline import Moment
from firstword.agent.session.answer import Answer
from firstword.agent.session.events import TakenBack, UserTranscript
from firstword.agent.session.fixed_text import filler
from firstword.agent.session.history import remove
from firstword.agent.session.response import Response
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import Turn
from firstword.pipeline.trace.marks import Marks

if TYPE_CHECKING:
    from firstword.agent.session.state import State

logger = get_logger(__name__)

MOST_SPECULATIONS = 4
TAKE_BACK_S = 1.5  # after the reply's first sound
LAST_WORDS = 4  # of a question, over which the user may already answer it


class UserTurn:
    def __init__(self, state: State, began: float) -> None:
        self.began = began
        self.said = ""
        self.prompt = ""
        """`said`, as the application's filter leaves it."""
        self.draft = ""
        """The words as they were last shown."""
        self.error: str | None = None
        self.too_long = False
        self.settled_s = 0.0
        self.pauses: list[float] = []
        """Those after which the user went on."""
        self._pause_before = 0.0
        self.usage: Counter[Any] = Counter()
        self.marks = Marks(anyio.current_time)
        self._state = state
        self._earlier = ""  # words whose audio is no longer kept
        self._guess: Answer | None = None
        self._speculations = 0
        self._continues: tuple[Answer, str] | None = None
        self._over_question = False

    @property
    def may_speculate(self) -> bool:
        state = self._state
        wanted = state.runtime.settings.speculate and state.options.answers
        return wanted and self._speculations < MOST_SPECULATIONS and not self.too_long

    def note_what_it_meets(self, last: tuple[Answer, str] | None) -> None:
        """Speech has begun. `last` is the answer to the turn before, and that turn's words."""
        if self.prompt:
            return
        current = self._state.queue.current
        self._over_question = current is not None and self._ends_a_question(current)
        self._continues = None
        if last and last[0] is current and self._state.options.barge_in != "off" and not self._over_question:
            began_at = last[0].first_sound_at
            if began_at is None or anyio.current_time() - began_at <= TAKE_BACK_S:
                self._continues = last

    def note_pause(self, seconds: float) -> None:
        if self.prompt:
            self.pauses.append(seconds)
        else:
            self._pause_before = seconds  # it was one of the user's own, if a reply is taken back

    def is_murmur(self, text: str) -> bool:
        """Whether these words only show that the user is listening to a reply."""
        language = self._state.setup.language
        if self.prompt or not self._state.queue.current or not words.is_aside(text, language):
            return False
        return not (self._over_question and words.is_answer(text, language))

    async def filtered(self, text: str) -> str:
        return await self._state.hooks.filtered_prompt(_joined(self._earlier, text))

    async def take(self, text: str) -> None:
        """The words at a pause. If they go on with a request that was answered too soon, that answer is taken back."""
        answer, earlier = self._continues or (None, self._earlier)
        if answer and (answer.ran_tool or answer.calls or words.is_stop(text, self._state.setup.language)):
            answer, earlier = None, self._earlier
        said = _joined(earlier, text)
        try:
            self.prompt = await self._state.hooks.filtered_prompt(said)
        except FirstwordError:
            self.prompt = ""  # no earlier version stands in for this one
            self.drop_guess()
            raise
        self.said, self._earlier, self._continues, self.error = said, earlier, None, None
        if answer:
            self._take_back(answer)
        self._show(self.prompt)

    def settle(self) -> bool:
        """Keep the words so far as text, so that their audio can go."""
        self._earlier = self.said
        return bool(self.said)

    def show_draft(self, text: str | None) -> None:
        state = self._state
        if text and not words.is_blank(text) and not state.setup.hooks.prompt_filter and not self.is_murmur(text):
            self._show(draft := _joined(self._continues[1] if self._continues else self._earlier, text))
            if state.setup.embedded_llm and not state.queue.active:
                state.prepare(words.unpunctuated(draft))

    def speculate(self, prompt: str, marks: Marks) -> None:
        """Have the answer ready by the time that the turn is known to be over."""
        self.drop_guess(unless=prompt)
        if not self._guess and self.may_speculate and not self._continues:
            self._speculations += 1
            self._guess = Answer(self._state, self._state.options, marks, guess=prompt)
            self._state.queue.add(self._guess, first=True)

    def drop_guess(self, *, unless: str = "") -> None:
        if self._guess and not (unless and self._guess.still_answers(unless)):
            self._guess.drop()
            self._guess = None

    def end(self, spoke_until: Moment, *, waited: bool) -> Answer | None:
        """The silence has ended the turn. `waited` says that the words were known before then."""
        state = self._state
        if not self.prompt:
            if self.error:
                state.events.emit(UserTranscript("", final=True, error=self.error))
                state.report(Turn(error=self.error))
            return None
        if self.error:
            logger.warning("Session %s: the end of a request was not transcribed: %s", state.session.id, self.error)
        state.queue.yield_to_user()
        self.drop_guess(unless=self.prompt)
        answer, self._guess = self._guess, None
        prompt = answer.prompt if answer and answer.prompt else {"role": "user"}
        prompt["content"] = self.prompt
        state.history.append(prompt)
        state.events.emit(UserTranscript(self.prompt, final=True))
        if not state.options.answers:
            return None
        if answer is None:
            answer = Answer(state, state.options, self.marks)
            answer.prompt = prompt
            if waited:
                self.marks.held_until(anyio.current_time())
            state.queue.add(answer, first=True)
        else:
            answer.move_start(spoke_until.clock)
        answer.place(prompt)
        answer.spoken, answer.audio_s = True, spoke_until.given
        answer.turn.prompt, answer.turn.speculations = self.prompt, self._speculations
        if self.too_long:
            filler(state, state.stock_phrase("too_long")).interruptible = False
        answer.confirm()
        return answer

    def _take_back(self, answer: Answer) -> None:
        """One that made no sound is as if it had never been. Any other is still reported, as interrupted."""
        state = self._state
        remove(state.history, [answer.prompt] if answer.prompt else [])
        answer.forget()
        self.pauses.append(self._pause_before)
        if answer.first_sound_at is None:
            self._speculations += answer.turn.speculations
            self.usage.update(answer.marks.usage)
            answer.drop()
        state.queue.yield_to_user()
        state.events.emit(TakenBack(answer))

    def _ends_a_question(self, response: Response) -> bool:
        written, heard = response.written, len(response.heard.split())
        unheard = len(written.split()) - heard
        is_whole = not written.rstrip()[-1:].isalnum()
        return is_whole and unheard <= min(LAST_WORDS, heard) and words.is_question(written, self._state.setup.language)

    def _show(self, text: str) -> None:
        if text != self.draft:
            self.draft = text
            self._state.events.emit(UserTranscript(text, final=False))


def _joined(earlier: str, text: str) -> str:
    """A transcriber puts a full stop after any fragment."""
    return f"{earlier.rstrip('.… ')} {text}" if earlier else str(text)
