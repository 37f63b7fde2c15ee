"""Responses whose words do not come from the LLM."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from firstword.agent.session.response import Response

if TYPE_CHECKING:
    from firstword.agent.session.state import State


class Text(Response):
    """Words that the agent was told to say. They wait for the user to finish."""

    def __init__(self, state: State, text: str | AsyncIterable[str], *, remember: bool = False) -> None:
        super().__init__(state, replace(state.options, remember=remember))
        self.turn.prompt = text if isinstance(text, str) else ""
        self.waits_for_user = True
        self._text = text

    async def _speak(self) -> None:
        async def whole() -> AsyncIterator[str]:
            yield str(text)

        text = self._text
        await self._speak_part(whole if isinstance(text, str) else lambda: text)

    def _after(self) -> None:
        if self.reported and self.turn.heard:
            self._state.tools.withdraw_question()


def filler(state: State, text: str, wanted: Callable[[], bool] = lambda: True) -> Response:
    """A holding phrase or an apology. It is no turn: nothing times it, and the history does not keep it."""
    response = Text(state, text)
    response.reported, response.wanted = False, wanted
    return state.queue.add(response, first=True)
