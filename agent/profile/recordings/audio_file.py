"""Reads recordings as they are exported, at 16 kHz and a little at a time."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)

RATE = 16_000
BLOCK_S = 1
MOST_CHUNKS = 100  # of a WAV file's header

Channels: TypeAlias = NDArray[np.float32]
"""A row of samples for each channel."""


class AudioFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        with self._open() as file:
            self.channels: int = file.channels
            self.seconds: float = file.frames / file.samplerate

    def blocks(self) -> Iterator[Channels]:
        """All of it, or all that comes before damage."""
        with self._open() as file:
            resampler = soxr.ResampleStream(file.samplerate, RATE, file.channels)
            seconds = 0
            while True:
                try:
                    block = _read(file, BLOCK_S)
                except soundfile.SoundFileError:
                    if not seconds:
                        raise
                    logger.warning("%s is damaged after %d s; the rest is left out", self.path, seconds)
                    block = _read(file, 0)
                yield resampler.resample_chunk(block, last=not len(block)).T
                if not len(block):
                    return
                seconds += BLOCK_S

    def excerpt(self, start_s: float, end_s: float) -> Channels:
        with self._open() as file:
            file.seek(min(round(start_s * file.samplerate), file.frames))
            excerpt: Channels = soxr.resample(_read(file, end_s - start_s), file.samplerate, RATE).T
            return excerpt

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            if self.path.is_fifo():
                raise FirstwordError(f"{self.path} is a pipe, which can be read only once; save it as a file")
            with _WholeFile(self.path) as raw, _Sequential(raw) as file:
                if file.samplerate not in RATES:
                    raise FirstwordError(f"{self.path} claims a rate of {file.samplerate} Hz; convert it to 16 kHz")
                yield file
        except OSError as error:
            raise FirstwordError(f"cannot read {self.path} ({error.strerror}); check the path") from error
        except soundfile.SoundFileError as error:
            cause = str(getattr(error, "error_string", error)).rstrip(". ")
            raise FirstwordError(
                f"cannot read {self.path} as audio ({cause}); convert it to WAV, FLAC, MP3 or Ogg"
            ) from error


def _read(file: Any, seconds: float) -> Channels:
    if (frames := round(seconds * file.samplerate)) <= 0:
        return np.zeros((0, file.channels), np.float32)
    block: Channels = np.nan_to_num(file.read(frames, "float32", always_2d=True)).clip(-1, 1)
    return block


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or else it seeks after every read, and each seek loses a little of an MP3."""
        return False


class _WholeFile(io.FileIO):
    """A recorder that was killed leaves a WAV header that counts too little audio. This reads as if it were right."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.name = ""  # so that the content decides the format, whatever the file is called
        self._header = self._mended_header()
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        if mended := self._header[start : start + count]:
            memoryview(buffer)[: len(mended)] = mended
        return count

    def _mended_header(self) -> bytes:
        total, start = os.fstat(self.fileno()).st_size, 12
        if not re.fullmatch(rb"RIFF.{4}WAVE", self.read(12), re.DOTALL) or total >= 2**32:
            return b""
        for _ in range(MOST_CHUNKS):
            name, size = self._chunk_at(start)
            end = start + 8 + size + size % 2
            if name == b"data":
                following, length = self._chunk_at(end)
                if end + 8 > total or (re.fullmatch(rb"[\w ]{4}", following) and end + 8 + length <= total):
                    return b""
                self.seek(8)
                return (
                    b"RIFF" + struct.pack("<I", total - 8) + self.read(start - 4) + struct.pack("<I", total - start - 8)
                )
            start = end
        return b""

    def _chunk_at(self, start: int) -> tuple[bytes, int]:
        self.seek(start)
        name, size = struct.unpack("<4sI", self.read(8).ljust(8, b"\0"))
        return name, size
