"""The sink for a listener across a socket. It plays one reply."""

import base64
import math
from collections import deque
from collections.abc import Callable

import anyio
import numpy as np

from firstword.agent.server import limits
from firstword.agent.server.realtime.outbox import Change, Outbox
from firstword.agent.server.realtime.requests import Playback
from firstword.pipeline.audio.formats import Format
from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Onset, Position, Samples
from firstword.pipeline.errors import FirstwordError

AHEAD_S = 10.0  # of what the client has played; more would be wasted on an interruption
HELD_S = 2.0  # of a reply that is only a guess
DELTA_S = 0.5
UNSENT_AUDIO_BYTES = 2**17
TRUSTED_S = 1.0  # how long after its latest report a client is taken to play on
LAST_REPORT_S = 0.5


class Listener:
    """Until the client reports its position, it is taken to play audio on arrival, or after what is queued.

    It starts paused. `on_audio` gets each piece in base64, and `on_end` is called once the last has gone.
    """

    def __init__(
        self, outbox: Outbox, audio: Format, on_audio: Callable[[str], None], on_end: Callable[[], None]
    ) -> None:
        self.reported = False
        self.sent = 0.0
        """Seconds of audio."""
        self.on_clear: Callable[[], None] | None = None
        """Asks the client to stop, and for its last report."""
        self._outbox, self._format, self._on_audio, self._on_end = outbox, audio, on_audio, on_end
        self._detector = OnsetDetector(audio.rate)
        self._change = Change()
        self._waiting: deque[tuple[Samples, float]] = deque()
        self._written = 0.0
        self._played, self._played_at = 0.0, anyio.current_time()
        self._moves_until = math.inf
        self._advanced_at = anyio.current_time()
        self._stretch = (0.0, 0.0)  # when the current unbroken audio was queued, and where it begins
        self._stalled = 0.0
        self._onset: Onset | None = None
        self._paused, self._done = True, False

    def begin(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._resampler = Resampler(sample_rate, self._format.rate)

    async def write(self, samples: Samples) -> None:
        step = round(DELTA_S * self._rate)
        for start in range(0, len(samples), step):
            self._queue(self._resampler.process(samples[start : start + step]))
            await self._outbox.room(UNSENT_AUDIO_BYTES)
            while (excess := self.position().queued - (AHEAD_S if self.sent else HELD_S)) > 0:
                await self._wait(excess + DELTA_S)
        await anyio.lowlevel.checkpoint()

    async def drain(self) -> None:
        if self._written:
            self._queue(self._resampler.process(np.zeros(0, np.float32), last=True))
        while self._paused:
            await self._change.wait()
        self._on_end()
        while not self._done and (left := self.position().queued) > 0.001:
            await self._wait(left)
        if self.on_clear:
            await self._last_report()

    def pause(self) -> None:
        self._settle()
        self._paused = True

    def resume(self) -> None:
        self._settle()
        self._paused, self._advanced_at = False, anyio.current_time()
        if self.reported:
            self._moves_until = anyio.current_time() + TRUSTED_S
        self._send_waiting()
        self._change.tell()

    async def clear(self) -> None:
        self.pause()
        self._waiting.clear()
        if self.on_clear:
            self.on_clear()
            await self._last_report()

    def position(self) -> Position:
        played = self._played_by(anyio.current_time())
        return Position(played, self._written - played, self._stalled, self._onset, estimated=not self.reported)

    def stop_at(self, seconds: float | None = None) -> None:
        """The client plays no more than this, or else all that it has been sent."""
        self._settle()
        self._played, self._done = self.sent if seconds is None else min(seconds, self.sent), True
        self._change.tell()

    def report(self, playback: Playback) -> None:
        if self._done or not self.sent:
            return
        now, played = anyio.current_time(), min(playback.played_ms / 1000, self.sent)
        if played > self._played:
            self._advanced_at = now
        self._played, self._played_at, self._moves_until = played, now, now + TRUSTED_S
        self._stalled = min(playback.stalled_ms / 1000, now - self._first_sent_at)
        self.reported, self._done = True, playback.done
        self._change.tell()

    def _played_by(self, now: float) -> float:
        if self._paused or self._done:
            return self._played
        return min(self.sent, self._played + max(0.0, min(now, self._moves_until) - self._played_at))

    def _settle(self) -> None:
        now = anyio.current_time()
        self._played, self._played_at = self._played_by(now), now

    def _queue(self, samples: Samples) -> None:
        if len(samples):
            self._written += len(samples) / self._format.rate
            self._waiting.append((samples, anyio.current_time()))
            self._send_waiting()

    def _send_waiting(self) -> None:
        while self._waiting and not self._paused:
            samples, queued_at = self._waiting.popleft()
            now = anyio.current_time()
            if not self.sent:
                self._first_sent_at = now
            dry_s = now - self._played_at - (self.sent - self._played)
            if dry_s >= 0:
                self._stretch, self._advanced_at = (queued_at, self.sent), now
                if self._onset and not self.reported:
                    self._stalled += dry_s
                self._settle()
            self.sent += len(samples) / self._format.rate
            self._on_audio(base64.b64encode(self._format.encode(samples)).decode())
            self._note_onset(samples, now)

    def _note_onset(self, samples: Samples, now: float) -> None:
        self._detector.feed(samples)
        if self._onset is None and self._detector.index is not None:
            queued_at, began = self._stretch
            at = max(self._detector.index / self._format.rate, began)
            self._onset = Onset(queued_at, at - began, now + at - self._played_by(now))

    async def _wait(self, seconds: float) -> None:
        """Until the client may have played this much more, or has said something of it."""
        if self.reported and not self._paused and anyio.current_time() > self._advanced_at + limits.UNREAD_S:
            raise FirstwordError(f"the client played nothing for {limits.UNREAD_S:g} s; check its audio output")
        await self._change.wait(None if self._paused else max(seconds, 0.01))

    async def _last_report(self) -> None:
        with anyio.move_on_after(LAST_REPORT_S):
            while self.sent and not self._done:
                await self._change.wait()
