"""Where a profiled turn's sound goes, with a copy kept for the report and for --out."""

from collections.abc import Callable

import numpy as np

from firstword.agent.profile.summary import Clip
from firstword.agent.settings import Settings
from firstword.pipeline.audio import DeviceSink, SimulatedSink
from firstword.pipeline.contracts import Samples, Sink


class Sound:
    def __init__(self, *, device: bool = False) -> None:
        self._device = device
        self._blocks: list[Samples] = []
        self._sample_rate = 0

    def sink(self, settings: Settings) -> Sink:
        return _CopyingDevice(settings, self._keep) if self._device else SimulatedSink(self._keep)

    def take(self) -> Clip | None:
        """What has been played since the last call."""
        blocks, self._blocks = self._blocks, []
        return Clip(np.concatenate(blocks), self._sample_rate) if blocks else None

    def _keep(self, block: Samples, sample_rate: int) -> None:
        self._blocks.append(block)
        self._sample_rate = sample_rate


class _CopyingDevice(DeviceSink):
    def __init__(self, settings: Settings, listener: Callable[[Samples, int], None]) -> None:
        super().__init__(settings.speaker, buffer_ms=settings.buffer_ms)
        self._copy_to = listener

    def begin(self, sample_rate: int) -> None:
        super().begin(sample_rate)
        self._voice_rate = sample_rate

    async def write(self, samples: Samples) -> None:
        self._copy_to(samples, self._voice_rate)
        await super().write(samples)
