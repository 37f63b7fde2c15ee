"""Calls PortAudio quietly and on a thread of its own, and finds a device by its name.

Opening and closing wait for the sound server, with no time limit of their own. On the event loop, a server that
has frozen would stop the whole process. One thread does it all, since PortAudio is not safe on several.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, TypeAlias, TypeVar

import anyio

from firstword.pipeline.errors import FirstwordError

T = TypeVar("T")
Direction: TypeAlias = Literal["input", "output"]

AUDIO_PRIORITY = 5
ANSWERS_WITHIN_S = 5.0  # a Bluetooth headset can take a few seconds to wake
CLOSES_WITHIN_S = 0.5
POLL_S = 0.002
QUICKEST_API = "Windows WASAPI"  # Windows defaults to MME, which adds about 90 ms

_saved_stderr: list[int] = []


class NoDevice(FirstwordError):
    """There is no PortAudio, or nothing for it to play through."""


def submit(work: Callable[[Any], T]) -> Future[T]:
    """Start `work`, which is given the sounddevice module, after all that was submitted before it."""
    future: Future[T] = Future()
    _queue().put((work, future))
    return future


async def result(future: Future[T]) -> T:
    give_up_at = time.perf_counter() + ANSWERS_WITHIN_S
    while not future.done():
        if time.perf_counter() > give_up_at:
            _restore_stderr()  # or nobody would see this
            raise NoDevice("the sound server does not answer; restart it")
        await anyio.sleep(POLL_S)
    return future.result()


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Open and start streams inside."""
    with _quiet_stderr(), _real_time():
        yield


def restart(sounddevice: Any) -> None:
    """Have the devices listed anew. sounddevice has no public way to do this."""
    with _quiet_stderr():
        for step in (sounddevice._terminate, sounddevice._initialize):
            with contextlib.suppress(sounddevice.PortAudioError):  # opening a stream then fails, and says so
                step()


def devices(sounddevice: Any) -> list[dict[str, Any]]:
    """Each has `api`, the name of its host API."""
    apis = sounddevice.query_hostapis()
    return [{**info, "api": apis[info["hostapi"]]["name"]} for info in sounddevice.query_devices()]


def candidates(sounddevice: Any, wanted: str | int | None, direction: Direction) -> list[dict[str, Any]]:
    """The entries for one device, best first. Windows lists each device once for every host API."""
    usable = [info for info in devices(sounddevice) if info[f"max_{direction}_channels"]]
    if isinstance(wanted, str):
        found = _named(usable, wanted)
    else:
        indexes = [wanted] if wanted is not None else _defaults(sounddevice, direction)
        found = [info for info in usable if info["index"] in indexes]
    if not found:
        raise ValueError(f"no {direction} device matches")
    return sorted(found, key=lambda info: info["api"] != QUICKEST_API)


def _defaults(sounddevice: Any, direction: Direction) -> list[int]:
    quickest = [
        api[f"default_{direction}_device"] for api in sounddevice.query_hostapis() if api["name"] == QUICKEST_API
    ]
    return [*quickest, sounddevice.query_devices(None, direction)["index"]]


def _named(usable: list[dict[str, Any]], wanted: str) -> list[dict[str, Any]]:
    """Those with exactly that name, or else those whose name and host API hold its words in order."""

    def holds_words(text: str) -> bool:
        for word in wanted.lower().split():
            _, found, text = text.partition(word)
            if not found:
                return False
        return True

    labelled = [(info, info["name"].lower(), f"{info['name']}, {info['api']}".lower()) for info in usable]
    found = [info for info, *labels in labelled if wanted.lower() in labels]
    found = found or [info for info, _, label in labelled if holds_words(label)]
    # MME cuts names short, so entries are told apart only within one host API.
    apis = [info["api"] for info in found]
    best = QUICKEST_API if QUICKEST_API in apis else next(iter(apis), "")
    if apis.count(best) > 1:
        raise ValueError(f"it could be {' or '.join(repr(info['name']) for info in found if info['api'] == best)}")
    return [info for info in found if apis.count(info["api"]) == 1]


@functools.cache
def _queue() -> SimpleQueue[tuple[Callable[[Any], Any], Future[Any]]]:
    def serve() -> None:
        while True:
            work, future = queue.get()
            try:
                future.set_result(work(_library()))
            except Exception as error:
                future.set_exception(error)

    queue: SimpleQueue[tuple[Callable[[Any], Any], Future[Any]]] = SimpleQueue()
    threading.Thread(target=serve, name="portaudio", daemon=True).start()
    return queue


def _library() -> Any:
    try:
        with contextlib.nullcontext() if "sounddevice" in sys.modules else _quiet_stderr():
            import sounddevice
    except OSError as error:
        raise NoDevice("PortAudio is missing; install it (Debian: apt install libportaudio2)") from error
    except Exception as error:  # its own PortAudioError, which cannot be named without it
        raise NoDevice(f"PortAudio does not start ({error}); restart the sound server") from error
    _take_over(sounddevice)
    return sounddevice


@functools.cache
def _take_over(sounddevice: Any) -> None:
    """Its exit handler would wait for a frozen server for ever, and ALSA would print a line for every dropout."""
    if shut_down := getattr(sounddevice, "_exit_handler", None):
        atexit.unregister(shut_down)
        atexit.register(_finish, shut_down)
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            # Any harmless C function will do. One in Python would make the audio thread wait for the interpreter.
            ctypes.CDLL("libasound.so.2").snd_lib_error_set_handler(ctypes.CDLL(None).getpid)


def _finish(shut_down: Callable[[], None]) -> None:
    with contextlib.suppress(Exception):
        submit(lambda _: shut_down()).result(CLOSES_WITHIN_S)


@contextlib.contextmanager
def _quiet_stderr() -> Iterator[None]:
    """ALSA and JACK print a page of complaints, from C, about every device that they probe."""
    with contextlib.suppress(OSError), Path(os.devnull).open("wb") as null:  # a windowed program has no stderr
        _saved_stderr.append(os.dup(2))
        os.dup2(null.fileno(), 2)
    try:
        yield
    finally:
        _restore_stderr()
        while _saved_stderr:
            os.close(_saved_stderr.pop())


def _restore_stderr() -> None:
    with contextlib.suppress(IndexError, OSError):
        os.dup2(_saved_stderr[0], 2)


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
