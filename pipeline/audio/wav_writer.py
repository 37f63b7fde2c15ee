"""Writes a WAV file that can be played at all times: while it grows, after a kill, and after the disk has filled."""

import errno
import os
import stat
import struct
from contextlib import suppress
from typing import BinaryIO

from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import Samples

HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
LARGEST_WAV = 2**32 - 64
SAMPLE_BYTES = 2


class WavWriter:
    """Appends 16-bit samples to `file`, which is new and which the caller closes. Every fault is an `OSError`.

    It writes past the file's buffer, since a buffer that cannot be flushed would keep the header from being mended.
    """

    def __init__(self, file: BinaryIO, sample_rate: int, channels: int = 1) -> None:
        self.sample_rate, self.channels = sample_rate, channels
        self.frames = 0
        """How many samples of each channel are in the file."""
        self._file, self._descriptor = file, file.fileno()  # the first keeps the second open
        self._frame_bytes = SAMPLE_BYTES * channels
        self._is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self._append(self._header(0 if self._is_file else LARGEST_WAV))  # a pipe's length cannot be filled in later

    def write(self, samples: Samples) -> None:
        """`samples` has a column for each channel, or is flat if there is one. What fits is kept."""
        if samples.size != len(samples) * self.channels:
            raise ValueError(f"samples shaped {samples.shape} are not {self.channels} channel(s)")
        if (self.frames + len(samples)) * self._frame_bytes > LARGEST_WAV:
            raise OSError(errno.EFBIG, "a WAV file holds at most 4 GB")
        try:
            self._append(to_pcm(samples))
        except OSError:
            with suppress(OSError):
                self._keep_whole_frames()
            raise
        self.frames += len(samples)
        self._write_header()  # last, so that it never counts samples that a kill has lost

    @property
    def _end(self) -> int:
        return HEADER.size + self.frames * self._frame_bytes

    def _keep_whole_frames(self) -> None:
        self.frames = max(0, os.fstat(self._descriptor).st_size - HEADER.size) // self._frame_bytes
        os.ftruncate(self._descriptor, self._end)
        self._write_header()

    def _write_header(self) -> None:
        if self._is_file:
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            self._append(self._header(self.frames * self._frame_bytes))
            os.lseek(self._descriptor, self._end, os.SEEK_SET)

    def _header(self, audio_bytes: int) -> bytes:
        rate, size = self.sample_rate, self._frame_bytes
        layout = (b"fmt ", 16, 1, self.channels, rate, rate * size, size, 8 * SAMPLE_BYTES)
        return HEADER.pack(b"RIFF", HEADER.size - 8 + audio_bytes, b"WAVE", *layout, b"data", audio_bytes)

    def _append(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            left = left[os.write(self._descriptor, left) :]
