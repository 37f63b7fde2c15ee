"""A sink that writes a WAV file."""

import contextlib
import os
import wave
from pathlib import Path
from typing import Self

import numpy as np

from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.audio.simulated import SimulatedSink
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

LARGEST_WAV = 2**32 - 64


class FileSink(SimulatedSink):
    """Writes every reply to one WAV file, which is valid at all times.

    A file already at `path` is replaced only once there is sound to put there.
    """

    def __init__(self, path: str | os.PathLike[str], *, real_time: bool = False) -> None:
        super().__init__(self._save, real_time=real_time)
        self.path = Path(path).expanduser()
        self._files = contextlib.ExitStack()
        self._wav: wave.Wave_write | None = None
        self._fault: str | None = None

    def check(self) -> None:
        """Raise if the file cannot be written, and leave it as it is."""
        if self.path.suffix.lower() in (".mp3", ".ogg", ".opus", ".flac", ".m4a", ".aac"):
            raise FirstwordError(f"cannot write {self.path}: the output is WAV; end its name in .wav")
        if str(self.path) == "-":
            raise FirstwordError("a WAV cannot be written to standard output; give --out a file's path")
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
        if kind is None and self._wav is None and not self.path.exists():
            self._save(np.zeros(0, np.float32), 22_050)
        self._wav = None
        with contextlib.suppress(OSError):  # nothing is buffered, so a failure here has been reported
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
            if self._wav is None:
                file = self._files.enter_context(self.path.open("wb", buffering=0))
                self._wav = self._files.enter_context(wave.Wave_write(file))
                self._wav.setparams((1, 2, sample_rate, 0, "NONE", ""))
            if (self._wav.tell() + len(block)) * 2 > LARGEST_WAV:
                self._fault = "a WAV file holds at most 4 GB"
            else:
                self._wav.writeframes(to_pcm(block))
        except OSError as error:
            self._fault = error.strerror or str(error)

    def _raise_any_fault(self) -> None:
        if self._fault:
            raise FirstwordError(f"cannot write {self.path} ({self._fault}); give --out another path")
