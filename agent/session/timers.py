"""Notices when nobody speaks, and when a call has gone on for too long."""

from __future__ import annotations

from typing import TYPE_CHECKING

import anyio

from firstword.agent.session.events import Event, Idle, KeyPressed, TurnEnded, UserTranscript

if TYPE_CHECKING:
    from firstword.agent.session.state import State


async def watch_for_silence(state: State, idle_s: float) -> None:
    count = 0

    def observe(event: Event) -> None:
        nonlocal count
        if isinstance(event, UserTranscript | KeyPressed) or (
            isinstance(event, TurnEnded) and event.answered and event.turn.prompt
        ):
            count = 0

    with state.session.observing(observe):
        while not state.session.ending:
            with anyio.move_on_after(None if state.queue.busy or state.tools.running else idle_s):
                await state.changed.wait()
                continue
            if not state.options.idle_limit:
                continue
            count += 1
            state.events.emit(Idle(count))
            if state.runtime.settings.hang_up_when_idle:
                state.session.say(state.stock_phrase("still_there" if count == 1 else "goodbye"), remember=True)
                if count > 1:
                    state.session.hang_up()


async def limit_length(state: State, most_s: float) -> None:
    await anyio.sleep(most_s)
    if not state.session.ending:
        state.queue.clear()
        state.session.say(state.stock_phrase("time_up"), remember=True)
        state.session.hang_up()
    await anyio.sleep(state.runtime.settings.timeout_s)
    state.queue.close()  # a hang-up waits for what is being said, which may be a stream without an end
