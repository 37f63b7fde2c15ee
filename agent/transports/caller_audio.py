"""What a telephone line sends, as frames for a session: in order, at 16 kHz, timed, and without the agent's echo."""

from collections import deque

import anyio
import numpy as np

from firstword.agent.hearing import SAMPLE_RATE, Frame
from firstword.agent.hearing.echo import LineEchoSuppressor
from firstword.agent.session import Session
from firstword.pipeline.audio.doubler import Doubler
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Samples

MOST_HELD = 3  # packets that wait for an earlier one, before that is taken as lost
MOST_FILLED_S = 1.0  # of lost packets; the session itself fills a longer gap
TIMED_PACKETS = 30
GAP_S = 0.3  # a packet that is this late may follow silence that was never sent
MOST_AHEAD_S = 10.0  # of the clock; then a sender must wait, or it could take the cores from other calls


class CallerAudio:
    def __init__(self) -> None:
        self.echo = LineEchoSuppressor()
        self._resampler: tuple[int, Doubler | Resampler] = (SAMPLE_RATE // 2, Doubler())
        self._next: int | None = None
        self._held: dict[int, Samples] = {}
        self._received_s, self._given_s = 0.0, -Doubler.HALF * 2 / SAMPLE_RATE
        self._starts: deque[float] = deque(maxlen=TIMED_PACKETS)  # when the audio began, by each packet's arrival
        self._busy_until = 0.0

    async def pass_on(self, session: Session, samples: Samples, rate: int, number: int | None = None) -> None:
        """`number` counts the packets, on a line that may reorder or lose them."""
        for packet in self._in_order(samples, rate, number):
            if len((frame := self.echo.clean(self._framed(packet, rate))).samples):
                await session.hear(frame)
        now = anyio.current_time()
        self._busy_until = max(self._busy_until, now) + len(samples) / rate / 2
        if self._busy_until > now + MOST_AHEAD_S / 2:
            await anyio.sleep_until(self._busy_until - MOST_AHEAD_S / 2)

    def _in_order(self, samples: Samples, rate: int, number: int | None) -> list[Samples]:
        if not len(samples) and number is None:
            return []
        if number is None or (number == self._next and not self._held) or self._next is None:
            self._next = None if number is None else number + 1
            return [samples]
        if abs(number - self._next) * len(samples) > MOST_FILLED_S * rate:  # the count has jumped
            ready = [*(self._held.pop(each) for each in sorted(self._held)), samples]
            self._next = number + 1
            return ready
        if number >= self._next:
            self._held[number] = samples
        ready = []
        while self._next in self._held or len(self._held) > MOST_HELD:
            if self._next not in self._held:
                first = min(self._held)
                lost = min((first - self._next) * len(self._held[first]), round(MOST_FILLED_S * rate))
                ready.append(np.zeros(lost, np.float32))
                self._next = first
            ready.append(self._held.pop(self._next))
            self._next += 1
        return ready

    def _framed(self, samples: Samples, rate: int) -> Frame:
        """Jitter only ever delays a packet, so the earliest of the latest arrivals gives the time."""
        self._received_s += len(samples) / rate
        start = anyio.current_time() - self._received_s
        if self._starts and start > min(self._starts) + GAP_S:
            self._starts.clear()
        self._starts.append(start)
        if self._resampler[0] != rate:
            self._resampler = rate, Resampler(rate, SAMPLE_RATE)
        frame = Frame(self._resampler[1].process(samples), min(self._starts) + self._given_s)
        self._given_s += len(frame.samples) / SAMPLE_RATE
        return frame
