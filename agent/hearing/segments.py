"""Transcribes a recording of any length a segment at a time, without keeping live speakers waiting."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import anyio
import numpy as np
from anyio.lowlevel import RunVar
from numpy.typing import NDArray

from firstword.agent.hearing.detector import OVER_FLOOR, UNDER_PEAK
from firstword.agent.hearing.speech_buffer import transcript
from firstword.agent.hearing.transcribers import SAMPLE_RATE, Transcriber, Whisper
from firstword.agent.hearing.transcribers.pieces import TICK, pieces
from firstword.pipeline.contracts import Samples

LONGEST_S = 20  # few sentences are cut, and a service gets few requests
LONGEST_CAPTION_S = 10
PAUSE_TICKS = 30  # 0.6 s, at which a caption ends
SILENT = 1e-4
PROMPT_S = 10  # audio up to this long is someone's turn, and they are waiting as a caller would
PATIENCE = 10  # times `timeout_s`, for work that gives way to all other

_one_at_a_time: RunVar[anyio.Lock] = RunVar("background_transcription")


class Segment(NamedTuple):
    samples: Samples
    start: float
    """Where its sound begins in the recording. The samples also hold the quiet on both sides."""
    end: float
    until: float
    """Where its samples end."""


def segments(blocks: Iterable[Samples], *, captions: bool = False) -> Iterator[Segment]:
    """All of the audio, cut where it is quietest. With `captions` the segments are short, and end at pauses."""
    longest_s = LONGEST_CAPTION_S if captions else LONGEST_S
    blocks, unread, offset = iter(blocks), np.zeros(0, np.float32), 0
    while True:
        parts, length = [unread], len(unread)
        while length <= longest_s * SAMPLE_RATE and (block := next(blocks, None)) is not None:
            parts.append(block)
            length += len(block)
        if not length:
            return
        unread = np.concatenate(parts) if len(parts) > 1 else unread
        samples = next(pieces(unread, longest_s))
        loud = _loud_ticks(samples)
        if captions and len(pauses := np.flatnonzero(np.diff(loud) > PAUSE_TICKS)):
            samples = samples[: (loud[pauses[0]] + loud[pauses[0] + 1]) // 2 * TICK]
            loud = loud[: pauses[0] + 1]
        start, end = (int(loud[0]) * TICK, int(loud[-1] + 1) * TICK) if len(loud) else (0, len(samples))
        yield Segment(samples, *((offset + at) / SAMPLE_RATE for at in (start, end, len(samples))))
        unread, offset = unread[len(samples) :], offset + len(samples)


async def words_of(segment: Segment, transcriber: Transcriber, timeout_s: float) -> str:
    if np.abs(segment.samples).max() < SILENT:  # a service would charge for it, and might make words up
        return ""
    if segment.until <= PROMPT_S or not isinstance(transcriber, Whisper):
        return await transcript(transcriber, segment.samples, timeout_s)
    if (lock := _one_at_a_time.get(None)) is None:
        _one_at_a_time.set(lock := anyio.Lock())
    async with lock:  # each insists on a step now and then, and many together would leave an LLM none
        return await transcript(transcriber.in_background, segment.samples, PATIENCE * timeout_s)


def _loud_ticks(samples: Samples) -> NDArray[np.intp]:
    levels = np.sqrt(np.square(samples[: len(samples) // TICK * TICK]).reshape(-1, TICK).mean(axis=1))
    if not len(levels):
        return np.zeros(0, np.intp)
    floor, peak = np.percentile(levels, 5), levels.max()
    return np.flatnonzero(levels > min(max(OVER_FLOOR * floor, UNDER_PEAK * peak), peak / 2))
