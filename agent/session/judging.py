"""Gathers the signs of whether a pause ends the user's turn. hearing/end_of_turn.py weighs them."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import anyio

from firstword.agent import user_code
from firstword.agent.hearing import end_of_turn, words
from firstword.agent.hearing.transcribers.contract import Transcript
from firstword.agent.llm.messages import text_of
from firstword.agent.session.history import as_request
from firstword.pipeline.contracts import JudgesEndings, Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

if TYPE_CHECKING:
    from firstword.agent.session.state import State

logger = get_logger(__name__)

JUDGING_S = 0.5  # a judgement that takes longer is of no use


class Sound:
    """The end-of-turn model's view of one pause. It needs no words, so it is worked out beside them."""

    def __init__(self, state: State) -> None:
        self._model = None if state.fixed_wait_s else state.runtime.end_of_turn
        self._began, self._done = anyio.Event(), anyio.Event()
        self._logit: float | None = None

    async def listen(self, audio: Callable[[], Awaitable[Samples]]) -> None:
        if self._model and self._model.available:
            samples = await audio()
            self._began.set()
            self._logit = await self._model.logit(samples)
        self._began.set()
        self._done.set()

    async def logit(self) -> float | None:
        await self._began.wait()
        with anyio.move_on_after(JUDGING_S):
            await self._done.wait()
        return self._logit


async def wait_s(state: State, text: Transcript, pauses: Sequence[float], sound: Sound) -> float:
    """How long the silence after `text` must last to end the turn."""
    settings, options, language = state.runtime.settings, state.options, state.setup.language
    if state.fixed_wait_s:
        return state.fixed_wait_s
    chances: tuple[float | None, float | None] = (None, None)
    # The LLM is not shown words that have yet to be filtered.
    is_unsure = words.patience_s(text, language) == words.UNSURE_S
    if is_unsure and isinstance(state.setup.llm, JudgesEndings) and not state.setup.hooks.prompt_filter:
        chances = await _llm_chances(state, state.setup.llm, text)
    logit = await sound.logit()
    asked = next((each for each in reversed(state.history) if each.get("content")), {})
    return end_of_turn.wait_s(
        text,
        logit=logit,
        sounds_ended=text.sounds_ended,
        sentence_ends=chances[0],
        message_ends=chances[1],
        question=text_of(asked["content"]) if asked.get("role") == "assistant" else "",
        pauses=pauses,
        patience=settings.patience if options.patience is None else options.patience,
        language=language,
    )


async def _llm_chances(state: State, llm: JudgesEndings, text: Transcript) -> tuple[float | None, float | None]:
    async def chance(said: str) -> float:
        messages = as_request(state.system(state.options), [*state.history, {"role": "user", "content": said}])
        found = await llm.chance_of_ending(messages)
        if not (hasattr(found, "__float__") and math.isfinite(found)):
            raise FirstwordError(f"chance_of_ending returned {found!r}; return a number from 0 to 1")
        return float(found)

    try:
        judge = partial(words.llm_chances, text, text.sounds_ended, chance)
        chances = await user_code.limited("chance_of_ending", JUDGING_S, judge)
    except FirstwordError as error:  # the other signs decide
        log = logger.debug if isinstance(error, user_code.TooSlow) else logger.warning
        log("The LLM could not judge an ending: %s", error)
        return None, None
    return chances if chances[0] else (None, None)  # a chain gives 0 for an LLM that cannot judge
