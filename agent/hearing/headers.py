"""Reads a sound file as if its header were right. One from a recorder that was killed counts too little."""

import io
import mmap
import re
import struct
from typing import Any, BinaryIO

from firstword.pipeline.audio import mp3

MOST_CHUNKS = 100  # of a WAV file's header


class Mended(io.RawIOBase):
    """`file` has a descriptor, can seek, and is not empty."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._at = file, 0
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            self._header, self._replaced = mp3.true_header(data) if mp3.FRAME_OR_TAG.match(data[:10]) else _wav(data)
            self._size = len(self._header) + len(data) - self._replaced

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = min(max(0, offset + (0, self._at, self._size)[whence]), self._size)
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._header[self._at : self._at + len(buffer)]
        self._file.seek(self._replaced + max(0, self._at - len(self._header)))
        data += self._file.read(len(buffer) - len(data))
        memoryview(buffer)[: len(data)] = data
        self._at += len(data)
        return len(data)


def _wav(data: mmap.mmap) -> tuple[bytes, int]:
    """The right header, and how many bytes it replaces. That is none, if the file's own is right or it is no WAV."""

    def chunk_at(start: int) -> tuple[bytes, int]:
        name, size = struct.unpack("<4sI", data[start : start + 8].ljust(8, b"\0"))
        return name, size

    total, start = len(data), 12
    for _ in range(MOST_CHUNKS if re.match(rb"(?s)RIFF.{4}WAVE", data[:12]) and total < 2**32 else 0):
        name, size = chunk_at(start)
        end = start + 8 + size + size % 2
        if name == b"data":
            following, length = chunk_at(end)
            if end + 8 > total or (re.fullmatch(rb"[\w ]{4}", following) and end + 8 + length <= total):
                break
            sizes = [struct.pack("<I", total - before) for before in (8, start + 8)]
            return b"RIFF" + sizes[0] + data[8 : start + 4] + sizes[1], start + 8
        start = end
    return b"", 0
