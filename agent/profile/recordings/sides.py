"""Finds when each side of a recorded call speaks, in the same memory however long it is."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from firstword.agent.profile.recordings.audio_file import RATE, AudioFile, Channels
from firstword.agent.profile.recordings.echo import EchoRemover
from firstword.agent.profile.recordings.levels import FRAME, SILENT
from firstword.agent.profile.recordings.speech import SpeechFinder, Stretch
from firstword.agent.profile.recordings.turns import BREATH_S, phrases
from firstword.pipeline.errors import FirstwordError

WINDOW = 2**19  # 33 s
# A window's ends are seen, but left to its neighbours. The start is spoilt by echoes of what came before it.
MARGIN, END_MARGIN = 5 * RATE // 2, RATE
STEP = WINDOW - MARGIN - END_MARGIN
SAME = 0.99  # the correlation of two channels that hold one mix, even after MP3
DISTANT = 0.08  # speech this far below a side's usual peak (22 dB) is someone else in the room
EXPORT = "export the call in two channels (dual-channel), with the caller on one and the agent on the other"


@dataclass
class Sides:
    """Takes a recording a window at a time, so that a long one can be stopped."""

    audio: AudioFile
    seconds: float = 0.0
    _noise_db: list[list[float]] = field(default_factory=list)
    _speech: tuple[list[Stretch], list[Stretch]] = field(default_factory=lambda: ([], []))

    def __post_init__(self) -> None:
        if (count := self.audio.channels) != 2:
            has = "one channel, in which the two sides are mixed" if count == 1 else f"{count} channels"
            raise FirstwordError(f"{self.audio.path} has {has}; {EXPORT}")

    def listen(self) -> Iterator[float]:
        """Yields how many seconds are done."""
        remover, finders = EchoRemover(), (SpeechFinder(), SpeechFinder())
        products = np.zeros((2, 2))
        for number, (window, length) in enumerate(_windows(self.audio)):
            centred = window[:, MARGIN : MARGIN + length] - window[:, MARGIN : MARGIN + length].mean(1, keepdims=True)
            products += np.einsum("it,jt->ij", centred, centred)
            if products.min() > SAME * products.max() > 1:  # there is no need to hear the rest
                break
            if length > RATE:  # each frame has its own mean, since a voice may have an offset that its silence lacks
                own = centred[:, : length // FRAME * FRAME].reshape(2, -1, FRAME).var(axis=2) + SILENT
                self._noise_db.append((10 * np.log10(np.percentile(own, 10, axis=1))).tolist())
            start = number * STEP / RATE
            self.seconds, offset = start + length / RATE, start - MARGIN / RATE
            for finder, speech, (samples, echo) in zip(finders, self._speech, remover.clean(window), strict=True):
                for began, ended, peak in finder.find(samples, echo):
                    began, ended = max(began + offset, start), min(ended + offset, self.seconds)
                    if began == start < ended and speech and speech[-1].end >= start - 1 / RATE:
                        speech[-1] = Stretch(speech[-1].start, ended, max(peak, speech[-1].peak))
                    elif began < ended:
                        speech.append(Stretch(began, ended, peak))
            yield self.seconds
        if products[0, 1] ** 2 > SAME**2 * products[0, 0] * products[1, 1] > 0:
            raise FirstwordError(f"both channels of {self.audio.path} hold the same sound; {EXPORT}")

    def speech(self, channel: int) -> list[Stretch]:
        spoken = phrases(self._speech[channel], BREATH_S)
        faintest = DISTANT * np.percentile([phrase.peak for phrase in spoken], 75) if spoken else 0
        return [stretch for phrase in spoken if phrase.peak > faintest for stretch in phrase.stretches]

    def look_swapped(self, caller: int) -> bool:
        """Whether the supposed caller has more of an agent's ways than the other side."""
        sides = [phrases(self.speech(channel), BREATH_S) for channel in (caller, 1 - caller)]
        if min(map(len, sides)) < 2:
            return False
        talk = [sum(phrase.end - phrase.start for phrase in side) for side in sides]
        spread = [np.std([20 * np.log10(phrase.peak) for phrase in side]) + 0.3 for side in sides]
        noise_db = np.median(self._noise_db, axis=0)

        def vote(lead: float, clear: float) -> float:
            return float(np.sign(lead)) if abs(lead) > clear else 0.0

        has_the_last_word = vote(sides[0][-1].end - sides[1][-1].end, 0)
        talks_more = vote(np.log(talk[0] / talk[1]), 0.1)
        keeps_one_level = vote(np.log(spread[1] / spread[0]), 0.3)
        has_no_room = vote(noise_db[1 - caller] - noise_db[caller], 10)
        return has_the_last_word + talks_more / 2 + keeps_one_level + has_no_room >= 1.5


def _windows(audio: AudioFile) -> Iterator[tuple[Channels, int]]:
    """Overlapping windows, each with the count of samples after its first margin that are its own."""
    held: list[Channels] = [np.zeros((2, MARGIN), np.float32)]
    for block in audio.blocks():
        held.append(block)
        while sum(each.shape[1] for each in held) >= WINDOW:
            joined = np.concatenate(held, axis=1)
            yield np.ascontiguousarray(joined[:, :WINDOW]), STEP
            held = [joined[:, STEP:]]
    rest = np.concatenate(held, axis=1)
    while rest.shape[1] > MARGIN:
        size = min(WINDOW, 1 << (rest.shape[1] + END_MARGIN).bit_length())
        yield np.pad(rest, ((0, 0), (0, size - rest.shape[1]))), min(STEP, rest.shape[1] - MARGIN)
        rest = rest[:, STEP:]
