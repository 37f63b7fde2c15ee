"""Reads a WAV stream as it arrives. No I/O.

Libraries want the whole file, or a true length in its header, and a server that streams can give neither.
"""

import re
import struct
from typing import NamedTuple

import numpy as np

from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

INTEGER, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
RATES = range(4_000, 384_001)
LONGEST_FORMAT = 1024
PLACEHOLDER = 100_000_000  # a length above this, or of nothing, says only that the writer did not know it
# What ends audio of unknown length: metadata, or the next file. Sound never spells out this much by chance.
TRAILER = re.compile(rb"LIST.{4}(INFO|adtl)|(id3|ID3) .{4}ID3.|RIFF.{4}WAVE", re.DOTALL)
TRAILER_BYTES = 12


class BadAudio(FirstwordError):
    """Its message names what came, and completes "The server sent ..."."""


class _Format(NamedTuple):
    encoding: int
    channels: int
    rate: int
    width: int


class WavDecoder:
    """Gives the same mono samples however the stream is cut into pieces."""

    def __init__(self) -> None:
        self._unread = b""
        self._is_wav = False
        self._format: _Format | None = None
        self._saw_data = False
        self._skipping = 0
        self._audio_left: int | None = 0  # None while its length is unknown
        self._part_frame = b""

    @property
    def sample_rate(self) -> int | None:
        """Known by the time that there are samples."""
        return self._format.rate if self._format else None

    def decode(self, piece: bytes, *, last: bool = False) -> Samples:
        self._unread += piece
        parts = [np.zeros(0, np.float32)]
        while self._unread:
            before = (len(self._unread), self._audio_left)
            if self._audio_left != 0:
                parts.append(self._samples(self._take_audio(last)))
            elif self._skipping:
                self._skipping -= len(self._take(self._skipping))
            else:
                self._read_header()
            if before == (len(self._unread), self._audio_left):
                break
        if last and not self._saw_data:
            raise BadAudio("a WAV file that ends before its audio")
        return np.concatenate(parts)

    def _take(self, count: int) -> bytes:
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken

    def _take_audio(self, last: bool) -> bytes:
        if self._audio_left is not None:
            audio = self._take(self._audio_left)
            self._audio_left -= len(audio)
            return audio
        if trailer := TRAILER.search(self._unread):
            self._audio_left = 0
            return self._take(trailer.start())
        return self._take(len(self._unread) if last else max(0, len(self._unread) - TRAILER_BYTES + 1))

    def _read_header(self) -> None:
        """Takes the next chunk's header, if all of it has come."""
        if len(self._unread) < 8:
            return
        name, size = struct.unpack_from("<4sI", self._unread)
        if name in (b"RIFF", b"RF64") or not self._is_wav:  # some servers send a whole file for each sentence
            if len(self._unread) >= 12:
                if name not in (b"RIFF", b"RF64") or self._take(12)[8:] != b"WAVE":
                    raise BadAudio("a file that is not WAV")
                self._is_wav = True
        elif name == b"fmt ":
            if not 16 <= size <= LONGEST_FORMAT:
                raise BadAudio("a WAV file with a broken header")
            if len(self._unread) >= 8 + size:
                self._read_format(self._take(8 + size)[8:])
                self._skipping = size % 2
        elif name == b"data":
            if self._format is None:
                raise BadAudio("a WAV file that does not give its format")
            self._take(8)
            self._saw_data, self._part_frame = True, b""
            self._audio_left, self._skipping = (size, size % 2) if 0 < size <= PLACEHOLDER else (None, 0)
        else:
            self._take(8)
            self._skipping = size + size % 2

    def _read_format(self, body: bytes) -> None:
        encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", body)
        if encoding == EXTENSIBLE and len(body) >= 26:
            (encoding,) = struct.unpack_from("<H", body, 24)
        if bits not in {INTEGER: (8, 16, 24, 32), FLOAT: (32, 64)}.get(encoding, ()):
            raise BadAudio(f"a WAV file that is not PCM (format {encoding}, {bits} bits)")
        if not channels or rate not in RATES or self.sample_rate not in (None, rate):
            raise BadAudio(f"a WAV file with a broken header ({channels} channels at {rate} Hz)")
        self._format = _Format(encoding, channels, rate, bits // 8)

    def _samples(self, audio: bytes) -> Samples:
        assert self._format is not None
        encoding, channels, _, width = self._format
        audio = self._part_frame + audio
        whole = len(audio) - len(audio) % (channels * width)
        audio, self._part_frame = audio[:whole], audio[whole:]
        if encoding == FLOAT:
            values = np.clip(np.nan_to_num(np.frombuffer(audio, f"<f{width}")), -1, 1)
        elif width == 1:  # the only width that has no sign
            values = np.frombuffer(audio, np.uint8) / 128 - 1
        else:
            padded = np.zeros((whole // width, 4), np.uint8)
            padded[:, 4 - width :] = np.frombuffer(audio, np.uint8).reshape(-1, width)
            values = padded.view("<i4") / 2**31
        mono: Samples = values.reshape(-1, channels).mean(axis=1).astype(np.float32)
        return mono
