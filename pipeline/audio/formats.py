"""Audio as sockets carry it: 24 kHz PCM, and the two G.711 laws of the telephone network."""

import io
from dataclasses import dataclass
from functools import cache

import anyio
import numpy as np
import soundfile
from numpy.typing import NDArray

from firstword.pipeline.audio.pcm import PcmDecoder, to_pcm
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Samples

PIECE_S = 5


@dataclass(frozen=True)
class Format:
    rate: int
    width: int
    """Bytes in a sample."""
    law: str | None = None

    def seconds(self, size: int) -> float:
        return size / self.width / self.rate

    def size(self, seconds: float) -> int:
        return round(seconds * self.rate) * self.width

    def encode(self, samples: Samples) -> bytes:
        if not self.law:
            return to_pcm(samples)
        return bytes(_codes(self.law)[np.frombuffer(to_pcm(samples), "<u2")])

    def decode(self, data: bytes) -> Samples:
        if not self.law:
            return PcmDecoder().decode(data)
        return _levels(self.law)[np.frombuffer(data, np.uint8)]

    async def whole(self, data: bytes, rate: int) -> Samples:
        """Decoded and resampled in pieces, between which other sessions go on."""
        resampler, step, pieces = Resampler(self.rate, rate), self.size(PIECE_S), []
        for start in range(0, len(data), step):
            pieces.append(resampler.process(self.decode(data[start : start + step]), last=start + step >= len(data)))
            await anyio.lowlevel.checkpoint()
        return np.concatenate(pieces)


@cache
def _codes(law: str) -> NDArray[np.uint8]:
    """The byte for each 16-bit sample. A table is twenty times as quick as opening libsndfile for every packet."""
    coded = io.BytesIO()
    soundfile.write(coded, np.arange(2**16, dtype=np.uint16).view(np.int16) / 32768, 8000, law, format="RAW")
    return np.frombuffer(coded.getvalue(), np.uint8)


@cache
def _levels(law: str) -> Samples:
    raw = {"format": "RAW", "subtype": law, "samplerate": 8000, "channels": 1}
    levels: Samples = soundfile.read(io.BytesIO(bytes(range(256))), dtype="float32", **raw)[0]
    return levels


FORMATS = {
    "audio/pcm": Format(24_000, 2),
    "audio/pcmu": Format(8_000, 1, "ULAW"),
    "audio/pcma": Format(8_000, 1, "ALAW"),
}
