"""Finds the frames of an MP3 without decoding them. No I/O."""

import re
from mmap import mmap

KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
LOW_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
FRAME_OR_TAG = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|ID3[\x02-\x04]\0.(?P<size>[\0-\x7f]{4})", re.DOTALL)
MOST_JUNK = 4096  # bytes that are searched for the next frame
MOST_MISSES = 1000


def frame_length(data: bytes) -> int:
    """The length of the frame that `data` begins with, or 0."""
    if len(data) < 3 or data[0] != 0xFF or data[1] & 0xE6 != 0xE2:
        return 0
    divisor = (4, 0, 2, 1)[data[1] >> 3 & 3]
    kilobits = (KILOBITS if divisor == 1 else LOW_KILOBITS)[data[2] >> 4]
    rate = (44_100, 48_000, 32_000, 0)[data[2] >> 2 & 3]
    if not (divisor and kilobits and rate):
        return 0
    return (144_000 if divisor == 1 else 72_000) * kilobits * divisor // rate + (data[2] >> 1 & 1)


def true_header(data: mmap) -> tuple[bytes, int]:
    """A Xing header that counts all the file's frames, and how many bytes it replaces. None does, if its own is right.

    libsndfile reads only as far as that header says or, without one, as far as it guesses from the first frame's size.
    So it would drop most of a recorder's stream, or all but the first of several files that were joined.
    """
    starts: list[int] = []  # of the first two frames
    at = misses = frames = 0
    while misses < MOST_MISSES and (found := FRAME_OR_TAG.search(data, at, at + MOST_JUNK)):
        at = found.start()
        if found["size"]:
            at, misses = found.end() + sum(byte << 7 * (3 - n) for n, byte in enumerate(found["size"])), misses + 1
            if not starts and not data[at : at + MOST_JUNK].lstrip(b"\0").startswith((b"\xff", b"ID3")):
                return b"", 0  # other formats carry such tags too
        elif length := frame_length(data[at : at + 3]):
            starts += [at] * (frames < 2)
            at, frames = at + length, frames + 1
        else:
            at, misses = at + 1, misses + 1
    if frames < 2:
        return b"", 0
    first = data[starts[0] : starts[1]]
    is_mono = first[3] >> 6 == 3
    offset = 4 + ((17 if is_mono else 32) if first[1] & 8 else (9 if is_mono else 17))
    if first[offset : offset + 4] in (b"Xing", b"Info"):
        starts, frames = starts[1:], frames - 1
        if abs(int.from_bytes(first[offset + 8 : offset + 12]) - frames) < 2:
            return b"", 0
    head = bytes([0xFF, first[1] | 1, 0x90 | first[2] & 0x0C, first[3]])  # no checksum, and a bit rate with room
    xing = head.ljust(offset, b"\0") + b"Xing\0\0\0\1" + frames.to_bytes(4)
    return xing.ljust(frame_length(head), b"\0"), starts[0]
