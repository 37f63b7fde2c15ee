"""Turns what a vendor sends for one phrase into samples. It was asked for raw PCM, but may send anything. No I/O."""

import re

import numpy as np

from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.audio.wav import BadAudio, WavDecoder
from firstword.pipeline.contracts import Samples
from firstword.tts.cloud.vendors import SAMPLE_RATE

OPENING_BYTES = 16
NOT_PCM = {
    "MP3": rb"ID3[\x02-\x04]",
    "Ogg": rb"OggS",
    "FLAC": rb"fLaC",
    "MP4": rb"(?s).{4}ftyp",
    "WebM": rb"\x1aE\xdf\xa3",
    "JSON": rb'\s*(\[\s*)?\{\s*"[\s -~]{6}',
    "text": rb"\s*(<[!?A-Za-z]|data:|event:)[\s -~]{6}",
}
MP3_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
MP3_LOW_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)


class Decoder:
    def __init__(self) -> None:
        self.raw_rate = SAMPLE_RATE
        self.label = ""
        """The media type, if it names something other than PCM."""
        self._opening = b""
        self._format: PcmDecoder | WavDecoder | None = None
        self._resampler: Resampler | None = None

    def decode(self, piece: bytes, *, last: bool = False) -> Samples:
        if self._format is None:
            piece = self._opening = self._opening + piece
            if len(piece) < max(OPENING_BYTES, _mp3_frame(piece) + 4) and not last:
                return np.zeros(0, np.float32)
            self._format = _format_of(piece, self.label)
        if isinstance(self._format, WavDecoder):
            samples, rate = self._format.decode(piece, last=last), self._format.sample_rate
        else:
            samples, rate = self._format.decode(piece), self.raw_rate
        if rate is None or rate == SAMPLE_RATE:
            return samples
        self._resampler = self._resampler or Resampler(rate, SAMPLE_RATE)
        return np.clip(self._resampler.process(samples, last=last), -1, 1)


def _format_of(opening: bytes, label: str) -> PcmDecoder | WavDecoder:
    if opening.startswith((b"RIFF", b"RF64")):
        return WavDecoder()
    # Two samples can look like the head of an MP3 frame, so the next frame must be where it says.
    if (length := _mp3_frame(opening)) and _mp3_frame(opening[length:]):
        raise BadAudio("MP3")
    for name, pattern in NOT_PCM.items():
        if re.match(pattern, opening):
            raise BadAudio(name)
    if label:
        raise BadAudio(label)
    return PcmDecoder()


def _mp3_frame(data: bytes) -> int:
    """The length of the MP3 frame that `data` begins with, or 0."""
    if len(data) < 3 or data[0] != 0xFF or data[1] & 0xE6 != 0xE2:
        return 0
    divisor = (4, 0, 2, 1)[data[1] >> 3 & 3]
    kilobits = (MP3_KILOBITS if divisor == 1 else MP3_LOW_KILOBITS)[data[2] >> 4]
    rate = (44_100, 48_000, 32_000, 0)[data[2] >> 2 & 3]
    if not (divisor and kilobits and rate):
        return 0
    return (144_000 if divisor == 1 else 72_000) * kilobits * divisor // rate + (data[2] >> 1 & 1)
