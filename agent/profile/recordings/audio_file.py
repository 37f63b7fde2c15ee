"""Reads recordings as they are exported, at 16 kHz and a little at a time."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from firstword.agent.hearing.decoding import UNKNOWN_FRAMES, read_block, with_libsndfile
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)

RATE = 16_000
BLOCK_S = 1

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
            seconds = 0.0
            stated_s = self.seconds if file.frames < UNKNOWN_FRAMES else 0.0
            while True:
                try:
                    block = read_block(file, BLOCK_S)
                except soundfile.SoundFileError:
                    if not seconds:
                        raise
                    block, stated_s = read_block(file, 0), math.inf
                yield resampler.resample_chunk(block, last=not len(block)).T
                if not len(block):
                    break
                seconds += len(block) / file.samplerate
            if seconds < stated_s - BLOCK_S:  # an MP3 can end at its damage with no error
                logger.warning("%s is damaged after %d s; the rest is left out", self.path, seconds)

    def excerpt(self, start_s: float, end_s: float) -> Channels:
        with self._open() as file:
            file.seek(min(round(start_s * file.samplerate), file.frames))
            excerpt: Channels = soxr.resample(read_block(file, end_s - start_s), file.samplerate, RATE).T
            return excerpt

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            if self.path.is_fifo():
                raise FirstwordError(f"{self.path} is a pipe, which can be read only once; save it as a file")
            with self.path.open("rb") as file, with_libsndfile(file, str(self.path)) as sound:
                yield sound
        except OSError as error:
            raise FirstwordError(f"cannot read {self.path} ({error.strerror}); check the path") from error
