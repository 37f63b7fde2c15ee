"""Lets frames reach a session only from a wake word until a little after the agent has spoken."""

import math
from collections import deque

import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.agent.hearing.wake_word import AFTER_S, BEFORE_S, WakeWord
from firstword.agent.session import Session

REQUEST_WITHIN_S = 6.0  # of the wake word
LONGEST_WORD_S = 2.0  # speech that began earlier than this only mentions the wake word


class WakeGate:
    def __init__(self, session: Session, wake_word: WakeWord, follow_up_s: float) -> None:
        self.asleep = True
        self.level = 0.0
        self._session, self._wake_word, self._follow_up_s = session, wake_word, follow_up_s
        self._recent: deque[Frame] = deque()
        self._kept = 0  # samples in `_recent`
        self._since_found: int | None = None  # samples, while the end of the word is being looked for
        self._awake_until, self._turn_began = -math.inf, math.inf

    async def hear(self, frame: Frame) -> None:
        if self._session.listener is None:  # so that the first request does not wait for it to be made
            await self._session.hear(Frame(frame.samples[:0], frame.at, frame.pressed))
        for each in self._passed(frame):
            await self._session.hear(each)

    def _passed(self, frame: Frame) -> list[Frame]:
        if frame.pressed is not None:  # a talk button needs no wake word
            self.asleep = False
            return [frame]
        queue = self._session.state.queue
        self.level = float(np.sqrt(np.square(frame.samples).mean())) if len(frame.samples) else self.level
        self._turn_began = min(self._turn_began, frame.at) if queue.user_has_turn else math.inf
        if queue.current:
            self._awake_until = frame.end + self._follow_up_s
        self._keep(frame)
        found = self._wake_word.find(frame.samples)
        if self._since_found is not None:
            self._since_found += len(frame.samples)
        elif found is not None and frame.at < self._turn_began + LONGEST_WORD_S:
            self._since_found = len(frame.samples) - found
            if queue.user_has_turn:  # it was awake, and the session has begun to take the word for a prompt
                queue.yield_to_user()
                self._session.forget_speech()
        if self._since_found is None:
            self.asleep = not (queue.busy or frame.at < self._awake_until)
            return [] if self.asleep else [frame]
        self.asleep, self._awake_until = False, frame.end + REQUEST_WITHIN_S
        return [self._after_the_word(self._since_found)] if self._since_found >= AFTER_S * SAMPLE_RATE else []

    def _keep(self, frame: Frame) -> None:
        while self._recent and self._kept - len(self._recent[0].samples) > (BEFORE_S + AFTER_S) * SAMPLE_RATE:
            self._kept -= len(self._recent.popleft().samples)
        self._recent.append(Frame(frame.samples.copy(), frame.at))  # a source may use its array again
        self._kept += len(frame.samples)

    def _after_the_word(self, since_found: int) -> Frame:
        samples = np.nan_to_num(np.concatenate([frame.samples for frame in self._recent]))
        rest, self._since_found = samples[self._wake_word.end(samples, len(samples) - since_found) :], None
        return Frame(rest, self._recent[-1].end - len(rest) / SAMPLE_RATE)
