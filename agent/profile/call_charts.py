"""What the report shows of a call: its two lanes of sound, and each turn's audio."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from firstword.agent.profile.charts import Axis
from firstword.agent.profile.recordings.audio_file import RATE, AudioFile
from firstword.agent.profile.recordings.turns import STALL_S
from firstword.agent.profile.summary import badness, listed
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.records import CallTurn, Record

ROW_S = 30
POINTS_A_SECOND = 20
MOST_ROWS = 300  # two and a half hours
MOST_PLAYED = 500  # browsers make no more than a thousand players
BEFORE_S, AFTER_S, LONGEST_CLIP_S = 4.0, 8.0, 30.0


@dataclass
class HeardCall:
    records: list[Record]
    path: Path
    caller: int = 0


class Gap(NamedTuple):
    box: str
    label: str
    kind: str
    turn: int


@dataclass
class Row:
    start_s: float
    caller: str
    """The outline of each side's sound, as an SVG path."""
    agent: str
    gaps: list[Gap] = field(default_factory=list)


@dataclass
class ShownTurn:
    number: int
    record: Record
    call: CallTurn
    audio: tuple[str, bytes] | None = None


@dataclass
class ShownCall:
    name: str
    variant: str
    turns: list[ShownTurn]
    rows: list[Row] = field(default_factory=list)


def shown_calls(calls: Sequence[HeardCall]) -> list[ShownCall]:
    """Past the limits, the first calls keep their lanes, and the worst turns their audio."""
    every = [record for call in calls for record in call.records]
    played = {id(record) for record in sorted(every, key=lambda record: -badness(listed(record)))[:MOST_PLAYED]}
    shown, number, rows_left = [], 0, MOST_ROWS
    for call in calls:
        turns = [ShownTurn(n, each, each.call) for n, each in enumerate(call.records, number + 1) if each.call]
        number += len(turns)
        shown.append(ShownCall(turns[0].call.name, turns[0].record.variant, turns))
        try:
            audio = AudioFile(call.path)
            shown[-1].rows = _rows(audio, call.caller, turns, rows_left)
            for turn in turns:
                turn.audio = _clip(audio, turn) if id(turn.record) in played else None
        except FirstwordError:  # the call never began, or its file is damaged from here on
            pass
        rows_left -= len(shown[-1].rows)
    return shown


def encoded(samples: NDArray[np.float32], rate: int) -> tuple[str, bytes]:
    """A media type, and sound that a browser plays."""
    form, kind = ("MP3", "mpeg") if "MP3" in soundfile.available_formats() else ("WAV", "wav")
    file = io.BytesIO()
    soundfile.write(file, np.clip(np.nan_to_num(samples), -1, 1), rate, format=form)
    return f"audio/{kind}", file.getvalue()


def _clip(audio: AudioFile, turn: ShownTurn) -> tuple[str, bytes] | None:
    """From the end of the request to the start of the answer, and on through any stall or interruption."""
    spans, at = turn.record.turn.spans, turn.call.at_ms / 1000
    first, last = min(span.start_ms for span in spans) / 1000, max(span.end_ms for span in spans) / 1000
    if not turn.record.turn.stall_ms and not turn.record.turn.interrupted:
        last = min(last, (turn.record.turn.ttfaw_ms or 0) / 1000 + AFTER_S)
    start = max(0.0, at + max(first, -LONGEST_CLIP_S / 2 if turn.call.talk_over_ms else -BEFORE_S) - 0.2)
    sound = audio.excerpt(start, min(at + (last + 0.3 if last else BEFORE_S), start + LONGEST_CLIP_S))
    return encoded(sound.sum(axis=0), RATE) if sound.size else None


def _rows(audio: AudioFile, caller: int, turns: Sequence[ShownTurn], most: int) -> list[Row]:
    levels = _levels(audio, most * ROW_S)
    step = ROW_S * POINTS_A_SECOND
    above, below = levels[caller], levels[1 - caller]
    rows = [
        Row(start / POINTS_A_SECOND, _outline(above[start : start + step]), _outline(below[start : start + step]))
        for start in range(0, min(levels.shape[1], most * step), step)
    ]
    for turn in turns:
        for start, end, label, kind in (_gap(turn), *_stalls(turn)):
            for row in rows[max(0, int(start // ROW_S)) : int(end // ROW_S) + 1]:
                box = Axis(row.start_s, row.start_s + ROW_S, 1).box(start, end)
                is_middle = row.start_s <= (start + end) / 2 < row.start_s + ROW_S
                row.gaps.append(Gap(box, label if is_middle else "", kind, turn.number))
    return rows


def _gap(shown: ShownTurn) -> tuple[float, float, str, str]:
    turn, at = shown.record.turn, shown.call.at_ms / 1000
    if turn.ttfaw_ms is not None:
        kind = "flawed" if shown.call.talk_over_ms else "wait"
        return at, at + turn.ttfaw_ms / 1000, f"{turn.ttfaw_ms:,.0f}", kind
    if turn.error:
        return at, at + 2, "none", "flawed"
    return at - shown.call.talk_over_ms / 1000, at, "cut in", "flawed"


def _stalls(shown: ShownTurn) -> list[tuple[float, float, str, str]]:
    at = shown.call.at_ms
    speech = [span for span in shown.record.turn.spans if span.name == "agent"]
    gaps = [((at + one.end_ms) / 1000, (at + other.start_ms) / 1000) for one, other in itertools.pairwise(speech)]
    return [(start, end, "", "flawed") for start, end in gaps if end - start >= STALL_S]


def _levels(audio: AudioFile, seconds: float) -> NDArray[np.int64]:
    """For each side, from 0 to 10 by how near each moment is to the loudest."""
    size, rest, found = RATE // POINTS_A_SECOND, np.zeros((2, 0), np.float32), [np.zeros((2, 0))]
    for block in audio.blocks() if seconds > 0 else ():
        rest = np.concatenate([rest, block], axis=1)
        whole = rest.shape[1] // size * size
        found.append(rest[:, :whole].reshape(2, whole // size, size).std(axis=2))
        rest, seconds = rest[:, whole:], seconds - block.shape[1] / RATE
        if seconds <= 0:
            break
    heights = np.concatenate(found, axis=1)
    levels: NDArray[np.int64] = np.rint(10 * heights / heights.max(initial=0.01)).astype(np.int64)
    return levels


def _outline(levels: NDArray[np.int64]) -> str:
    return "".join(f"M{x} -{level}v{2 * level}" for x, level in enumerate(levels.tolist()) if level)
