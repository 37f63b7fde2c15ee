"""One PortAudio stream, for a speaker or a microphone, which can be opened again after its device was unplugged."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import anyio

from firstword.pipeline.audio import portaudio
from firstword.pipeline.audio.portaudio import Direction, NoDevice
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe

DEAD_AFTER_S = 2.0
LOOK_FOR_LOST_S = 600.0  # how long a default device that went away is looked for while another stands in
NOUNS = {"output": "speaker", "input": "microphone"}
NONE_OPENS = {
    "output": "no audio output device opens; connect one, or choose it with --speaker",
    "input": "no microphone opens; connect one, choose it with --microphone, or play a file with --input",
}

Callback = Callable[[Samples, int, Any, Any], None]

_streams: list["DeviceStream"] = []  # changed only on PortAudio's thread


class DeviceStream:
    """`device` is part of a name, an index, or None for the default. The device's own rate is used if it lacks `rate`.

    Methods that take `sounddevice` run on PortAudio's thread.
    """

    def __init__(
        self, direction: Direction, device: str | int | None, callback: Callback, *, rate: int = 0, block_s: float = 0
    ) -> None:
        self.name, self.rate, self.latency = "", 48_000, 0.0
        self.openings = 0
        self.buffer_s: float | None = None
        """What the next opening asks for. None is the smallest that the device offers."""
        self.in_use: Callable[[], bool] = lambda: False
        """Whether closing it for a moment would be heard."""
        self._direction, self._callback, self._asked_rate, self._block_s = direction, callback, rate, block_s
        self._device = self._wanted = int(device) if isinstance(device, str) and device.isdigit() else device
        self._stream: Any = None
        self._opening: Future[None] | None = None
        self._called_at = 0.0
        self._finished = True
        self._first_name, self._first_seen_at = "", 0.0

    @property
    def alive(self) -> bool:
        return not self._finished and time.perf_counter() - self._called_at < DEAD_AFTER_S

    async def open(self) -> None:
        self._opening = portaudio.submit(self._add)
        try:
            await self.settled()
        except BaseException:
            await self.close()  # and wait, since stderr may be shut meanwhile
            raise

    async def close(self) -> None:
        closing = portaudio.submit(self._remove)
        with anyio.move_on_after(portaudio.CLOSES_WITHIN_S, shield=True):
            await portaudio.result(closing)

    def reopen(self, *, rescan: bool) -> None:
        """Begin to open it again, with the devices that are there now if `rescan` is set. `settled` waits for that."""
        if not self._opening or self._opening.done():
            self._opening = portaudio.submit(self._rescan if rescan else self._open)

    async def settled(self) -> None:
        """Wait for any opening that is under way, and raise its fault."""
        if opening := self._opening:
            try:
                await portaudio.result(opening)
            finally:
                if opening.done():
                    self._opening = None

    def look_for_lost_devices(self) -> None:
        """While another device stands in for a default one that went away, see whether that one is back."""
        now = time.perf_counter()
        if any(each.name != each._first_name and now - each._first_seen_at < LOOK_FOR_LOST_S for each in _streams):
            self.reopen(rescan=True)

    def _add(self, sounddevice: Any) -> None:
        self._first_name = ""
        _streams.append(self)
        try:
            self._open(sounddevice)
        except FirstwordError:  # it may have been plugged in since PortAudio started
            self._rescan(sounddevice)

    def _remove(self, _: Any) -> None:
        with suppress(ValueError):
            _streams.remove(self)
        self._close()

    def _rescan(self, sounddevice: Any) -> None:
        """PortAudio lists devices only when it is initialised, and that ends every stream."""
        others = [each for each in _streams if each is not self]
        if any(each.alive and each.in_use() for each in others):
            return self._open(sounddevice)
        for each in _streams:
            each._close()
        portaudio.restart(sounddevice)
        for each in others:
            with suppress(FirstwordError):  # its owner finds it dead, and tries for itself
                each._open(sounddevice)
        return self._open(sounddevice)

    def _close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()
        self._finished = True

    def _open(self, sounddevice: Any) -> None:
        self._close()
        try:
            with portaudio.starting():
                *better, last = portaudio.candidates(sounddevice, self._wanted, self._direction)
                for info in better:
                    with suppress(sounddevice.PortAudioError):
                        return self._start(sounddevice, info)
                return self._start(sounddevice, last)
        except (sounddevice.PortAudioError, ValueError) as error:
            if self._device is None:
                raise NoDevice(NONE_OPENS[self._direction]) from error
            raise FirstwordError(
                f"cannot open the {NOUNS[self._direction]} {self._device!r} ({describe(error)}); "
                "`firstword doctor` lists the devices"
            ) from error

    def _start(self, sounddevice: Any, info: dict[str, Any]) -> None:
        self._close()
        # Shared WASAPI takes only the mixer's own rate and channels unless it is told to convert.
        extra = sounddevice.WasapiSettings(auto_convert=True) if info["api"] == portaudio.QUICKEST_API else None
        layout = {"device": info["index"], "channels": 1, "extra_settings": extra}
        rate = int(info["default_samplerate"])
        if self._asked_rate:
            with suppress(sounddevice.PortAudioError):
                getattr(sounddevice, f"check_{self._direction}_settings")(samplerate=self._asked_rate, **layout)
                rate = self._asked_rate
        self._stream = getattr(sounddevice, f"{self._direction.title()}Stream")(
            samplerate=rate,
            blocksize=round(rate * self._block_s),
            latency=self.buffer_s or "low",
            callback=self._serve,
            finished_callback=self._note_end,
            **layout,
        )
        self.name, self.rate, self.latency = info["name"], rate, self._stream.latency
        self._called_at, self._finished = time.perf_counter(), False
        self.openings += 1
        try:
            self._stream.start()
        except BaseException:
            self._close()
            raise
        if not self._first_name:
            self._first_name, self._first_seen_at = self.name, self._called_at
        if isinstance(self._wanted, int):  # indexes shift when devices come and go
            self._wanted = f"{self.name}, {info['api']}"

    def _serve(self, block: Samples, frames: int, times: Any, status: Any) -> None:
        self._called_at = time.perf_counter()
        if self.name == self._first_name:
            self._first_seen_at = self._called_at
        self._callback(block, frames, times, status)

    def _note_end(self) -> None:
        self._finished = True
