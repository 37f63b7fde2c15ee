"""Holds audio back when a voice may not keep ahead, so that the listener waits at a clause and not inside a word."""

import math
from collections import deque
from collections.abc import Callable, Sequence

import anyio
import numpy as np

from firstword.pipeline.contracts import Samples, Speech, WordTime
from firstword.tts.windows import WindowSizes

NEAR_S = 0.03  # audio that ends this near to a word's start ends between words
AMPLE_S = 0.5  # with this much to hear, the listener loses nothing if half a word is kept back
REST_OF_CLAUSE_S = 1.5  # taken to follow the last word of an open sentence
LONGEST_HOLD_S = 3.0  # a very slow voice must not be taken for a dead one
NOTICEABLE_S = 0.3


class Prebuffer:
    """Stands between a voice that places its words before it plays them, and its listener's `Speech`.

    A clause begins only when what is in hand should last until it is all rendered. Once it has begun, whole words go
    at once, and the start of a word only if the next window should come in time. On a fast machine nothing waits.
    `on_slow` is called when the listener has been kept waiting.
    """

    def __init__(self, speech: Speech, sample_rate: int, sizes: WindowSizes, on_slow: Callable[[], None]) -> None:
        self._speech, self._rate, self._sizes, self._on_slow = speech, sample_rate, sizes, on_slow
        self._held: Samples = np.zeros(0, np.float32)
        self._breaks: deque[tuple[float, bool]] = deque()  # when each word starts, and whether a clause starts there
        self._clause_ended = True
        self._phrase_end = 0.0
        self._waiting_since: float | None = None

    @property
    def duration(self) -> float:
        return self._speech.duration + len(self._held) / self._rate

    @property
    def deadline(self) -> float:
        """A listener who is waiting anyway can wait for a larger window, and behind those who are not."""
        return self._speech.deadline + (0.0 if self._waiting_since is None else len(self._held) / self._rate)

    def place(self, words: Sequence[WordTime]) -> None:
        for time in words:
            self._breaks.append((time.start if self.duration or self._breaks else 0.0, self._clause_ended))
            self._clause_ended, self._phrase_end = time.word.boundary != "word", time.end
        self._speech.place(words)

    async def play(self, samples: Samples) -> None:
        await self._offer(samples, None, 0.0)

    async def end_phrase(self, samples: Samples, *, final: bool, encoding_s: float = 0.0) -> None:
        """Play the last audio of a phrase. `encoding_s` is how long the next one takes before its first window."""
        self._clause_ended = self._clause_ended or final
        await self._offer(samples, self._clause_ended, encoding_s)

    async def _offer(self, samples: Samples, ends_clause: bool | None, encoding_s: float) -> None:
        self._held = np.concatenate([self._held, samples]) if len(self._held) else samples
        now, sent, ready = anyio.current_time(), self._speech.duration, self.duration
        queued = self._speech.deadline - now
        while self._breaks and self._breaks[0][0] < sent - NEAR_S:
            self._breaks.popleft()
        breaks = [*self._breaks, *([] if ends_clause is None else [(ready, ends_clause)])]
        until = ready if ends_clause else self._safe_until(sent, ready, queued, breaks, encoding_s)
        if queued <= NEAR_S and until <= sent < ready:
            self._waiting_since = now if self._waiting_since is None else self._waiting_since
            if now - self._waiting_since > LONGEST_HOLD_S:
                until = max((at for at, _ in breaks if at <= ready), default=sent)
        if (count := round((until - sent) * self._rate)) > 0:
            if self._waiting_since is not None and now - self._waiting_since > NOTICEABLE_S:
                self._on_slow()
            going, self._held, self._waiting_since = self._held[:count], self._held[count:], None
            await self._speech.play(going)

    def _safe_until(
        self, sent: float, ready: float, queued: float, breaks: list[tuple[float, bool]], encoding_s: float
    ) -> float:
        """The second of the reply up to which audio may go to the listener."""
        if math.isinf(queued):
            return ready
        clauses = [at for at, opens_clause in breaks if opens_clause]
        last_clause_end = self._phrase_end if self._clause_ended else self._phrase_end + REST_OF_CLAUSE_S
        to_render = next((at for at in clauses if at > ready), last_clause_end) - ready
        in_hand, step_s = queued + ready - sent, self._sizes.slow_step_s + encoding_s
        whole_words = max([sent, *(at for at, _ in breaks if at <= ready)])
        # A break that was only just reached, or not quite, is where the listener would be left if nothing more went.
        resting = [opens_clause for at, opens_clause in breaks if abs(at - sent) <= NEAR_S]
        if in_hand < step_s + max(0.0, self._sizes.load - 1) * max(0.0, to_render):
            whole_clauses = max([sent, *(at for at in clauses if at <= ready)])
            if whole_clauses > sent + NEAR_S:
                return whole_clauses
            if any(resting) or (resting and queued <= NEAR_S):
                return sent
            if in_hand < step_s and (resting or whole_words > sent):
                return whole_words
        return whole_words if whole_words > sent and queued + whole_words - sent >= AMPLE_S + step_s else ready
