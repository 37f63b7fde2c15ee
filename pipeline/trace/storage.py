"""Reads and appends to trace files."""

import codecs
import io
import json
import os
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.records import VERSION, VERSION_KEY, Record, decode, encode

logger = get_logger(__name__)

OPENING = f'{{"{VERSION_KEY}"'
MOST_WAITING = 1_000  # turns
EXIT_WITHIN_S = 2.0
LONG_LINE = 2**24  # more is read only of a turn, since another kind of file may have no line ends


class TraceWriter:
    """Appends each turn in one write, so that several programs can share a file."""

    def __init__(self, path: str | os.PathLike[str], *, text: bool = True) -> None:
        self._path, self._text = Path(path).expanduser(), text
        self._failing = False
        try:
            self._mid_line = self._path.is_file() and self._ends_mid_line()
            self._file = self._path.open("ab", buffering=0)
        except OSError as error:
            raise FirstwordError(f"cannot write the trace {path} ({error.strerror}); give it another path") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def write(self, record: Record) -> None:
        """A full disk is warned of, and does not end the conversation."""
        line = json.dumps(encode(record, text=self._text), separators=(",", ":"))
        data = (("\n" if self._mid_line else "") + line + "\n").encode()
        try:
            while data:
                data, self._mid_line = data[self._file.write(data) :], True
            self._mid_line = self._failing = False
        except OSError as error:
            if not self._failing:
                logger.warning("Turns are missing from the trace %s (%s); free some space", self._path, error.strerror)
            self._failing = True

    def _ends_mid_line(self) -> bool:
        with self._path.open("rb") as file:
            lines = iter(lambda: file.readline(LONG_LINE).decode("utf-8-sig", "replace"), "")
            first = next((line.strip() for line in lines if line.strip()), None)
            if first is None:
                return False
            if _parsed(first, self._path) is None and not _is_cut_off(first):
                raise FirstwordError(f"{self._path} holds something other than a trace; give the trace another path")
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"


class BackgroundWriter:
    """Appends from a thread, so that a slow or broken disk neither delays nor fails the program that is traced."""

    def __init__(self, path: str | os.PathLike[str], *, text: bool = True) -> None:
        self._path, self._text = Path(os.path.expanduser(path)).absolute(), text  # noqa: PTH111 - this never raises
        self._waiting: deque[Record] = deque(maxlen=MOST_WAITING)
        self._lock = threading.Lock()
        self._writing = self._failing = False

    def write(self, record: Record) -> None:
        with self._lock:
            self._waiting.append(record)
            if not self._writing:
                thread = threading.Thread(target=self._write_all, name="firstword-trace", daemon=True)
                thread.start()
                self._writing = True
                # The program's exit waits for this second thread, and so for the disk, but not for ever.
                threading.Thread(target=thread.join, args=(EXIT_WITHIN_S,), daemon=False).start()

    def _write_all(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._writing = False
                    return
                record = self._waiting.popleft()
            try:
                with TraceWriter(self._path, text=self._text) as trace:
                    trace.write(record)
                self._failing = False
            except Exception as error:
                if not self._failing:
                    logger.warning("Turns are missing from the trace: %s", describe(error))
                self._failing = True


def read_trace(path: str | os.PathLike[str]) -> Iterator[Record]:
    """The turns of a trace, one at a time. Lines that are cut off or damaged are left out, with a warning."""
    turns = damaged = first_damaged = 0
    is_trace = False
    for number, text in _lines(path):
        line = _parsed(text, path)
        is_trace = is_trace or line is not None or _is_cut_off(text)
        try:
            record = decode(line or {})
        except ValueError:
            damaged, first_damaged = damaged + 1, first_damaged or number
        else:
            turns += 1
            yield record
    if damaged and not is_trace:
        raise _not_a_trace(path)
    if not turns:
        state = "holds no whole turn" if damaged else "is empty"
        raise FirstwordError(f"the trace {path} {state}; save some turns with --trace FILE")
    if damaged:
        which = f"line {first_damaged}" if damaged == 1 else f"{damaged} lines, from line {first_damaged},"
        logger.warning("Left out %s of %s: cut off or damaged", which, path)


def _lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    try:
        with Path(path).expanduser().open("rb") as file:
            wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # as PowerShell redirects
            text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8", "replace")
            for number, line in enumerate(iter(lambda: text.readline(LONG_LINE), ""), 1):
                if len(line) == LONG_LINE and line[-1] != "\n":
                    if VERSION_KEY not in line:
                        raise _not_a_trace(path)
                    line += text.readline()
                if line := line.lstrip("\ufeff").strip():
                    yield number, line
    except OSError as error:
        raise FirstwordError(f"cannot read {path} ({error.strerror}); check the path") from error


def _parsed(text: str, path: str | os.PathLike[str]) -> dict[str, Any] | None:
    try:
        line = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(line, dict) or VERSION_KEY not in line:
        return None
    if line[VERSION_KEY] not in (VERSION, str(VERSION)):
        raise FirstwordError(
            f"{path} has trace format {line[VERSION_KEY]!r}, and this firstword knows format {VERSION}; "
            "upgrade firstword"
        )
    return line


def _not_a_trace(path: str | os.PathLike[str]) -> FirstwordError:
    return FirstwordError(f"{path} is not a trace; save one with --trace FILE, or give prompts with --prompts")


def _is_cut_off(text: str) -> bool:
    return text.startswith(OPENING) or OPENING.startswith(text)
