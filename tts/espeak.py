"""espeak-ng, for phonemes and plain speech. It is one library for the whole process, so calls take turns."""

import atexit
import ctypes
import functools
import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import espeakng_loader

from firstword.pipeline.errors import FirstwordError

NO_DEVICE, DO_NOT_EXIT, UTF8, IPA, END_PAUSE, BY_CHARACTER, RATE = 2, 0x8000, 1, 2, 0x1000, 1, 1
LAST_EVENT, WORD_EVENT = 0, 1
SAMPLE_RATE = 22_050
UNUSABLE = {"chr-us-qaaa-x-west", "fo", "kaa", "xex"}  # it lists these, but cannot find them or their dictionaries
LONGEST_DATA_PATH = 120  # it keeps paths in buffers of 160 bytes
LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")
LANGUAGE_NAME = re.compile(r"[A-Za-z][\w/-]{1,23}(\+\w{1,12})?", re.ASCII)  # it reads 40 bytes, as a path
CONTROLS = re.compile(r"[\x00-\x1f\ud800-\udfff]")  # it obeys commands that start with \x01


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("kind", "id", "character", "length", "milliseconds", "sample")),
        *((name, ctypes.c_void_p) for name in ("user_data", "detail")),
    )


class _Voice(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("language", ctypes.c_char_p), ("rest", ctypes.c_char * 32))


_Listener = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(_Event))


class Said(NamedTuple):
    pcm: bytearray
    starts: list[tuple[int, float]]
    """For each word that espeak-ng reports: its offset in the text, and the second at which it sounds."""


_lock = threading.Lock()
_language = ""


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    library.espeak_ListVoices.restype = ctypes.POINTER(ctypes.POINTER(_Voice))
    data = reachable(Path(espeakng_loader.get_data_path()))
    if library.espeak_Initialize(NO_DEVICE, 0, bytes(data), DO_NOT_EXIT) <= 0:
        raise FirstwordError(f"espeak-ng cannot read its data in {data}; reinstall espeakng-loader")
    return library


def reachable(data: Path, *, ascii_only: bool = sys.platform == "win32") -> Path:
    """The data folder under a path that espeak-ng can open: a short one, and on Windows one in ASCII.

    There it opens files in the ANSI code page, so it finds nothing under a user name such as "Zoë".
    """

    def usable(path: Path) -> Path | None:
        names = (path, _short_name(path))
        return next(
            (n for n in names if len(bytes(n)) <= LONGEST_DATA_PATH and (str(n).isascii() or not ascii_only)), None
        )

    if found := usable(data):
        return found
    # The temporary folder is under the user's name too, so folders that all users share come next.
    for folder in filter(None, (tempfile.gettempdir(), os.environ.get("PUBLIC"), os.environ.get("PROGRAMDATA"))):
        with suppress(OSError):
            nearby = Path(tempfile.mkdtemp(prefix="espeak", dir=folder))
            atexit.register(shutil.rmtree, nearby, ignore_errors=True)
            (copy := nearby / data.name).mkdir()
            if found := usable(copy):
                shutil.copytree(data, copy, dirs_exist_ok=True)
                return found
    raise FirstwordError(
        f"espeak-ng cannot open its data in {data}; set TMPDIR to a writable folder with a short name in ASCII"
    )


def _short_name(path: Path) -> Path:
    """The 8.3 name that Windows keeps for a file, on most disks."""
    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(260)
        if 0 < ctypes.windll.kernel32.GetShortPathNameW(str(path), name, len(name)) < len(name):
            return Path(name.value)
    return path


def _set_to(language: str) -> ctypes.CDLL:
    """The library, set to a language. Hold the lock."""
    global _language
    library = _library()
    if language != _language:
        _language, name = "", language.encode(errors="ignore")
        if not LANGUAGE_NAME.fullmatch(language) or (
            library.espeak_SetVoiceByName(name)
            and library.espeak_SetVoiceByProperties(ctypes.byref(_Voice(None, name)))
        ):
            raise FirstwordError(f"espeak-ng has no language {language!r}; give a code such as en-us, de or ar")
        _language = language
    return library


@functools.lru_cache(maxsize=4096)
def phonemes(text: str, language: str) -> str:
    """IPA for one clause, with spaces between what espeak-ng takes for words, and no punctuation."""
    with _lock:
        library = _set_to(language)
        encoded = CONTROLS.sub(" ", text).encode()
        rest = ctypes.c_char_p(encoded)
        parts = []
        while rest.value is not None:
            parts.append(library.espeak_TextToPhonemes(ctypes.byref(rest), UTF8, IPA) or b"")
    spoken = LANGUAGE_SWITCH.sub("", b" ".join(parts).decode(errors="ignore"))
    return unicodedata.normalize("NFD", " ".join(spoken.split()))


def say(text: str, language: str, words_a_minute: int) -> Said:
    """16-bit audio at `SAMPLE_RATE`, with the pause that the text's last mark calls for."""
    said = Said(bytearray(), [])

    def listen(samples: int | None, count: int, events: Any) -> int:
        if samples:
            said.pcm.extend(ctypes.string_at(samples, 2 * count))
        for event in events:
            if event.kind == LAST_EVENT:
                break
            if event.kind == WORD_EVENT:
                said.starts.append((event.character - 1, event.milliseconds / 1000))
        return 0

    listener, encoded = _Listener(listen), CONTROLS.sub(" ", text).encode()
    with _lock:
        library = _set_to(language)
        library.espeak_SetSynthCallback(listener)
        library.espeak_SetParameter(RATE, words_a_minute, 0)
        size = ctypes.c_size_t(len(encoded) + 1)
        if failure := library.espeak_Synth(encoded, size, 0, BY_CHARACTER, 0, UTF8 | END_PAUSE, None, None):
            raise FirstwordError(f"espeak-ng could not speak (error {failure}); reinstall espeakng-loader")
    return said


def languages() -> list[str]:
    with _lock:
        voices = _library().espeak_ListVoices(None)
        # Each voice's own language comes first, after one byte of priority.
        codes = {voice[0].language[1:].decode().lower() for voice in itertools.takewhile(bool, voices)}
    return sorted(codes - UNUSABLE)
