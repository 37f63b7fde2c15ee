"""Takes each side's echo out of the other side's channel.

A recording can be looked at whole, so the echo's path is measured first and then subtracted, with none of the
seconds that a live canceller takes to converge. What a linear filter cannot remove is given as a bound on its power.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firstword.agent.profile.recordings.audio_file import RATE, Channels
from firstword.agent.profile.recordings.levels import FRAME, SILENT, Powers, around, frames, powers, smoothed, spectrum
from firstword.pipeline.contracts import Samples

LONGEST_DELAY_S = 1.0
CLEAR_PEAK = 9.0  # standard deviations of the correlation; unrelated voices stay below this
SPECTRUM = 2_048  # samples in each spectrum that the path is measured from
EARLY, TAPS = 128, 768  # the filter covers 8 ms before the echo's peak and 40 ms after it
KEPT = 0.5  # the weight of earlier windows in the measurement
HUM_HZ = 70

FOLLOWS = 0.5  # how closely the level of what is left must follow the other side's, to be its echo
LEAK_MARGIN = 8.0
MOST_LEAK = 0.5
RINGS_S, RING_DECAY_DB_S = 0.3, 120


class EchoPath:
    """How one channel turns up in the other. It is measured in each window, and remembered through silent ones."""

    def __init__(self) -> None:
        self.delay: int | None = None
        self._cross: NDArray[Any] = np.zeros(SPECTRUM // 2 + 1, complex)
        self._auto: NDArray[Any] = np.zeros(SPECTRUM // 2 + 1)
        self._leak, self._leak_lag = 0.0, 0

    def measure(self, source: Samples, target: Samples, correlation: Samples) -> None:
        peak = int(np.abs(correlation).argmax())
        moved = self.delay is None or abs(peak - self.delay) > EARLY // 2
        if moved and abs(correlation[peak]) > CLEAR_PEAK * correlation.std():
            self.delay, self._cross, self._auto = peak, self._cross * 0, self._auto * 0
        if self.delay is None:
            return
        sent, returned = _pieces(source[: len(source) - self.delay]), _pieces(target[self.delay :])
        sent_power, returned_power = (np.einsum("ij,ij->i", each, each) / SPECTRUM for each in (sent, returned))
        own = _own_speech(smoothed(powers(source), 3), smoothed(powers(target), 3))
        alone = (sent_power > returned_power) & own[SPECTRUM // 2 // FRAME :: SPECTRUM // 2 // FRAME][: len(sent)]
        if not alone.any():
            return
        # A piece in which the other side speaks too is loud, and so counts for little.
        usual = np.median(returned_power[alone] / sent_power[alone]) + 1e-4
        weights = 1 / np.maximum(returned_power[alone], usual * sent_power[alone])
        window = np.hanning(SPECTRUM).astype(np.float32)
        went, came = spectrum(sent[alone] * window), spectrum(returned[alone] * window)
        self._cross = KEPT * self._cross + np.einsum("i,ij->j", weights, came * went.conj())
        self._auto = KEPT * self._auto + np.einsum("i,ij->j", weights, np.abs(went) ** 2)

    def response(self, length: int) -> NDArray[Any] | float:
        """The path's spectrum, for a signal of `length` samples."""
        if self.delay is None or not self._auto.any():
            return 0.0
        taps = np.fft.irfft(self._cross / (self._auto + 1e-4 * self._auto.mean()))
        impulse = np.zeros(length, np.float32)
        impulse[:TAPS] = np.roll(taps, EARLY)[:TAPS]
        return spectrum(np.roll(impulse, self.delay - EARLY) * np.float32(length**0.5))

    def bound(self, source: Powers, target: Powers) -> Powers:
        """The most power that is echo in each frame of `target`, once the filter has done what it can."""
        source, target = smoothed(source, 3), smoothed(target, 3)
        loud = np.flatnonzero(_own_speech(source, target)[: -frames(LONGEST_DELAY_S)])[::2]
        if len(loud) > frames(0.1):
            # Levels are compared too, since a codec or a jitter buffer leaves an echo that no filter matches.
            later = sliding_window_view(np.log(target), frames(LONGEST_DELAY_S))[loud]
            sent = np.log(source[loud])
            later, sent = later - later.mean(axis=0), sent - sent.mean()
            follows = np.einsum("i,ij->j", sent, later) / (np.linalg.norm(later, axis=0) * np.linalg.norm(sent) + 1e-6)
            self._leak = 0.0
            if self.delay is not None or follows.max() > FOLLOWS:
                self._leak_lag = int(follows.argmax()) if self.delay is None else self.delay // FRAME
                noise = np.percentile(target, 10)
                ratios = np.maximum(target[loud + self._leak_lag] - 1.5 * noise, 0) / source[loud]
                self._leak = min(LEAK_MARGIN * float(np.median(ratios)), MOST_LEAK)
        if not self._leak:
            return np.full_like(target, SILENT)
        ring = frames(RINGS_S)
        decay = 10 ** (-RING_DECAY_DB_S / 10 * np.linspace(RINGS_S, 0, ring + 1, dtype=np.float32))
        ringing = (around(source, ring, 0) * decay).max(axis=1)
        bound: Powers = self._leak * np.pad(around(ringing, 4, 4).max(axis=1), (self._leak_lag, 0))[: len(target)]
        return bound


class EchoRemover:
    """Takes a call's windows in order."""

    def __init__(self) -> None:
        self._into_first, self._into_second = EchoPath(), EchoPath()

    def clean(self, window: Channels) -> tuple[tuple[Samples, Powers], tuple[Samples, Powers]]:
        """Each channel without hum and echo, with the bound on the echo that is left in it."""
        length, reach = window.shape[1], round(LONGEST_DELAY_S * RATE)
        first, second = spectrum(window)
        hertz = np.fft.rfftfreq(length, 1 / RATE).astype(np.float32)
        cross = first * second.conj()
        cross *= ((hertz > 200) & (hertz < 3_400)) / (np.abs(cross) + SILENT)  # phase alone gives a sharp peak
        correlation = np.fft.irfft(cross).astype(np.float32, copy=False)
        self._into_first.measure(window[1], window[0], correlation[:reach])
        self._into_second.measure(window[0], window[1], np.roll(correlation, -1)[: -reach - 1 : -1])

        into_first, into_second = self._into_first.response(length), self._into_second.response(length)
        # Each channel holds the other's echo too, so subtracting it puts in an echo of an echo, which this undoes.
        loop = np.multiply(into_first, into_second, dtype=np.complex64)
        rising = np.square(np.square(np.square(np.minimum(hertz / HUM_HZ, 10))))
        gain = rising / (1 + rising) / (1 - np.where(np.abs(loop) < 0.5, loop, 0))
        one = np.fft.irfft((first - into_first * second) * gain, norm="ortho").astype(np.float32, copy=False)
        two = np.fft.irfft((second - into_second * first) * gain, norm="ortho").astype(np.float32, copy=False)
        in_one, in_two = powers(one), powers(two)
        return (one, self._into_first.bound(in_two, in_one)), (two, self._into_second.bound(in_one, in_two))


def _pieces(samples: Samples) -> Channels:
    return sliding_window_view(samples, SPECTRUM)[:: SPECTRUM // 2]


def _own_speech(source: Powers, target: Powers) -> NDArray[np.bool_]:
    """Where `source` is loud, and has lately been too loud to be an echo of `target`."""
    step = frames(0.1)
    sent, returned = (np.maximum.reduceat(each, np.arange(0, len(each), step)) for each in (source, target))
    leads = around(sent, 3, 0).max(axis=1) > around(returned, round(LONGEST_DELAY_S * 10) + 4, 0).max(axis=1)
    own: NDArray[np.bool_] = np.repeat(leads, step)[: len(source)] & (source > max(source.max() / 300, 1e-7))
    return own
