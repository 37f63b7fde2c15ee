"""Takes the agent's own voice out of what the microphone hears."""

from collections import deque
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.agent.hearing.microphone import Microphone
from firstword.pipeline.audio import DeviceSink
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Samples, Sink

BLOCK = SAMPLE_RATE // 100  # WebRTC works on 10 ms at a time
RING_BLOCKS = 80  # how long after the last sound an echo may still arrive
MOST_LAG_S = 0.01
LAG_BLOCKS = 30

WINDOW_BLOCKS = 60
JUDGE_EVERY = 10  # blocks
LONGEST_DELAY = SAMPLE_RATE * 4 // 10
ECHO_PEAK = 0.11  # unrelated voices stay below this, and an echo in a lively room reaches several times as much
FIRST_DOUBT, DOUBT_AFTER_ECHO = 5, 50  # judgements without an echo that it takes to believe that there is none
SOUNDING = 1e-3


@contextmanager
def echo_cancelling(source: AsyncIterable[Frame], sink: Sink) -> Iterator[Callable[[Frame], Frame] | None]:
    """Gives what cleans each frame, if the source and the sink are in one room."""
    if not (isinstance(source, Microphone) and isinstance(sink, DeviceSink)):
        yield None
        return
    canceller = EchoCanceller()
    sink.monitor = canceller.played
    try:
        yield canceller.clean
    finally:
        sink.monitor = None


class EchoCanceller:
    """WebRTC's canceller, used only while there is an echo to cancel.

    Where it finds no echo, as with headphones, it spends its first seconds silencing the user too.
    """

    def __init__(self) -> None:
        from pywebrtc_audio import AudioProcessor

        self._processor = AudioProcessor(SAMPLE_RATE, echo_cancellation=True)
        self._reference = _Reference()
        self._path = _EchoPath()
        self._unread: Samples = np.zeros(0, np.float32)
        self._quiet_blocks = RING_BLOCKS

    def played(self, samples: Samples, sample_rate: int, at: float) -> None:
        """Note all that the speaker plays, silence too. This may run on the device's thread."""
        self._reference.arrivals.append((samples, sample_rate, at))

    def clean(self, frame: Frame) -> Frame:
        at = frame.at - len(self._unread) / SAMPLE_RATE
        audio = np.concatenate([self._unread, frame.samples])
        whole = len(audio) // BLOCK * BLOCK
        audio, self._unread = audio[:whole], audio[whole:]
        for start in range(0, whole, BLOCK):
            far = self._reference.take(at + start / SAMPLE_RATE)
            audio[start : start + BLOCK] = self._cleaned(audio[start : start + BLOCK].copy(), far)
        return replace(frame, samples=audio, at=at)

    def _cleaned(self, near: Samples, far: Samples) -> Samples:
        cancelled = self._processor.process(near, far)
        self._quiet_blocks = 0 if np.abs(far).max() > SOUNDING else self._quiet_blocks + 1
        self._path.feed(near, far)
        return cancelled if self._path.possible and self._quiet_blocks < RING_BLOCKS else near


class _Reference:
    """What the speaker played, as one unbroken stream that stays just ahead of its echo.

    The canceller must relearn after every jump, and devices' timestamps jitter, so they only correct a lasting lag.
    """

    def __init__(self) -> None:
        self.arrivals: deque[tuple[Samples, int, float]] = deque(maxlen=2000)
        self._resampler: tuple[int, Resampler] | None = None
        self._queued: Samples = np.zeros(0, np.float32)
        self._ends_at = 0.0
        self._lags: deque[float] = deque(maxlen=LAG_BLOCKS)

    def take(self, at: float) -> Samples:
        if self.arrivals:
            self._read_arrivals()
        self._lags.append(at - (self._ends_at - len(self._queued) / SAMPLE_RATE))
        if len(self._lags) == LAG_BLOCKS and (lag := min(self._lags)) > MOST_LAG_S:
            self._queued = self._queued[round(lag * SAMPLE_RATE) :]
            self._lags.clear()
        block, self._queued = self._queued[:BLOCK], self._queued[BLOCK:]
        return block if len(block) == BLOCK else np.pad(block, (0, BLOCK - len(block)))

    def _read_arrivals(self) -> None:
        arrivals = [self.arrivals.popleft() for _ in range(len(self.arrivals))]
        last, rate, at = arrivals[-1]
        if self._resampler is None or self._resampler[0] != rate:
            self._resampler = rate, Resampler(rate, SAMPLE_RATE)
        fresh = self._resampler[1].process(np.concatenate([samples for samples, _, _ in arrivals]))
        self._queued, self._ends_at = np.concatenate([self._queued, fresh]), at + len(last) / rate


class _EchoPath:
    """Judges whether the speaker reaches the microphone, by looking for a sharp peak in their whitened correlation."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[Samples, Samples]] = deque(maxlen=WINDOW_BLOCKS)
        self._count = 0
        self._doubt = FIRST_DOUBT

    @property
    def possible(self) -> bool:
        return self._doubt > 0

    def feed(self, near: Samples, far: Samples) -> None:
        self._blocks.append((near, far))
        self._count += 1
        if self._count % JUDGE_EVERY:
            return
        near, far = (np.concatenate(side) for side in zip(*self._blocks, strict=True))
        if np.count_nonzero(np.abs(far) > SOUNDING) < LONGEST_DELAY / 3:
            return
        # Without the taper, the windows' shared edges would be a peak of their own.
        taper, size = np.minimum(8 * np.hanning(len(far)), 1), 1 << 14
        cross = np.fft.rfft(near * taper, size) * np.fft.rfft(far * taper, size).conj()
        peak = np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-12))[:LONGEST_DELAY]).max()
        self._doubt = DOUBT_AFTER_ECHO if peak > ECHO_PEAK else max(0, self._doubt - 1)
