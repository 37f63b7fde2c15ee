"""espeak-ng, as a source of phonemes. It is one library for the whole process, so calls take turns."""

import atexit
import ctypes
import functools
import re
import shutil
import tempfile
import threading
import unicodedata
from pathlib import Path

import espeakng_loader

from firstword.pipeline.errors import FirstwordError

NO_AUDIO, DO_NOT_EXIT, UTF8, IPA = 2, 0x8000, 1, 2
LONGEST_DATA_PATH = 120  # it keeps paths in buffers of 160 bytes
LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")

_lock = threading.Lock()
_language = ""


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    data = Path(espeakng_loader.get_data_path())
    if len(bytes(data)) > LONGEST_DATA_PATH:
        nearby = tempfile.mkdtemp(prefix="espeak")
        atexit.register(shutil.rmtree, nearby, ignore_errors=True)
        data = shutil.copytree(data, Path(nearby, data.name))
    if library.espeak_Initialize(NO_AUDIO, 0, bytes(data), DO_NOT_EXIT) <= 0:
        raise FirstwordError(f"espeak-ng cannot read its data in {data}; reinstall espeakng-loader")
    return library


@functools.lru_cache(maxsize=4096)
def phonemes(text: str, language: str) -> str:
    """IPA for one clause, with spaces between what espeak-ng takes for words, and no punctuation."""
    global _language
    with _lock:
        library = _library()
        if language != _language:
            if library.espeak_SetVoiceByName(language.encode()) != 0:
                raise FirstwordError(f"espeak-ng has no language {language!r}; check the voice's .onnx.json file")
            _language = language
        encoded = text.replace("\0", " ").encode(errors="ignore")
        rest = ctypes.c_char_p(encoded)
        parts = []
        while rest.value is not None:
            parts.append(library.espeak_TextToPhonemes(ctypes.byref(rest), UTF8, IPA) or b"")
    spoken = LANGUAGE_SWITCH.sub("", b" ".join(parts).decode(errors="ignore"))
    return unicodedata.normalize("NFD", " ".join(spoken.split()))
