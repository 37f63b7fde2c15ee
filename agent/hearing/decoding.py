"""Reads a sound file by its content, whatever it is called. libsndfile does most, and FFmpeg what browsers record."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE
from firstword.agent.hearing.headers import Mended
from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

BLOCK_S = 0.25
LONGEST_HEADER = 4096  # bytes; a recorder that was cut off leaves audio behind a length of 0
UNKNOWN_FRAMES = 2**62  # and more; it is what libsndfile says of a file that was written as a stream
CONVERT = "convert it to WAV, FLAC, MP3 or Ogg"


class Container(NamedTuple):
    name: str
    opening: bytes
    demuxer: str


# FFmpeg is told which, and never guesses: some of its formats are lists of other files and addresses to open.
FOR_FFMPEG = (
    Container("WebM", rb"\x1aE\xdf\xa3", "matroska"),
    Container("MP4", rb"(?s).{4}ftyp", "mp4"),
    Container("AAC", rb"\xff[\xf0\xf1\xf8\xf9]", "aac"),
    Container("MPEG", rb"\x00\x00\x01\xba", "mpeg"),
)


class TooLong(FirstwordError):
    pass


@contextmanager
def decoded(file: BinaryIO, name: str, longest_s: float = math.inf) -> Iterator[Iterator[Samples]]:
    """Blocks of 16 kHz mono, decoded as they are asked for. `file` has a descriptor, and may be a pipe.

    A file that is too long is refused here if its container says so, and otherwise once that much has been read.
    """

    def check(seconds: float) -> None:
        if seconds > longest_s:
            raise TooLong(f"{name} lasts over {longest_s / 60:g} minutes; send it in parts")

    def limited(blocks: Iterator[Samples]) -> Iterator[Samples]:
        count = 0
        for block in blocks:
            count += len(block)
            check(count / SAMPLE_RATE - BLOCK_S)  # a codec pads the end
            yield block

    with _open(file, name, longest_s) as (seconds, blocks):
        check(seconds - BLOCK_S)
        yield limited(blocks)


@contextmanager
def with_libsndfile(file: BinaryIO, name: str) -> Iterator[Any]:
    """A `soundfile.SoundFile`. Its errors, while it is open too, become ours."""
    import soundfile

    class Sequential(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            return False  # or it seeks after every read, which loses a little of an MP3 and fails at the end of a FLAC

    size = file.seek(0, os.SEEK_END) if file.seekable() else None
    if size == 0:
        raise FirstwordError(f"cannot read {name} as audio (it is empty); record it again, or {CONVERT}")
    try:
        with Sequential(Mended(file) if size else file.fileno(), closefd=False) as sound:
            if sound.samplerate not in RATES:
                raise FirstwordError(f"{name} claims a rate of {sound.samplerate} Hz; convert it to 16 kHz")
            if not sound.frames and (size or 0) > LONGEST_HEADER:
                raise FirstwordError(f"{name} has a header that says it is empty; save or convert it again")
            yield sound
    except soundfile.SoundFileError as error:
        cause = str(getattr(error, "error_string", error)).rstrip(". ")
        raise FirstwordError(f"cannot read {name} as audio ({cause}); {CONVERT}") from error


def read_block(sound: Any, seconds: float) -> Samples:
    """A column for each channel."""
    if (frames := round(seconds * sound.samplerate)) <= 0:
        return np.zeros((0, sound.channels), np.float32)
    block: Samples = np.nan_to_num(sound.read(frames, "float32", always_2d=True)).clip(-1, 1)
    return block


def _open(file: BinaryIO, name: str, longest_s: float) -> AbstractContextManager[tuple[float, Iterator[Samples]]]:
    if file.seekable():
        file.seek(0)
        opening = file.read(10)
        for container in FOR_FFMPEG:
            if re.match(container.opening, opening):
                return _with_ffmpeg(file, name, container, longest_s)
    return _in_mono(file, name)


@contextmanager
def _in_mono(file: BinaryIO, name: str) -> Iterator[tuple[float, Iterator[Samples]]]:
    def blocks() -> Iterator[Samples]:
        resampler = Resampler(sound.samplerate, SAMPLE_RATE)
        while len(block := read_block(sound, BLOCK_S)):
            yield resampler.process(block.mean(axis=1))
        yield resampler.process(np.zeros(0, np.float32), last=True)

    with with_libsndfile(file, name) as sound:
        yield (sound.frames / sound.samplerate if sound.frames < UNKNOWN_FRAMES else 0.0), blocks()


@contextmanager
def _with_ffmpeg(
    raw: BinaryIO, name: str, container: Container, longest_s: float
) -> Iterator[tuple[float, Iterator[Samples]]]:
    try:
        import av
    except ImportError:
        raise FirstwordError(
            f"{name} is {container.name}, which needs the extra `ffmpeg`; install firstword with it, or {CONVERT}"
        ) from None

    def opened() -> Any:
        raw.seek(0)
        return av.open(raw, "r", container.demuxer, metadata_errors="ignore")

    def blocks(file: Any) -> Iterator[Samples]:
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, round(SAMPLE_RATE * BLOCK_S))
        try:
            for frame in chain(file.decode(audio=0), [None]):
                for block in resampler.resample(frame):
                    yield PcmDecoder().decode(block.to_ndarray().tobytes())
        except ValueError as error:  # it is also how PyAV refuses a change of rate
            raise FirstwordError(f"cannot read {name} as {container.name} (its audio is damaged); {CONVERT}") from error

    try:
        with closing(opened()) as file:
            if not file.streams.audio or not file.streams.audio[0].codec_context:
                raise FirstwordError(f"{name} has no sound track that can be read; check the recording, or {CONVERT}")
            seconds = _length(file, longest_s) if longest_s < math.inf else 0.0
        with closing(opened()) as file:
            yield seconds, blocks(file)
    except av.FFmpegError as error:
        raise FirstwordError(f"cannot read {name} as {container.name} ({error.strerror}); {CONVERT}") from error


def _length(file: Any, longest_s: float) -> float:
    """A browser's recording states no length, but its packets can be counted without decoding them."""
    seconds = 0.0
    for packet in file.demux(audio=0):
        if packet.duration and (seconds := seconds + packet.duration * float(packet.time_base)) > 2 * longest_s:
            break
    return seconds
