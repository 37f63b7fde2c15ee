"""Reads text files as people save them: UTF-8 or UTF-16, with or without a BOM, with any line ending."""

import codecs
import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from firstword.pipeline.errors import FirstwordError

BLOCK = 4096
BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Bytes that are not UTF-8 nearly always come from Windows' "ANSI".
codecs.register_error("firstword-ansi", _as_windows_1252)


class TextDecoder:
    """Decodes a stream of bytes, choosing the encoding from its first piece."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._decoder: io.IncrementalNewlineDecoder | None = None

    def decode(self, data: bytes) -> str:
        """An empty `data` ends the stream."""
        if self._decoder is None:
            encoding = self._encoding(data)
            errors = "firstword-ansi" if encoding.startswith("utf-8") else "replace"
            self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
        return self._decoder.decode(data, final=not data)

    def _encoding(self, start: bytes) -> str:
        for bom, encoding in BOMS:
            if start.startswith(bom):
                return encoding
        even, odd = start[0::2].count(0), start[1::2].count(0)
        if max(even, odd) > len(start) / 16 and min(even, odd) <= max(even, odd) / 16:
            return "utf-16-le" if odd > even else "utf-16-be"
        if even + odd > 2 or start.startswith((b"%PDF-", b"PK\x03\x04", b"RIFF")):
            raise FirstwordError(f"{self._name} is not a text file; save it as plain text")
        return "utf-8"


def text_pieces(path: str | os.PathLike[str]) -> Iterator[str]:
    """The file's text, a block at a time."""
    decoder = TextDecoder(str(path))
    try:
        with Path(path).expanduser().open("rb") as file:
            while data := file.read(BLOCK):
                yield decoder.decode(data)
    except OSError as error:
        raise FirstwordError(f"cannot read {path} ({error.strerror}); check the path") from error
    yield decoder.decode(b"")


def read_text(path: str | os.PathLike[str]) -> str:
    return "".join(text_pieces(path))


def refuse_to_overwrite(source: Path | None, out: Path | None, trace: Path | None) -> None:
    refuse_to_share({"the input": source}, {"--out": out, "--trace": trace})


def refuse_to_share(inputs: Mapping[str, Path | None], outputs: Mapping[str, Path | None]) -> None:
    """No output may be the same file as an input or another output. The keys are what to call them."""
    taken = {path.expanduser().resolve(): name for name, path in inputs.items() if path}
    for name, path in outputs.items():
        if path and (first := taken.setdefault(path.expanduser().resolve(), name)) != name:
            raise FirstwordError(f"{first} and {name} are both {path}; give {name} another path")
