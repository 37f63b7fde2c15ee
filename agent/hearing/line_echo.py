"""Takes the agent's own voice out of what a telephone line sends back."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.contracts import Samples

LINE_RATE = 8000
HOP = SAMPLE_RATE // 50
HOP_S = HOP / SAMPLE_RATE
BANDS, BAND_BINS = 32, 5  # of 125 Hz
LAGS = 52  # hops: the longest round trip is a second
SPREAD = 2  # hops either way, by which jitter moves the echo from one reply to the next
LOUDEST = 0.5  # power of an echo, against the voice: -3 dB
MARGIN, MARGIN_IN_SPEECH = 6.0, 1.0
RING = 0.4  # of its power, what an echo keeps from one hop to the next
SPEECH_SHARE, SPEECH_HOPS = 0.1, 10
MEMORY_HOPS = 100
INAUDIBLE = 1e-7
WINDOW = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)).astype(np.float32)
LINE_WINDOW = (WINDOW[::2] + WINDOW[1::2]).astype(np.float32)


class LineEchoCanceller:
    def __init__(self) -> None:
        self._pieces: deque[tuple[float, Samples]] = deque()
        self._far = np.zeros((LAGS + 2 * SPREAD, BANDS), np.float32)
        self._gains = np.full((2, LAGS, BANDS), LOUDEST, np.float32)
        self._noise = np.full(BANDS, 1e-6, np.float32)
        self._echo = np.zeros(BANDS, np.float32)
        self._quiet_hops, self._learnt_hops, self._speech_hops = len(self._far), 0, 0
        self._audio: Samples = np.zeros(HOP, np.float32)  # from the hop before the next one to be judged
        self._given = HOP  # samples of that
        self._change: Samples | None = None
        self._random = np.random.default_rng(0)

    def played(self, samples: Samples, sample_rate: int, at: float) -> None:
        if samples.any():
            self._pieces.append((at, samples))
            while self._pieces[0][0] < at - 30:
                self._pieces.popleft()

    def cleared(self, at: float) -> None:
        self._pieces = deque((t, samples[: round((at - t) * LINE_RATE)]) for t, samples in self._pieces if t < at)

    def clean(self, frame: Frame) -> Frame:
        audio = np.concatenate([self._audio, frame.samples])
        began, start = frame.at - len(self._audio) / SAMPLE_RATE, 0
        output = audio.copy()
        while start + 2 * HOP <= len(audio):
            change = self._judge(audio[start : start + 2 * HOP], began + start / SAMPLE_RATE)
            if self._change is not None:
                output[start : start + HOP] += self._change[HOP:]
            if change is not None:
                output[start : start + HOP] += change[:HOP]
            self._change, start = change, start + HOP
        given, end = self._given, max(self._given, start if self._expects_echo() else len(audio))
        self._audio, self._given = audio[start:], end - start
        return replace(frame, samples=output[given:end], at=began + given / SAMPLE_RATE)

    def _expects_echo(self) -> bool:
        return self._change is not None or bool(self._quiet_hops < len(self._far) and self._expected)

    def _judge(self, near: Samples, at: float) -> Samples | None:
        far = self._far_at(at)
        self._quiet_hops = self._quiet_hops + 1 if far is None else 0
        if self._quiet_hops > len(self._far):
            return None
        self._far[1:] = self._far[:-1]
        self._far[0] = 0 if far is None else _power(np.fft.rfft(far * LINE_WINDOW))
        spectrum = np.fft.rfft(near * WINDOW)
        power = _power(spectrum)
        self._noise = np.minimum(self._noise * 1.05 + 1e-12, self._noise * 0.7 + power * 0.3)
        around = np.lib.stride_tricks.sliding_window_view(self._far, LAGS, axis=0).transpose(0, 2, 1)
        np.minimum(self._gains, (power + 1e-12) / (around.min(axis=0) + 1e-20), out=self._gains)
        self._learnt_hops += far is not None
        if self._learnt_hops >= MEMORY_HOPS:
            self._gains[0], self._gains[1], self._learnt_hops = self._gains[1], LOUDEST, 0
        self._echo = np.maximum(self._echo * RING, (self._gains[0] * around.max(axis=0)).max(axis=0))
        self._expected = self._echo.sum() > INAUDIBLE
        own = power > MARGIN * self._echo
        is_speech = (power - 4 * self._noise)[own].sum() > SPEECH_SHARE * power.sum()
        self._speech_hops = SPEECH_HOPS if is_speech else self._speech_hops - 1
        kept = power > MARGIN_IN_SPEECH * self._echo if self._speech_hops > 0 else power > 30 * self._echo
        if kept.all() or power.sum() < INAUDIBLE:
            return None
        removed = np.repeat(~kept, BAND_BINS)
        comfort = np.repeat(np.sqrt(np.minimum(self._noise, power) * SCALE / BAND_BINS), BAND_BINS) * np.exp(
            2j * np.pi * self._random.random(len(removed))
        )
        spectrum[: len(removed)] = removed * (comfort - spectrum[: len(removed)])
        spectrum[len(removed) :] *= -1 * removed[-1]
        return (np.fft.irfft(spectrum) * WINDOW).astype(np.float32)

    def _far_at(self, at: float) -> Samples | None:
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) / LINE_RATE < at - 0.1:
            self._pieces.popleft()
        far = None
        for began, samples in self._pieces:
            offset = round((began - at) * LINE_RATE)
            if offset >= HOP:
                break
            if len(part := samples[max(0, -offset) : HOP - offset]):
                far = np.zeros(HOP, np.float32) if far is None else far
                far[max(0, offset) :][: len(part)] = part
        return far


SCALE = HOP * HOP


def _power(spectrum):
    bins = spectrum[: BANDS * BAND_BINS]
    return (bins.real**2 + bins.imag**2).reshape(BANDS, BAND_BINS).sum(axis=1) / SCALE
