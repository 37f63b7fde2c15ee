"""Files that hold every turn: CSV, Perfetto's trace format and the sound. Each is written as the turns come."""

import csv
import io
import json
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, TypeAlias

from firstword.agent.profile.summary import Clip, failure
from firstword.pipeline.audio.file import FileSink, Writer, writing
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.waterfall import waterfall

Export: TypeAlias = Callable[[Record, Clip | None], None]

TEXT_COLUMNS = ("prompt", "reply", "heard")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole, and only if it holds something."""
    target = path.resolve()
    if target.is_dir():
        raise FirstwordError(f"cannot write {path}: it is a folder; name a file")
    in_place = path.exists() and not path.is_file()  # a pipe or a device
    draft = path if in_place else target.with_name(f".firstword-{secrets.token_hex(4)}.part")
    try:
        if target.is_file():
            target.open("ab").close()
        with draft.open("wb") as file:
            yield file
        if not in_place and draft.stat().st_size:
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FirstwordError(f"cannot write {path} ({error.strerror}); give another path") from error
    finally:
        if not in_place and os.path.lexists(draft):
            draft.unlink()


@contextmanager
def csv_export(path: Path) -> Iterator[Export]:
    """A row for each turn. The rows wait on disk, since the header must name every wait that any turn had."""
    columns: dict[str, None] = {}
    waits: dict[str, None] = {}
    with replacing(path) as file, tempfile.TemporaryFile("w+") as rows:

        def add(record: Record, _: Clip | None) -> None:
            turn = record.turn
            waits.update(dict.fromkeys(turn.waits))
            row = {
                "started": datetime.fromtimestamp(record.turn.started, UTC).isoformat(),
                "variant": record.variant,
                **{name: getattr(turn, name) for name in (*TEXT_COLUMNS, "cold", "interrupted")},
                "error": failure(record),
                "ttfaw_ms": turn.ttfaw_ms,
                "stall_ms": turn.stall_ms,
                "last_sample_ms": record.last_sample_ms,
            }
            call = asdict(record.call) if record.call else {}
            row |= {"call" if name == "name" else name: value for name, value in call.items()}
            columns.update(dict.fromkeys(row))
            print(json.dumps([row, turn.waits]), file=rows)

        yield add
        rows.seek(0)
        text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")  # Excel needs the BOM
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        for number, (row, times) in enumerate(map(json.loads, rows)):
            if number == 0:
                writer.writerow([*columns, *(f"wait_{name}_ms" for name in waits)])
            writer.writerow([*(_inert(row.get(name)) for name in columns), *map(times.get, waits)])
        text.detach()


def _inert(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@＝＋－＠")) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell


@contextmanager
def perfetto_export(path: Path) -> Iterator[Export]:
    """Trace Event JSON. Each variant is a process, with a track for the waits, the tokens and each stage."""
    processes: dict[str, int] = {}
    tracks: dict[tuple[int, str], int] = {}
    origin: float | None = None
    with replacing(path) as file:

        def emit(**event: object) -> None:
            file.write(b",\n" + json.dumps(event).encode())

        def place(variant: str, track: str) -> dict[str, int]:
            if variant not in processes:
                processes[variant] = len(processes) + 1
                emit(ph="M", name="process_name", pid=processes[variant], args={"name": variant or "firstword"})
            if (key := (processes[variant], track)) not in tracks:
                tracks[key] = len(tracks) + 1
                emit(ph="M", name="thread_name", pid=key[0], tid=tracks[key], args={"name": track})
            return {"pid": key[0], "tid": tracks[key]}

        def add(record: Record, _: Clip | None) -> None:
            nonlocal origin
            if origin is None:
                origin = record.turn.started + min([0, *(span.start_ms for span in record.turn.spans)]) / 1000
                file.write(b'{"displayTimeUnit": "ms", "traceEvents": [\n{"ph": "M", "name": "firstword", "pid": 1}')
            turn, zero = record.turn, round((record.turn.started - origin) * 1e6)

            def piece(track: str, name: str, start_ms: float, end_ms: float, **args: object) -> None:
                start, end = round(start_ms * 1000), round(end_ms * 1000)
                emit(ph="X", name=name, ts=zero + start, dur=end - start, args=args, **place(record.variant, track))

            title = "first audible word" if turn.ttfaw_ms is not None else "nothing audible"
            piece("turns", title, 0, turn.ttfaw_ms or 0, prompt=turn.prompt, reply=turn.reply, error=turn.error)
            for span in waterfall(turn.waits):
                piece("waits", *span)
            for ms, token in turn.tokens:
                emit(
                    ph="i", s="t", name=token or "token", ts=zero + round(ms * 1000), **place(record.variant, "tokens")
                )
            for span in turn.spans:
                piece(f"stage: {span.name}", *span)

        yield add
        if origin is not None:
            file.write(b"\n]}\n")


@contextmanager
def sound_export(path: Path) -> Iterator[Export]:
    """All the turns, one after another, at the first one's sample rate."""
    FileSink(path).check()
    write: Writer | None = None
    rate = 0
    with replacing(path) as file, ExitStack() as stack:

        def add(_: Record, clip: Clip | None) -> None:
            nonlocal write, rate
            if clip is None:
                return
            if write is None:
                rate = clip.sample_rate
                write = stack.enter_context(writing(file, path.suffix, rate))
            write(resampled(clip, rate).samples)

        yield add


def resampled(clip: Clip, sample_rate: int) -> Clip:
    import soxr

    if clip.sample_rate == sample_rate:
        return clip
    return Clip(soxr.resample(clip.samples, clip.sample_rate, sample_rate), sample_rate)
