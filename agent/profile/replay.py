"""Plays a trace's tokens again at their recorded pace, in place of an LLM."""

import json
import os
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import anyio

from firstword.agent.backends import listed
from firstword.pipeline.contracts import Message
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import read_trace

logger = get_logger(__name__)

MOST_TURNS = 1_000
REPLAYED_SETTINGS = ("voice", "speed", "precision", "chunking", "stream_audio", "buffer_ms", "pronunciations")


class ReplayedLLM:
    """Gives the tokens of the turn that was last cued."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self.cue(0)

    def cue(self, number: int) -> None:
        self._turn = self._records[number].turn

    async def __call__(self, messages: list[Message], /) -> AsyncIterator[str]:
        # Loading is not part of the LLM's pace: a replay that is cold does its own.
        start = anyio.current_time() - self._turn.waits.get("load", 0.0) / 1000
        for ms, text in self._turn.tokens:
            await anyio.sleep_until(start + ms / 1000)
            yield text


def replayable(path: Path, most: int | None) -> list[Record]:
    """The trace's latest whole turns, of those that ran under the same settings as its last."""
    groups: dict[str, deque[Record]] = defaultdict(lambda: deque(maxlen=most or MOST_TURNS))
    total, last = 0, None
    for record in read_trace(path):
        total += 1
        if not record.turn.error and any(text.strip() for _, text in record.turn.tokens):
            record.turn.spans = []
            last = json.dumps([record.variant, record.settings], sort_keys=True)
            groups[last].append(record)
    if last is None:
        raise FirstwordError(
            f"{path} holds no reply text to replay; record turns that succeed, without --no-trace-text"
        )
    records = list(groups[last])
    if len(records) < min(total, most or total):
        logger.warning(
            "Replaying the last %d of %d turns: those with text, no error, and the last one's settings",
            *(len(records), total),
        )
    return records


def recorded_settings(record: Record, given: dict[str, Any]) -> dict[str, Any]:
    """The recorded settings that no flag or variable replaces. A config file replaces them all."""
    if given.get("config") or os.environ.get("FIRSTWORD_CONFIG"):
        return {}
    settings = {
        name: value
        for name, value in record.settings.items()
        if name in REPLAYED_SETTINGS and given.get(name) is None and not os.environ.get(f"FIRSTWORD_{name.upper()}")
    }
    # Opening someone's trace must not import the module, or call the server, that it names.
    voice = settings.get("voice", "piper")
    if any(str(spec).partition(":")[0] != "piper" for spec in listed(voice)):
        raise FirstwordError(f"the trace was recorded with the voice {voice!r}; name that one or another with --voice")
    return settings
