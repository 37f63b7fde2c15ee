"""A recording, played in real time in place of a microphone."""

import os
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import anyio
import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

FRAME = SAMPLE_RATE * 16 // 1000
BLOCK_S = 0.25
LONGEST_HEADER = 4096  # bytes; a recorder that was cut off leaves audio behind a length of 0


class SoundFile:
    """A WAV, FLAC, MP3 or Ogg file, at 4 to 384 kHz and with any number of channels."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_fifo():  # a pipe can be read only once
            with self._open():
                pass

    async def __aiter__(self) -> AsyncIterator[Frame]:
        started, count = None, 0
        with closing(self._blocks()) as blocks:
            for block in blocks:
                started = anyio.current_time() if started is None else started
                for offset in range(0, len(block), FRAME):
                    frame = Frame(block[offset : offset + FRAME], started + count / SAMPLE_RATE)
                    count += len(frame.samples)
                    await anyio.sleep_until(frame.end)
                    yield frame

    def _blocks(self) -> Generator[Samples, None, None]:
        with self._open() as file:
            resampler = Resampler(file.samplerate, SAMPLE_RATE)
            while len(block := file.read(max(1, round(file.samplerate * BLOCK_S)), "float32", always_2d=True)):
                yield resampler.process(np.nan_to_num(block).clip(-1, 1).mean(axis=1))
            yield resampler.process(np.zeros(0, np.float32), last=True)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import soundfile

        try:
            with self.path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                if file.samplerate not in RATES:
                    raise FirstwordError(f"{self.path} claims a rate of {file.samplerate} Hz; convert it to 16 kHz")
                if not file.frames and os.fstat(raw.fileno()).st_size > LONGEST_HEADER:
                    raise FirstwordError(f"{self.path} has a header that says it is empty; save or convert it again")
                yield file
        except OSError as error:
            raise FirstwordError(f"cannot read {self.path} ({error.strerror}); check the path") from error
        except soundfile.SoundFileError as error:
            cause = str(getattr(error, "error_string", error)).rstrip(". ")
            raise FirstwordError(
                f"cannot read {self.path} as audio ({cause}); convert it to WAV, FLAC, MP3 or Ogg"
            ) from error
