"""Takes the agent's own voice out of what the microphone hears, or a telephone line sends back."""

from collections import deque
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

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

# For a telephone line. Levels and gains are powers, and times are in hops of 20 ms.
LINE_RATE, HOP = 8000, SAMPLE_RATE // 50
BANDS, BAND_BINS = 32, 5  # of 125 Hz each
NEIGHBOURS = (np.eye(BANDS, k=1, dtype=np.float32) + np.eye(BANDS, k=-1, dtype=np.float32)) / 2
TAPER = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)).astype(np.float32)
LINE_TAPER = TAPER[::2] + TAPER[1::2]
LAGS, SPREAD = 52, 8  # the longest round trip, and the span within which jitter moves it
LOUDEST_ECHO, INAUDIBLE = 0.5, 1e-7
SWALLOWED = 3e-8  # in a band; a codec may turn an echo this faint into silence
SMOOTHING, RINGING = 0.1, 0.6
DEEPEST_FADE = 30  # in a room, reflections can cancel for a moment
STEEPEST_TILT = 100  # how far one band's gain may stand above that of the whole
MEMORY_HOPS = 100  # of the agent's speech; after one or two such spans, a change of the echo has been learnt
SPEECH_OVER_ECHO, KEPT_IN_SPEECH, KEPT_OTHERWISE = 6, 2, 30  # times the echo
SPEECH_SHARE, SPEECH_HOPS = 0.1, 10  # with this share of a window above the echo, the caller is speaking for a while
MOST_KEPT_S = 30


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


class LineEchoSuppressor:
    """For a telephone line, where each reply's echo comes back after a slightly different delay.

    WebRTC's canceller must relearn after each such jump, and lets words through meanwhile. This compares only levels:
    a band that is no louder than its echo could be is replaced with the line's own noise. It holds back 20 ms while an
    echo may arrive, and nothing at other times.
    """

    def __init__(self) -> None:
        self._pieces: deque[tuple[float, Samples]] = deque()
        self._bound = _EchoBound()
        self._noise = np.full(BANDS, 1e-6, np.float32)
        self._quiet_hops, self._speech_hops, self._expects_echo = LAGS, 0, False
        self._audio: Samples = np.zeros(HOP, np.float32)  # from the start of the next window
        self._given = HOP  # samples of that
        self._change: Samples | None = None  # to the window before it
        self._random = np.random.default_rng(0)

    def played(self, samples: Samples, sample_rate: int, at: float) -> None:
        """Note 8 kHz audio that leaves at `at`, which may be in the future."""
        assert sample_rate == LINE_RATE
        if samples.any():
            self._pieces.append((at, samples))
            while self._pieces[0][0] < at - MOST_KEPT_S:  # nothing has been coming back
                self._pieces.popleft()

    def cleared(self, at: float) -> None:
        """What was to leave after `at` will not."""
        self._pieces = deque((t, samples[: round((at - t) * LINE_RATE)]) for t, samples in self._pieces if t < at)

    def clean(self, frame: Frame) -> Frame:
        audio = np.concatenate([self._audio, frame.samples])
        output, began, start = audio.copy(), frame.at - len(self._audio) / SAMPLE_RATE, 0
        while start + 2 * HOP <= len(audio):
            if self._change is not None:
                output[start : start + HOP] += self._change[HOP:]
            self._change = self._change_to(audio[start : start + 2 * HOP], began + start / SAMPLE_RATE)
            if self._change is not None:
                output[start : start + HOP] += self._change[:HOP]
            start += HOP
        given, end = self._given, max(self._given, start if self._expects_echo else len(audio))
        self._audio, self._given = audio[start:], end - start
        return replace(frame, samples=output[given:end], at=began + given / SAMPLE_RATE)

    def _change_to(self, near: Samples, at: float) -> Samples | None:
        """What to add to this window, which overlaps each of its neighbours by half."""
        far, self._expects_echo = self._far_at(at), False
        self._quiet_hops = self._quiet_hops + 1 if far is None else 0
        if self._quiet_hops > LAGS:
            return None
        power = _band_power(spectrum := np.fft.rfft(near * TAPER))
        self._noise = np.minimum(self._noise * 1.05 + 1e-12, 0.7 * self._noise + 0.3 * power)
        echo = self._bound.next(power, None if far is None else _band_power(np.fft.rfft(far * LINE_TAPER)))
        self._expects_echo = bool(echo.sum() > INAUDIBLE)
        if not self._expects_echo or (total := power.sum()) < INAUDIBLE:
            return None
        unexplained = (power - 4 * self._noise)[power > SPEECH_OVER_ECHO * echo].sum()
        is_speech = unexplained > SPEECH_SHARE * max(total, echo.sum() / 3)  # an echo's first instant is a faint click
        self._speech_hops = SPEECH_HOPS if is_speech else self._speech_hops - 1
        removed = np.repeat(power <= echo * (KEPT_IN_SPEECH if self._speech_hops > 0 else KEPT_OTHERWISE), BAND_BINS)
        level = np.repeat(np.sqrt(np.minimum(self._noise, power) / BAND_BINS) * HOP, BAND_BINS)
        noise = level * np.exp(2j * np.pi * self._random.random(len(level)))
        spectrum[: len(removed)] = removed * (noise - spectrum[: len(removed)])
        spectrum[len(removed) :] *= -1 if removed[-1] else 0  # a wideband line's highs follow its top band
        change: Samples = (np.fft.irfft(spectrum) * TAPER).astype(np.float32)
        return change

    def _far_at(self, at: float) -> Samples | None:
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) / LINE_RATE < at - 0.1:
            self._pieces.popleft()
        far, size = None, len(LINE_TAPER)
        for began, samples in self._pieces:
            if (offset := round((began - at) * LINE_RATE)) >= size:
                break
            if len(part := samples[max(0, -offset) : size - offset]):
                far = np.zeros(size, np.float32) if far is None else far
                far[max(0, offset) :][: len(part)] = part
        return far


class _EchoBound:
    """How loud the echo could be in each band.

    At any delay, an echo's gain is at most the least ratio that has lately been seen between what came back and what
    was sent. The caller's own speech only raises such a ratio, so it cannot mislead this, and a line with no echo soon
    rules out every delay.
    """

    def __init__(self) -> None:
        # For each delay: the least and the most that was sent around then, and its running mean.
        self._sent = np.zeros((3, LAGS + SPREAD, BANDS), np.float32)
        self._latest = np.zeros((SPREAD + 1, BANDS), np.float32)
        self._gains = np.full((2, LAGS, BANDS), LOUDEST_ECHO, np.float32)  # the second has seen less, and is next
        self._near, self._echo = np.zeros((2, BANDS), np.float32)
        self._hops = self._sounding_hops = 0

    def next(self, near: Samples, far: Samples | None) -> Samples:
        near, self._hops = near + SWALLOWED, self._hops + 1
        self._latest[self._hops % len(self._latest)] = sent = 0 if far is None else far
        self._sent[:, 1:] = self._sent[:, :-1]
        least, most, mean = self._sent
        least[0], most[0] = self._latest.min(axis=0), self._latest.max(axis=0)
        mean[0] += SMOOTHING * (sent - mean[0])
        self._near += SMOOTHING * (near - self._near)
        by_means = self._near / (np.minimum(mean[:LAGS], mean[SPREAD:]) + 1e-20)
        by_moment = DEEPEST_FADE * near / (least[:LAGS] + 1e-20)
        overall = STEEPEST_TILT * near.sum() / (least[:LAGS].sum(axis=1, keepdims=True) + 1e-20)
        np.minimum(self._gains, np.minimum(np.minimum(by_means, by_moment), overall), out=self._gains)
        self._sounding_hops += far is not None
        if self._sounding_hops == MEMORY_HOPS:
            self._gains[0], self._gains[1], self._sounding_hops = self._gains[1], LOUDEST_ECHO, 0
        gains = np.maximum(self._gains[0], self._gains[0] @ NEIGHBOURS)  # a band may have been tried only in a notch
        echo: Samples = np.maximum(self._echo * RINGING, (gains * most[:LAGS]).max(axis=0))
        self._echo = echo
        return echo


def _band_power(spectrum: NDArray[np.complexfloating]) -> Samples:
    power: Samples = np.square(np.abs(spectrum[: BANDS * BAND_BINS])).reshape(BANDS, BAND_BINS).sum(axis=1) / HOP**2
    return power
