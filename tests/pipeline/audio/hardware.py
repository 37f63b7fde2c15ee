"""Stands in for sounddevice on machines that the tests do not have: Windows' host APIs, and devices that come and go.

As in PortAudio, the list of devices changes only when the library is initialised again.
"""

import threading
import time
from types import SimpleNamespace

import numpy as np

MME, WASAPI = 0, 1


class PortAudioError(Exception):
    pass


class Hardware:
    PortAudioError = PortAudioError
    WasapiSettings = SimpleNamespace

    def __init__(self, *names):
        self.plugged = list(names)
        """The first is the default. Each is a speaker and a microphone, and one named a headset runs at 16 kHz."""
        self.streams, self.played, self.refusing_api, self.drops_below_s = [], {}, None, 0.0
        self._initialize()

    def _initialize(self):
        self._listed = [
            {"name": name[:31] if api == MME else name, "full": name, "hostapi": api}
            | {"max_input_channels": 1, "max_output_channels": 2}
            | {"default_samplerate": 16_000.0 if "Headset" in name else 48_000.0}
            for api in (MME, WASAPI)
            for name in self.plugged
        ]

    def _terminate(self):
        assert all(stream.closed for stream in self.streams), "this would free a stream that is in use"

    def query_hostapis(self):
        firsts = {"MME": 0, "Windows WASAPI": len(self._listed) // 2}
        return [{"name": api, "default_input_device": at, "default_output_device": at} for api, at in firsts.items()]

    def query_devices(self, device=None, kind=None):
        devices = [info | {"index": index} for index, info in enumerate(self._listed)]
        if kind and not devices:
            raise PortAudioError("no default device")
        return devices[0] if kind else devices

    def check_input_settings(self, **_):
        pass

    def OutputStream(self, **options):
        info = self._listed[options["device"]]
        if info["full"] not in self.plugged or info["hostapi"] == self.refusing_api:
            raise PortAudioError("device unavailable")
        self.streams.append(Stream(self, info, **options))
        return self.streams[-1]

    InputStream = OutputStream


class Stream:
    def __init__(self, hardware, info, *, samplerate, latency, callback, finished_callback, **options):
        self.hardware, self.info, self.rate, self.options = hardware, info, samplerate, options
        self.latency, self.closed = 0.01 if latency == "low" else latency, False
        self._callback, self._finished = callback, finished_callback
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def close(self):
        self.closed = True
        self._thread.join()

    def _run(self):
        times = SimpleNamespace(currentTime=0, outputBufferDacTime=0, inputBufferAdcTime=0)
        while not self.closed and self.info["full"] in self.hardware.plugged:
            block = np.zeros((self.rate // 100, 1), np.float32)
            status = SimpleNamespace(output_underflow=self.latency < self.hardware.drops_below_s)
            self._callback(block, len(block), times, status)
            if block.any():
                self.hardware.played.setdefault(self.info["full"], []).append(block[:, 0])
            time.sleep(0.01)
        self._finished()
