"""Places the first and last moments of speech that is known to be there, to 4 ms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firstword.agent.hearing.detector import UNDER_PEAK
from firstword.agent.profile.recordings.levels import FRAME, SILENT, Powers, frames, powers, smoothed, spectrum
from firstword.pipeline.audio.onset import AUDIBLE
from firstword.pipeline.contracts import Samples

SPECTRUM = 4 * FRAME
BAND = 4  # bins, or 250 Hz
TELEPHONE_BANDS = 14
# Times a band's noise, in one frame and in the mean of the last 50 ms, that the noise itself hardly ever reaches.
STANDS_OUT, LASTS = 6.0, 2.8
LASTING_FRAMES = 13
RUMBLE = 2.0  # a room's noise swells more in the lowest band
NOISE_S = 0.5
UNDER_NOISE = 0.12
FAINTEST_START = 0.01  # of the peak's power: in a quiet recording, this stands in for -40 dBFS
NOTICED_WITHIN_S = 0.2  # how long a word may have sounded before Silero notices it
LONGEST_HISS_S = 0.35  # or this long, if it begins with an unbroken hiss
FLICKER_S = 0.03
CLOSURE_S = 0.11  # the longest gap before a word's last consonant
CLICK_S = 0.09  # a sound after a longer gap, this near to where Silero stopped, is the lips or a breath
FADES_DB_S = 800  # what noise hides of a word's end is made up at this rate


def first_audible(samples: Samples, echo: Powers, earliest: int, noticed: int, *, after_music: bool) -> int:
    """The frame, from `earliest` on, at which the speech that Silero `noticed` passed -40 dBFS."""
    since, until = max(0, noticed - frames(NOISE_S)), min(noticed + frames(0.4), len(echo))
    above, noise = _above_noise(samples, since, until)
    threshold = max(min(AUDIBLE**2, FAINTEST_START * above[noticed - since :].max()), UNDER_NOISE * noise)
    earliest = max(earliest, noticed - frames(LONGEST_HISS_S), since)
    audible = np.flatnonzero(above[earliest - since :] > threshold + echo[earliest:until]) + earliest
    starts = audible[np.diff(audible, prepend=-len(echo)) > (1 if after_music else frames(FLICKER_S))]
    starts = starts[starts > earliest + 2] if earliest else starts  # a sound from further back is something else
    # The word is the first sound to be heard shortly before it was noticed, or after music the last to begin.
    heard = audible[audible >= noticed - (0 if after_music else frames(NOTICED_WITHIN_S))]
    if not len(heard):
        return noticed
    if len(begun := starts[starts <= heard[0]]):
        return int(begun[-1])
    later = starts[starts <= noticed + frames(FLICKER_S)]
    return int(later[0] if len(later) else max(heard[0], noticed))


def last_spoken(samples: Samples, echo: Powers, earliest: int, latest: int) -> int:
    """The frame before which speech last stood out, by the rule of `talk`. Silero says "speech" for longer."""
    since, until = max(earliest, latest - frames(1.0)), min(latest + frames(NOISE_S), len(echo))
    above, noise = _above_noise(samples, since, until)
    above = above[: latest - since]
    threshold = max(UNDER_PEAK**2 * above.max(), UNDER_NOISE * noise)
    spoken = np.flatnonzero(above > threshold + echo[since:latest])
    if not len(spoken):
        return earliest
    gaps = np.flatnonzero(np.diff(spoken) > frames(CLOSURE_S))
    if len(gaps) and since + spoken[gaps[-1] + 1] >= latest - frames(CLICK_S):
        spoken = spoken[: gaps[-1] + 1]
    hidden_db = max(0.0, 10 * np.log10(noise / (UNDER_PEAK**2 * above.max())))
    return since + int(spoken[-1]) + 1 + frames(min(hidden_db, 20) / FADES_DB_S)


def _above_noise(samples: Samples, since: int, until: int) -> tuple[Powers, float]:
    """The power of each frame less the noise, and the noise's own.

    The end of a word lies in a few bands. Judged band by band, it shows in noise that is louder than it is.
    """
    piece = samples[since * FRAME : until * FRAME]
    power = powers(piece)
    window = np.hanning(SPECTRUM + 2)[1:-1].astype(np.float32)
    pieces = sliding_window_view(np.pad(piece, (SPECTRUM - FRAME) // 2, "reflect"), SPECTRUM)[::FRAME]
    bins = np.abs(spectrum(pieces * window)[:, :-1]) ** 2 * (2 / np.square(window).sum())
    bands = np.einsum("ijk->ij", bins.reshape(len(power), -1, BAND))
    # Every band counts alike in choosing the quiet frames, or the rumble in them would be too low.
    totals = smoothed(np.exp(np.log(bands[:, :TELEPHONE_BANDS] + SILENT).mean(axis=1)), 4)
    noise = bands[totals <= max(np.percentile(totals, 10), 1.5 * totals.min())].mean(axis=0) + SILENT
    sums = np.pad(bands, ((LASTING_FRAMES, 0), (0, 0)), "edge").cumsum(axis=0, dtype=np.float64)
    lasting = np.minimum(bands, (sums[LASTING_FRAMES:] - sums[:-LASTING_FRAMES]) / LASTING_FRAMES)
    usual = np.concatenate([RUMBLE * noise[:1], noise[1:]])
    stands_out = (bands > STANDS_OUT * usual) | (lasting > LASTS * usual)
    share = np.where(stands_out, bands - noise, 0).sum(axis=1) / (bands.sum(axis=1) + SILENT)
    # A spectrum is 16 ms wide. The frame's own power keeps the edges sharp.
    return np.minimum(share * power, np.maximum(power - noise.sum() / 2, 0)), float(noise.sum())
