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
MOST_LATE = 10  # in a row; more show that the count means nothing
MOST_FILLED_S = 1.0  # of lost packets; the session itself fills a longer gap
TIMED_PACKETS = 30
JITTER_S = 0.1
LONGEST_BURST_S = 2.0
BURST_PACKETS = 4  # a burst is judged over several, since it may come unevenly
FASTEST, MOST_AHEAD_S = 2, 10.0  # a sender past both must wait, or it could take the cores from other calls


class CallerAudio:
    def __init__(self) -> None:
        self.echo = LineEchoSuppressor()
        self._order, self._clock = _Order(), _Clock()
        self._resampler: tuple[int, Doubler | Resampler] = (SAMPLE_RATE // 2, Doubler())
        self._untimed: list[Samples] = []
        self._given_s = -2 * Doubler.HALF / SAMPLE_RATE
        self._busy_until = 0.0

    async def pass_on(self, session: Session, samples: Samples, rate: int, number: int | None = None) -> None:
        """`number` counts the packets, on a line that may reorder or lose them."""
        if self._resampler[0] != rate:
            self._resampler = rate, Resampler(rate, SAMPLE_RATE)
        for packet in filter(len, self._order.ready(samples, rate, number)):
            self._untimed.append(self._resampler[1].process(packet))
            if (began := self._clock.began(len(packet) / rate, anyio.current_time())) is not None:
                for wide in self._untimed:
                    frame, self._given_s = Frame(wide, began + self._given_s), self._given_s + len(wide) / SAMPLE_RATE
                    if len((frame := self.echo.clean(frame)).samples):
                        await session.hear(frame)
                self._untimed.clear()
        now = anyio.current_time()
        self._busy_until = max(self._busy_until, now) + len(samples) / rate / FASTEST
        if (free_at := self._busy_until - MOST_AHEAD_S / FASTEST) > now:
            await anyio.sleep_until(free_at)


class _Order:
    """A packet that is lost becomes silence, and one that comes after that is dropped."""

    def __init__(self) -> None:
        self._next: int | None = None
        self._held: dict[int, Samples] = {}
        self._late = 0

    def ready(self, samples: Samples, rate: int, number: int | None) -> list[Samples]:
        if number is None or self._late > MOST_LATE:
            return [samples]
        if self._next is None or abs(number - self._next) * len(samples) > MOST_FILLED_S * rate:  # the count has jumped
            self._next = number + 1
            return [*(self._held.pop(each) for each in sorted(self._held)), samples]
        self._late = self._late + 1 if number < self._next else 0
        if not self._late:
            self._held[number] = samples
        ready = []
        while self._next in self._held or len(self._held) > MOST_HELD:
            first = min(self._held)
            lost = min((first - self._next) * len(self._held[first]), round(MOST_FILLED_S * rate))
            ready += [np.zeros(lost, np.float32), self._held.pop(first)]
            self._next = first + 1
        return ready


class _Clock:
    """Jitter only ever delays a packet, so the earliest of the latest arrivals gives the time. No I/O."""

    def __init__(self) -> None:
        self._received_s = self._unsure_s = 0.0
        self._starts: deque[float] = deque(maxlen=TIMED_PACKETS)
        self._recent: deque[float] = deque(maxlen=BURST_PACKETS)

    def began(self, seconds: float, now: float) -> float | None:
        """When all the audio so far would have begun, given that this much more has just arrived.

        None after a very late packet, until the next ones show whether they were held up too, or none had been sent.
        """
        self._received_s += seconds
        self._recent.append(start := now - self._received_s)
        if self._starts and start > min(self._starts) + JITTER_S:
            is_burst = start < max(self._recent) - seconds / 2 and self._unsure_s < LONGEST_BURST_S
            if is_burst or not self._unsure_s:
                self._unsure_s += seconds
                return None
            self._starts.clear()
        self._starts.append(start)
        self._unsure_s = 0.0
        return min(self._starts)
