"""A sink that writes a WAV or MP3 file."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from firstword.pipeline.audio.encoder import Encoder, rate_for
from firstword.pipeline.audio.simulated import SimulatedSink
from firstword.pipeline.audio.wav_writer import WavWriter
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

Writer = Callable[[Samples], None]


class FileSink(SimulatedSink):
    """Writes every reply to one file, which can be played at all times: MP3 if its name says so, or else WAV.

    A file already at `path` is replaced only once there is sound to put there.
    """

    def __init__(self, path: str | os.PathLike[str], *, real_time: bool = False) -> None:
        super().__init__(self._save, real_time=real_time)
        self.path = Path(path).expanduser()
        self._files = contextlib.ExitStack()
        self._writer: Writer | None = None
        self._fault: str | None = None

    def check(self) -> None:
        """Raise if the file cannot be written, and leave it as it is."""
        if self.path.suffix.lower() in (".ogg", ".opus", ".flac", ".m4a", ".aac"):
            raise FirstwordError(f"cannot write {self.path}: the output is WAV or MP3; end its name in .wav or .mp3")
        if str(self.path) == "-":
            raise FirstwordError("the sound cannot be written to standard output; give --out a file's path")
        try:
            existed = os.path.lexists(self.path)
            self.path.open("ab").close()
            if not existed:
                self.path.unlink()
        except OSError as error:
            self._fault = error.strerror
        self._raise_any_fault()

    async def __aenter__(self) -> Self:
        self.check()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._writer is None and not self.path.exists():
            self._save(np.zeros(0, np.float32), 22_050)
        self._writer = None
        with contextlib.suppress(OSError):  # at most the last instant of an MP3 is still unwritten
            self._files.close()

    async def write(self, samples: Samples) -> None:
        await super().write(samples)
        self._raise_any_fault()

    async def drain(self) -> None:
        await super().drain()
        self._raise_any_fault()

    def _save(self, block: Samples, sample_rate: int) -> None:
        """Also runs when the position is read, so a fault is kept for `write` or `drain` to raise."""
        if self._fault:
            return
        try:
            if self._writer is None:
                file = self._files.enter_context(self.path.open("wb"))
                self._writer = self._files.enter_context(writing(file, self.path.suffix, sample_rate))
            self._writer(block)
        except OSError as error:
            self._fault = error.strerror or str(error)

    def _raise_any_fault(self) -> None:
        if self._fault:
            raise FirstwordError(f"cannot write {self.path} ({self._fault}); give --out another path")


def writing(file: BinaryIO, suffix: str, sample_rate: int) -> contextlib.AbstractContextManager[Writer]:
    """Gives the function that appends samples to `file`, in the format that `suffix` stands for."""
    if suffix.lower() == ".mp3":
        return _mp3(file, sample_rate)
    return contextlib.nullcontext(WavWriter(file, sample_rate).write)


@contextlib.contextmanager
def _mp3(file: BinaryIO, sample_rate: int) -> Iterator[Writer]:
    def write(block: Samples) -> None:
        file.write(encoder.encode(block))
        file.flush()

    with contextlib.closing(Encoder("mp3", sample_rate, rate_for("mp3", sample_rate))) as encoder:
        yield write
        write(np.zeros(1, np.float32))  # without any sample there would be no frame, and so no valid file
        file.write(encoder.finish())
