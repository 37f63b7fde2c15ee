"""A recording, played in real time in place of a microphone."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from firstword.agent.hearing.decoding import decoded
from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

FRAME = SAMPLE_RATE * 16 // 1000


class SoundFile:
    """A WAV, FLAC, MP3 or Ogg file, at 4 to 384 kHz and with any number of channels.

    With the extra `ffmpeg` it may also be WebM, MP4 or AAC.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_fifo():  # a pipe can be read only once
            with self._open():
                pass

    async def __aiter__(self) -> AsyncIterator[Frame]:
        started, count = None, 0
        with self._open() as blocks:
            for block in blocks:
                started = anyio.current_time() if started is None else started
                for offset in range(0, len(block), FRAME):
                    frame = Frame(block[offset : offset + FRAME], started + count / SAMPLE_RATE)
                    count += len(frame.samples)
                    await anyio.sleep_until(frame.end)
                    yield frame

    @contextmanager
    def _open(self) -> Iterator[Iterator[Samples]]:
        try:
            with self.path.open("rb") as file, decoded(file, str(self.path)) as blocks:
                yield blocks
        except OSError as error:
            raise FirstwordError(f"cannot read {self.path} ({error.strerror}); check the path") from error
