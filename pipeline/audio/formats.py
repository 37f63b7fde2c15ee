"""Audio as sockets carry it: 24 kHz PCM, and the two G.711 laws of the telephone network."""

import io
from dataclasses import dataclass

import anyio
import numpy as np
import soundfile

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
        coded = io.BytesIO()
        soundfile.write(coded, np.clip(samples, -1, 1), self.rate, self.law, format="RAW")
        return coded.getvalue()

    def decode(self, data: bytes) -> Samples:
        if not self.law:
            return PcmDecoder().decode(data)
        raw = {"format": "RAW", "subtype": self.law, "samplerate": self.rate, "channels": 1}
        samples: Samples = soundfile.read(io.BytesIO(data), dtype="float32", **raw)[0]
        return samples

    async def whole(self, data: bytes, rate: int) -> Samples:
        """Decoded and resampled in pieces, between which other sessions go on."""
        resampler, step, pieces = Resampler(self.rate, rate), self.size(PIECE_S), []
        for start in range(0, len(data), step):
            pieces.append(resampler.process(self.decode(data[start : start + step]), last=start + step >= len(data)))
            await anyio.lowlevel.checkpoint()
        return np.concatenate(pieces)


FORMATS = {
    "audio/pcm": Format(24_000, 2),
    "audio/pcmu": Format(8_000, 1, "ULAW"),
    "audio/pcma": Format(8_000, 1, "ALAW"),
}
