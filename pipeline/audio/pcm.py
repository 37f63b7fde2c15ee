"""16-bit little-endian PCM, to and from samples."""

import numpy as np

from firstword.pipeline.contracts import Samples


def to_pcm(samples: Samples) -> bytes:
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes()


class PcmDecoder:
    """Decodes a stream whose pieces may end in the middle of a sample."""

    def __init__(self) -> None:
        self._spare = b""

    def decode(self, piece: bytes) -> Samples:
        data = self._spare + piece
        whole = len(data) // 2
        self._spare = data[whole * 2 :]
        return np.frombuffer(data, "<i2", whole).astype(np.float32) / np.float32(32768)
