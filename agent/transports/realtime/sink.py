"""The sink for a Realtime client, which is sent audio ahead of time and plays it by itself."""

import base64
from collections import deque
from dataclasses import replace

import anyio
import numpy as np

from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.realtime_protocol.output import Output
from firstword.agent.transports.realtime_protocol.requests import Playback
from firstword.agent.transports.realtime_protocol.responses import Responses
from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Position, Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.streams import Signal

AHEAD_S = 10.0  # of what the client has played; more would be wasted on an interruption
HELD_S = 2.0  # of a reply that is only a speculation
DELTA_S = 0.5
UNSENT_AUDIO_BYTES = 2**17
LAST_REPORT_S = 0.5
NOTHING: Samples = np.zeros(0, np.float32)


class RealtimeSink:
    """Audio goes to the current output of `responses`. With `reports`, the client says more."""

    def __init__(self, outbox: Outbox, *, reports: bool) -> None:
        self.responses: Responses | None = None
        self.reports = reports
        self._outbox = outbox
        self._changed = Signal()
        self.begin(24_000)

    @property
    def output(self) -> Output | None:
        return self.responses.output if self.responses else None

    def begin(self, sample_rate: int) -> None:
        self._rate, self._playback = sample_rate, PlaybackEstimate(sample_rate)
        self._resampler: Resampler | None = None
        self._unsent: Samples = NOTHING  # what the resampler holds back, which the client cannot be playing
        self._waiting: deque[tuple[Samples, float]] = deque()
        self._paused = False
        self._timed: tuple[float, float] | None = None  # when the client says the first word sounded, and its own share

    async def write(self, samples: Samples) -> None:
        step = round(DELTA_S * self._rate)
        for start in range(0, len(samples), step):
            self._waiting.append((samples[start : start + step], anyio.current_time()))
            self._send_waiting()
            await self._outbox.room(UNSENT_AUDIO_BYTES)
            while (excess := self.position().queued - (AHEAD_S if self._playback.sent else HELD_S)) > 0:
                await self._wait(excess + DELTA_S)
        await anyio.lowlevel.checkpoint()

    async def drain(self) -> None:
        while self._paused:
            await self._changed.wait()
        if self._resampler:
            self._send(NOTHING, anyio.current_time(), last=True)
        if self.responses:
            self.responses.on_sent()
        while not self._playback.stopped and (left := self.position().queued) > 0.001:
            await self._wait(left)
        await self._last_report()

    def pause(self) -> None:
        self._paused = True
        self._playback.pause(anyio.current_time())

    def resume(self) -> None:
        self._paused = False
        self._playback.resume(anyio.current_time())
        self._send_waiting()
        self._changed.notify()

    async def clear(self) -> None:
        self.pause()
        self._waiting.clear()
        if self.output and self.reports:
            self.output.tell("clear")
            await self._last_report()

    def position(self) -> Position:
        position = self._playback.position(anyio.current_time())
        queued = position.queued + sum(len(samples) for samples, _ in self._waiting) / self._rate
        if not (self._timed and (onset := position.onset)):
            return replace(position, queued=queued, estimated=True)
        # The client's time to its speaker, less the waits that either side knows of, was spent on the network.
        heard_at = max(self._timed[0], onset.heard_at)
        network = max(0.0, heard_at - onset.heard_at - self._timed[1])
        return replace(
            position, queued=queued, onset=replace(onset, heard_at=heard_at, network=network), estimated=False
        )

    def stop_at(self, seconds: float = np.inf) -> None:
        """The client plays no more than this, or else all that it has been sent."""
        self._playback.stop_at(seconds)
        self._changed.notify()

    def report(self, playback: Playback) -> None:
        self._playback.report(playback.played_ms / 1000, anyio.current_time(), stalled=playback.stalled_ms / 1000)
        if playback.done and self._playback.sent and not self._playback.stopped:
            self._playback.stop_at(playback.played_ms / 1000)
        self._changed.notify()

    def disconnect(self) -> None:
        self.reports = False  # no last report will come
        self._changed.notify()

    def time_first_word(self, heard_at: float, playback_s: float) -> None:
        self._timed = (heard_at, playback_s)

    def _send_waiting(self) -> None:
        while self._waiting and not self._paused:
            self._send(*self._waiting.popleft())

    def _send(self, samples: Samples, queued_at: float, *, last: bool = False) -> None:
        held = 0
        if output := self.output:  # its format is known only now, since a speculation is older than its response
            self._resampler = self._resampler or Resampler(self._rate, output.format.rate)
            if len(resampled := self._resampler.process(samples, last=last)):
                output.audio(base64.b64encode(output.format.encode(resampled)).decode())
            held = 0 if last else self._resampler.held
        samples = np.concatenate([self._unsent, samples])
        sent, self._unsent = np.split(samples, [max(0, len(samples) - held)])
        if len(sent):
            self._playback.add(sent, anyio.current_time(), queued_at=queued_at)
        if output:
            output.sent_s = self._playback.sent

    async def _wait(self, seconds: float) -> None:
        """Until the client may have played this much more, or has said something of it."""
        stuck = anyio.current_time() > self._playback.advanced_at + limits.UNREAD_S
        if self._playback.reported and not self._paused and stuck:
            raise FirstwordError(f"the client played nothing for {limits.UNREAD_S:g} s; check its audio output")
        await self._changed.wait(None if self._paused else max(seconds, 0.01))

    async def _last_report(self) -> None:
        with anyio.move_on_after(LAST_REPORT_S):
            while self.reports and self._playback.sent and not self._playback.stopped:
                await self._changed.wait()
