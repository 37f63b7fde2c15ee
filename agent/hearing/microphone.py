"""A real microphone, through PortAudio."""

import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, Self

import anyio

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame
from firstword.pipeline.audio.portaudio import NoDevice, opening
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe

BLOCK_S = 0.01
POLL_S = 0.004
DEAD_AFTER_S = 3.0
MOST_BLOCKS = 1000


class Microphone:
    """Records from `device`: part of a name, an index, or None for the default."""

    def __init__(self, device: str | int | None = None) -> None:
        self.name = ""
        self._device = int(device) if isinstance(device, str) and device.isdigit() else device
        self._blocks: deque[tuple[Samples, float]] = deque(maxlen=MOST_BLOCKS)

    async def __aenter__(self) -> Self:
        self._clock_offset = anyio.current_time() - time.monotonic()
        self._blocks.clear()
        with opening() as sounddevice:
            try:
                self._open(sounddevice)
            except (sounddevice.PortAudioError, ValueError) as error:
                if self._device is None:
                    raise NoDevice(
                        "no microphone opens; connect one, choose it with --microphone, or play a file with --input"
                    ) from error
                raise FirstwordError(
                    f"cannot open the microphone {self._device!r} ({describe(error)}); "
                    "`firstword doctor` lists the devices"
                ) from error
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stream.close()

    async def __aiter__(self) -> AsyncIterator[Frame]:
        resampler = Resampler(self._rate, SAMPLE_RATE)
        alive_at = anyio.current_time()
        while True:
            while self._blocks:
                samples, at = self._blocks.popleft()
                alive_at = anyio.current_time()
                yield Frame(resampler.process(samples), at)
            if not self._stream.active or anyio.current_time() - alive_at > DEAD_AFTER_S:
                raise FirstwordError(f"the microphone {self.name!r} stopped; reconnect it, and start again")
            await anyio.sleep(POLL_S)

    def _open(self, sounddevice: Any) -> None:
        info = sounddevice.query_devices(self._device, "input")
        self.name, self._rate = info["name"], SAMPLE_RATE
        try:
            sounddevice.check_input_settings(self._device, channels=1, samplerate=SAMPLE_RATE)
        except sounddevice.PortAudioError:
            self._rate = int(info["default_samplerate"])
        self._stream = sounddevice.InputStream(
            self._rate, round(self._rate * BLOCK_S), self._device, channels=1, latency="low", callback=self._take
        )
        self._stream.start()

    def _take(self, block: Samples, frames: int, times: Any, status: Any) -> None:
        """Runs on PortAudio's thread."""
        age = times.currentTime - times.inputBufferAdcTime
        if not times.inputBufferAdcTime or not 0 <= age < 1:  # some host APIs report nothing, or nonsense
            age = 0.0
        at = time.monotonic() + self._clock_offset - max(age, frames / self._rate)
        self._blocks.append((block[:, 0].copy(), at))
