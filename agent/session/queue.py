"""The agent says one thing at a time. This chooses which, and carries out what the user's speech does to it."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING

import anyio

if TYPE_CHECKING:
    from firstword.agent.session.response import Response
    from firstword.agent.session.state import State


class ResponseQueue:
    def __init__(self, state: State) -> None:
        self.waiting: list[Response] = []
        self.active: list[Response] = []
        """The response in progress and, while that waits for a tool, a text that is said in the meantime."""
        self.user_has_turn = self.caller_can_hear = False
        self.closed = False
        self._state = state

    @property
    def current(self) -> Response | None:
        """What the user is hearing, or waiting to hear."""
        return next((each for each in reversed(self.active) if not each.speculative and not each.stopped), None)

    @property
    def busy(self) -> bool:
        return bool(self.active or self.waiting or self.user_has_turn)

    def add(self, response: Response, *, first: bool = False) -> Response:
        if not response.waits_for_user:
            for other in [*self.active, *self.waiting]:
                if other.speculative:
                    other.drop()
        notices = len([*takewhile(lambda other: not other.interruptible, self.waiting)])  # nothing overtakes those
        self.waiting.insert(notices if first else len(self.waiting), response)
        self._state.changed.notify()
        if self.closed:
            response.refuse("the session has ended")
        return response

    async def run(self, set_up_s: float) -> None:
        """The session's one speaking task. A transport has `set_up_s` to say that its caller can hear."""
        with anyio.move_on_after(set_up_s):
            while set_up_s and not self.caller_can_hear:
                await self._state.changed.wait()
        while True:
            if response := self._next(self.waiting):
                await self._speak(response)
            else:
                await self._state.changed.wait()

    def interjection(self) -> Response | None:
        """A text that can be said while a reply waits for its tools, as when a tool itself calls `say`."""
        return self._next([each for each in self.waiting if not each.from_llm])

    async def interject(self) -> None:
        while response := self.interjection():
            await self._speak(response)

    def barge_in(self) -> None:
        """The user has begun to speak. Their words will tell whether it was meant."""
        if (current := self._may_talk_over()) is None:
            return
        if self._state.options.barge_in == "stop" and current.audible:
            self.interrupt(by_user=True)
        else:
            for response in self.active:
                response.pause()

    def resume(self) -> None:
        for response in self.active:
            response.resume()

    def yield_to_user(self) -> None:
        """The user has said something that gets an answer, and that answer will also cover any that has not begun."""
        for response in list(self.waiting):
            if response.from_llm and not (response.speculative or response.waits_for_user or response.has_own_prompt):
                response.interrupt()
            elif response.is_greeting:  # it would come after the answer
                response.drop()
        if self._may_talk_over():
            self.interrupt(by_user=True)

    def interrupt(self, *, by_user: bool = False) -> None:
        for response in reversed(self.active):
            if not response.speculative:
                response.interrupt(by_user=by_user)

    def close(self) -> None:
        self.closed = True
        self.clear()

    def clear(self) -> None:
        for response in [*self.waiting, *reversed(self.active)]:
            response.interrupt()

    def _may_talk_over(self) -> Response | None:
        current = self.current
        return current if current and current.interruptible and self._state.options.barge_in != "off" else None

    def _next(self, candidates: list[Response]) -> Response | None:
        for response in list(candidates):
            if not (response.waits_for_user and self.user_has_turn):
                if response.wanted():
                    return response
                response.drop()
        return None

    async def _speak(self, response: Response) -> None:
        self.waiting.remove(response)
        self.active.append(response)
        try:
            await response.run()
        finally:
            self.active.remove(response)
            response.end()
