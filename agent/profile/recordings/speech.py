"""Finds the speech in one channel. Silero tells words from other sound, and the level says when they begin and end."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firstword.agent.hearing.detector import CHUNK, ENDS_BELOW, STARTS_ABOVE
from firstword.agent.hearing.silero import speech_probability
from firstword.agent.profile.recordings.edges import first_audible, last_spoken
from firstword.agent.profile.recordings.levels import FRAME, FRAME_S, SILENT, Powers, around, frames, powers, spectrum
from firstword.pipeline.contracts import Samples

PER_CHUNK = CHUNK // FRAME
FLOOR_CHUNKS = 60  # the noise floor is the quietest chunk within two seconds to either side
OVER_FLOOR = 2.0
BEFORE_CHUNKS, AFTER_CHUNKS = 3, 6  # Silero is spared the silence, but for this much around each sound
USUAL_PEAK = 0.1  # RMS; a quieter channel is raised to this for Silero
SHORTEST_CHUNKS = 3
TRAILS_S = 0.064  # in noise, Silero stops this much sooner than the word
CERTAIN, SURE, LIKELY = 0.97, 0.92, 0.7
STEADY = 0.9  # how alike two spectra are, 64 ms apart, in a held note. A voice's pitch seldom stays so still
STEADIER_THAN_A_VOICE = 0.99  # where Silero is certain, it takes this much: some people speak in a monotone

Flags: TypeAlias = NDArray[np.bool_]


class Stretch(NamedTuple):
    """Speech without a pause, in seconds."""

    start: float
    end: float
    peak: float = 1.0
    """The RMS of its loudest moment."""


class SpeechFinder:
    def __init__(self) -> None:
        self._probability = speech_probability()

    def find(self, samples: Samples, echo: Powers | None = None) -> list[Stretch]:
        """`echo` is the power up to which each frame may be the other side's voice."""
        samples = np.pad(samples, (0, -len(samples) % CHUNK + AFTER_CHUNKS * CHUNK * (echo is None)))
        power = powers(samples)
        echo = np.full_like(power, SILENT) if echo is None else echo
        level = power.reshape(-1, PER_CHUNK).mean(axis=1)
        floor = around(level, FLOOR_CHUNKS, FLOOR_CHUNKS).min(axis=1)
        sounding = level > np.maximum(OVER_FLOOR * floor + echo.reshape(-1, PER_CHUNK).mean(axis=1), 100 * SILENT)
        chances = self._chances(samples, sounding, float(np.sqrt(level.max())))
        notes = sounding & (_steadiness(samples) > np.where(chances < CERTAIN, STEADY, STEADIER_THAN_A_VOICE))

        found: list[Stretch] = []
        for first, last in _runs(chances, sounding):
            if (begins := _first_word(chances, notes, first, last)) is None:
                continue
            noticed, after_music = begins * PER_CHUNK, bool(notes[max(0, begins - 10) : begins].sum() >= 2)
            earliest = frames(found[-1].end) if found else 0
            start = first_audible(samples, echo, earliest, noticed, after_music=after_music)
            latest = min(last * PER_CHUNK + frames(TRAILS_S), len(power))
            if latest - start > PER_CHUNK and (end := last_spoken(samples, echo, start, latest)) - start > PER_CHUNK:
                found.append(Stretch(start * FRAME_S, end * FRAME_S, float(np.sqrt(power[start:end].max()))))
        return found

    def _chances(self, samples: Samples, sounding: Flags, peak: float) -> Powers:
        chunks = samples.reshape(-1, CHUNK) * np.float32(np.clip(USUAL_PEAK / peak, 1, 30))
        chances = np.zeros(len(chunks), np.float32)
        for index in np.flatnonzero(_near(sounding, AFTER_CHUNKS, BEFORE_CHUNKS)):
            chances[index] = self._probability(chunks[index])
        return chances


def _near(flags: Flags, before: int, after: int) -> Flags:
    near: Flags = around(flags.astype(np.float32), before, after).max(axis=1) > 0
    return near


def _runs(chances: Powers, sounding: Flags) -> list[tuple[int, int]]:
    """The chunks from where Silero hears speech that is no echo to where it no longer does."""
    voiced = (chances > ENDS_BELOW) & _near(sounding, AFTER_CHUNKS, 0)
    runs = np.flatnonzero(np.diff(voiced, prepend=False, append=False)).reshape(-1, 2).tolist()
    begun = [(first + int((chances[first:last] > STARTS_ABOVE).argmax()), last) for first, last in runs]
    return [(first, last) for first, last in begun if sounding[first:last].sum() >= SHORTEST_CHUNKS]


def _first_word(chances: Powers, notes: Flags, first: int, last: int) -> int | None:
    """The chunk at which a run becomes speech, if it does. Silero often takes the start of a note for a word."""
    sure = np.flatnonzero((chances[first:last] > SURE) & ~_near(notes, 1, 1)[first:last]) + first
    if len(sure) >= SHORTEST_CHUNKS:
        held = np.flatnonzero(notes[first : sure[SHORTEST_CHUNKS - 1]]) + first
        return int(held[-1]) + 1 if len(held) >= SHORTEST_CHUNKS else first
    in_music = notes[max(0, first - 4) : last + 8].sum() >= SHORTEST_CHUNKS
    return first if chances[first:last].max() > LIKELY and not in_music else None


def _steadiness(samples: Samples) -> Powers:
    """For each chunk, how alike the spectra just before and just after it are, over a telephone's band."""
    pieces = sliding_window_view(np.pad(samples, 3 * CHUNK // 2), 2 * CHUNK)[::CHUNK]
    spectra = np.abs(spectrum(pieces * np.hanning(2 * CHUNK).astype(np.float32))[:, 6:224])
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + SILENT
    alike: Powers = np.einsum("ij,ij->i", spectra[:-2], spectra[2:])
    return alike
