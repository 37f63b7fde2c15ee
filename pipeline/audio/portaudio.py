"""What it takes to start a PortAudio stream quietly, and to have it served on time."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from typing import Any

from firstword.pipeline.errors import FirstwordError

AUDIO_PRIORITY = 5


class NoDevice(FirstwordError):
    """There is no PortAudio, or nothing for it to play through."""


@contextlib.contextmanager
def opening() -> Iterator[Any]:
    """Gives the sounddevice module. Open and start streams inside."""
    with _quiet_stderr():
        try:
            import sounddevice
        except OSError as error:
            raise NoDevice("PortAudio is missing; install it (Debian: apt install libportaudio2)") from error
        _quieten_alsa()
        with _real_time():
            yield sounddevice


@contextlib.contextmanager
def _quiet_stderr() -> Iterator[None]:
    """ALSA and JACK print a page of complaints, from C, about every device that they probe."""
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)


def _quieten_alsa() -> None:
    """ALSA prints a line for every dropout, which the turn reports as a stall anyway."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            # Any harmless C function will do. One in Python would make the audio thread wait for the interpreter.
            ctypes.CDLL("libasound.so.2").snd_lib_error_set_handler(ctypes.CDLL(None).getpid)


@contextlib.contextmanager
def _real_time() -> Iterator[None]:
    """Threads started inside go before inference, if this user may ask for that. Other systems see to it alone."""
    with contextlib.ExitStack() as restore:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
                os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(AUDIO_PRIORITY))
                restore.callback(os.sched_setscheduler, 0, policy, parameters)
        yield
