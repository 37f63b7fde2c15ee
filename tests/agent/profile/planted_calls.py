"""Calls whose every moment is known, and the lines that spoil them. benchmarks/recordings.py uses these too."""

from dataclasses import dataclass

import numpy as np
import soundfile
import soxr

RATE = 16_000
CALLER, AGENT = 0, 1


class PlantedCall:
    def __init__(self):
        self._sounds = []

    def add(self, channel, at, samples):
        """Returns when the sound ends."""
        self._sounds.append((channel, round(at * RATE), samples))
        return at + len(samples) / RATE

    def channels(self, after_s=1.0):
        length = max(start + len(samples) for _, start, samples in self._sounds) + round(after_s * RATE)
        channels = np.zeros((2, length), np.float32)
        for channel, start, samples in self._sounds:
            channels[channel, start : start + len(samples)] += samples
        return channels

    def save(self, path, line=None, *, rate=8000, subtype="ULAW", after_s=1.0, **options):
        channels = (line or Line()).carry(self.channels(after_s))
        soundfile.write(path, soxr.resample(channels.T, RATE, rate).clip(-1, 1), rate, subtype, **options)
        return path


@dataclass
class Line:
    noise_db: float | None = None
    """dBFS below 4 kHz."""
    echo_db: float | None = None
    delay_s: float = 0.12
    room_s: float = 0.0
    """How long the echo rings."""
    wander_s: float = 0.0
    """How far its delay drifts, as behind a jitter buffer, so that no filter matches it."""
    hum_db: float | None = None
    gain_db: float = 0.0
    seed: int = 0

    def carry(self, channels):
        random, time = np.random.default_rng(self.seed), np.arange(channels.shape[1]) / RATE
        heard = channels.copy()
        if self.echo_db is not None:
            for source, delay_s in ((AGENT, self.delay_s), (CALLER, self.delay_s * 0.6)):
                late = time - delay_s - self.wander_s * np.sin(time * 2)
                echo = np.interp(late, time, channels[source], left=0)
                if self.room_s:
                    ring = random.normal(size=round(self.room_s * RATE))
                    ring *= np.logspace(0, -3, len(ring))
                    ring[0] = np.linalg.norm(ring)
                    size = 1 << (len(echo) + len(ring)).bit_length()
                    spectrum = np.fft.rfft(echo, size) * np.fft.rfft(ring / np.linalg.norm(ring), size)
                    echo = np.fft.irfft(spectrum)[: len(echo)]
                heard[1 - source] += 10 ** (self.echo_db / 20) * echo
        if self.noise_db is not None:
            heard += random.normal(0, 10 ** (self.noise_db / 20) * 2**0.5, heard.shape)
        if self.hum_db is not None:
            heard += 10 ** (self.hum_db / 20) * 2**0.5 * np.sin(2 * np.pi * 50 * time) + 0.01
        return heard * np.float32(10 ** (self.gain_db / 20))


def note(hertz, seconds, *, decay=3.0, partials=(1, 0.5, 0.25, 0.12), vibrato=0.0):
    time = np.arange(round(seconds * RATE)) / RATE
    phase = 2 * np.pi * hertz * (time + vibrato * np.sin(2 * np.pi * 5.5 * time) / (2 * np.pi * 5.5))
    wave = sum(level * np.sin(phase * number) for number, level in enumerate(partials, 1))
    fades = np.minimum(1, np.minimum(time, time[::-1]) / 0.005)
    return (0.12 * wave * np.exp(-decay * time) * fades).astype(np.float32)


def chime(seconds=0.4):
    return np.concatenate([note(880, seconds / 2, decay=8), note(1320, seconds / 2, decay=8)])


def music(seconds, seed=0):
    """A tune over a chord and a beat, on an instrument that the seed chooses."""
    random = np.random.default_rng(seed)
    beat_s, root = random.choice([0.15, 0.25, 0.4]), random.choice([131, 196, 262])
    timbre = {
        "partials": random.uniform(0.2, 1, 8) / np.arange(1, 9),
        "decay": random.choice([0, 3, 8]),
        "vibrato": random.choice([0, 0.01]),
    }
    steps = random.choice([0, 2, 4, 5, 7, 9, 12], int(seconds / beat_s) + 1)
    tune = np.concatenate([note(root * 2 ** (step / 12), beat_s, **timbre) for step in steps])[: round(seconds * RATE)]
    chord = sum(note(root * ratio, seconds, decay=0.2) for ratio in (0.5, 0.75, 1.26)) * random.choice([0, 0.3])
    drum = random.normal(0, 0.05, len(tune)) * np.exp(-40 * (np.arange(len(tune)) / RATE % (2 * beat_s)))
    return (tune + chord + drum * random.choice([0, 1])).astype(np.float32)
