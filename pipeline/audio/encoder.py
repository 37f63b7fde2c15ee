"""Turns samples into a stream of bytes that can be played from its start while the rest is being made."""

import io
import re
import struct
from typing import Any, Literal, TypeAlias

import numpy as np

from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Samples

Format: TypeAlias = Literal["pcm", "wav", "mp3", "opus", "flac"]

RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)  # all that MP3 has
OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
CODECS: dict[Format, dict[str, Any]] = {
    # At a constant bit rate (64 kbit/s at 24 kHz), players can tell the length and seek without a header.
    "mp3": {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.6},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "flac": {"format": "FLAC", "compression_level": 0.0},  # the level with the shortest blocks
}
SET_OGG_PAGE_LATENCY_MS = 0x1302  # a command of libsndfile's that soundfile does not wrap
SHORTEST_PAGE_MS = 50
UNKNOWN_LENGTH = 0xFFFF_FFFF
# LAME leaves a frame blank for a header that a stream cannot go back to fill. It would play as silence.
BLANK_MP3_FRAME = re.compile(rb"\A\xff...\x00{32,}", re.DOTALL)


def rates_of(format: Format) -> tuple[int, ...]:
    return OPUS_RATES if format == "opus" else RATES


def rate_for(format: Format, source_rate: int) -> int:
    """The lowest rate of the format that loses nothing of the source, or else its highest."""
    rates = rates_of(format)
    return next((rate for rate in rates if rate >= source_rate), rates[-1])


class Encoder:
    """One mono stream. A compressed format holds back about a tenth of a second until more comes, or `finish`."""

    def __init__(self, format: Format, source_rate: int, rate: int) -> None:
        self._format = format
        self._resampler = Resampler(source_rate, rate)
        self._output = _Output()
        self._codec = _open_codec(self._output, format, rate) if format in CODECS else None
        self._begun = False
        if format == "wav":
            self._output.write(_wav_header(rate))

    def encode(self, samples: Samples) -> bytes:
        self._write(self._resampler.process(samples))
        return self._take()

    def finish(self) -> bytes:
        self._write(self._resampler.process(np.zeros(0, np.float32), last=True))
        self.close()
        return self._take()

    def close(self) -> None:
        if self._codec is not None:
            self._codec.close()

    def _write(self, samples: Samples) -> None:
        if self._codec is None:
            self._output.write(to_pcm(samples))
        elif len(samples):
            self._codec.write(np.clip(samples, -1, 1))

    def _take(self) -> bytes:
        data = self._output.take()
        if data and not self._begun:
            self._begun = True
            if self._format == "mp3":
                return BLANK_MP3_FRAME.sub(b"", data)
        return data


class _Output:
    """A file that keeps only what is appended: a header that has been sent cannot be corrected."""

    def __init__(self) -> None:
        self._new = bytearray()
        self._position = self._length = 0

    def take(self) -> bytes:
        data, self._new = bytes(self._new), bytearray()
        return data

    def write(self, data: bytes) -> int:
        self._new += data[self._length - self._position :]
        self._position += len(data)
        self._length = max(self._length, self._position)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._length)[whence]
        return self._position

    def tell(self) -> int:
        return self._position


def _open_codec(output: _Output, format: Format, rate: int) -> Any:
    import soundfile

    codec = soundfile.SoundFile(output, "w", rate, 1, **CODECS[format])
    if format == "opus":  # or else nothing leaves until a page holds a whole second
        latency = soundfile._ffi.new("double*", SHORTEST_PAGE_MS)
        soundfile._snd.sf_command(codec._file, SET_OGG_PAGE_LATENCY_MS, latency, soundfile._ffi.sizeof("double"))
    return codec


def _wav_header(rate: int) -> bytes:
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
    length = struct.pack("<I", UNKNOWN_LENGTH)
    return b"RIFF" + length + b"WAVE" + layout + b"data" + length
