"""Reads text files as people save them: UTF-8, UTF-16, UTF-32 or Windows-1252, with any line ending."""

import codecs
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from firstword.pipeline.errors import FirstwordError

BLOCK = 4096
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
HALF_A_CHARACTER = re.compile(rb"(?<!\0\0)(.[\xd8-\xdb]|[\xd8-\xdb].)\Z", re.DOTALL)
NOT_TEXT = re.compile("[\0-\x06\ue000-\uf8ff]")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Bytes that are not UTF-8 nearly always come from Windows' "ANSI". The first may come late in a stream.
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
        # Asked about all encodings at once, the library takes short texts such as "Café" for UTF-16.
        is_wide = start.count(0) > min(2, len(start) / 16) or start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        if start.startswith(codecs.BOM_UTF8) or not (is_wide or start.startswith(b"%PDF-")):
            return "utf-8-sig"
        from charset_normalizer import from_bytes

        sample = start[: len(start) // 2 * 2]
        sample = HALF_A_CHARACTER.sub(b"", sample) if len(start) == BLOCK else sample
        matches = from_bytes(sample, cp_isolation=WIDE_ENCODINGS, threshold=100)  # symbols alone are text too
        if texts := [match for match in matches if is_wide and (match.bom or not NOT_TEXT.search(str(match)))]:
            return min(texts, key=lambda match: (not match.bom, len(match.output()))).encoding
        raise FirstwordError(f"{self._name} is not a text file; save it as plain text")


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
