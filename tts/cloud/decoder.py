"""Turns what a vendor sends for one phrase into samples. It was asked for raw PCM, but may send anything. No I/O."""

import re

import numpy as np

from firstword.pipeline.audio import mp3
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


class Decoder:
    def __init__(self) -> None:
        self.raw_rate = SAMPLE_RATE
        self.label = ""
        """The media type, if it names something other than PCM."""
        self._opening = b""
        self.format: PcmDecoder | WavDecoder | None = None
        """Found from the first bytes, unless the protocol has stated it."""
        self._resampler: Resampler | None = None

    def decode(self, piece: bytes, *, last: bool = False) -> Samples:
        if self.format is None:
            piece = self._opening = self._opening + piece
            if len(piece) < max(OPENING_BYTES, mp3.frame_length(piece) + 4) and not last:
                return np.zeros(0, np.float32)
            self.format = _format_of(piece, self.label)
        if isinstance(self.format, WavDecoder):
            samples, rate = self.format.decode(piece, last=last), self.format.sample_rate
        else:
            samples, rate = self.format.decode(piece), self.raw_rate
        if rate is None or rate == SAMPLE_RATE:
            return samples
        self._resampler = self._resampler or Resampler(rate, SAMPLE_RATE)
        return np.clip(self._resampler.process(samples, last=last), -1, 1)


def _format_of(opening: bytes, label: str) -> PcmDecoder | WavDecoder:
    if opening.startswith((b"RIFF", b"RF64")):
        return WavDecoder()
    # Two samples can look like the head of an MP3 frame, so the next frame must be where it says.
    if (length := mp3.frame_length(opening)) and mp3.frame_length(opening[length:]):
        raise BadAudio("MP3")
    for name, pattern in NOT_PCM.items():
        if re.match(pattern, opening):
            raise BadAudio(name)
    if label:
        raise BadAudio(label)
    return PcmDecoder()
