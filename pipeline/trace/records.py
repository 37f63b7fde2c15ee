"""The trace format: JSON Lines, one turn to a line, each line complete in itself.

Version 1 must always open. Keys may be added to it, since readers ignore those that they do not know;
renaming one, or changing what it means, takes a new version.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from firstword.pipeline.trace.marks import Span
from firstword.pipeline.trace.turn import Turn, rounded

VERSION_KEY = "firstword_trace"
VERSION = 1
LONGEST_MS = 1e12  # thirty years; sums and charts of such times cannot overflow
WITHHELD = "failed; the trace leaves out the error's text"


@dataclass(kw_only=True)
class CallTurn:
    """What is known only of a turn that was heard from outside, in a recording or a call."""

    name: str = ""
    """Of the recording or the call."""
    at_ms: float = 0.0
    """Where in it the caller's speech ended."""
    talk_over_ms: float = 0.0
    """How long the agent spoke before the caller had finished."""
    stop_ms: float | None = None
    """How long the agent went on once the caller had interrupted this answer."""
    filler_ms: float | None = None
    """When a filler was first audible, if one came before the answer."""
    filler: str = ""


@dataclass
class Record:
    """A turn, with how it was run."""

    turn: Turn
    settings: dict[str, Any] = field(default_factory=dict)
    variant: str = ""
    """The ladder step or the compared setting that it belongs to."""
    round: str = ""
    """Shared by the turns of a comparison that answered the same prompt, one after another."""
    last_sample_ms: float | None = None
    """When the voice gave its last sample, if the voice was profiled alone."""
    call: CallTurn | None = None


def encode(record: Record, *, text: bool) -> dict[str, Any]:
    turn = record.turn
    line: dict[str, Any] = {
        VERSION_KEY: VERSION,
        "started": datetime.fromtimestamp(turn.started, UTC).isoformat(),
        "ttfaw_ms": turn.ttfaw_ms,
        "waits": turn.waits,
        "stall_ms": turn.stall_ms,
        "first_byte_ms": turn.first_byte_ms,
        "cold": turn.cold,
        "interrupted": turn.interrupted,
        "error": turn.error and (turn.error if text else WITHHELD),  # an error may quote the prompt
        "settings": {name: value for name, value in record.settings.items() if text or name != "pronunciations"},
    }
    line |= {key: value for key in ("variant", "round", "last_sample_ms") if (value := getattr(record, key))}
    line |= {key: True for key in ("cached", "estimated") if getattr(turn, key)}
    line |= {key: value for key in ("speculations", "usage") if (value := getattr(turn, key))}
    if record.call:  # a recording is often named for the caller's number
        line["call"] = asdict(record.call) | ({} if text else {"name": "", "filler": ""})
    if text:
        line |= {"prompt": turn.prompt, "reply": turn.reply, "heard": turn.heard}
    line["tokens"] = [[ms, token if text else ""] for ms, token in turn.tokens]
    line["spans"] = [[name, rounded(start), rounded(end)] for name, start, end in turn.spans]
    return line


def decode(line: dict[str, Any]) -> Record:
    """Raises ValueError if a key that we know holds the wrong kind of value."""
    try:
        json.dumps(line.get("settings"), allow_nan=False)  # they are printed again, as JSON
        turn = Turn(
            prompt=str(line.get("prompt") or ""),
            reply=str(line.get("reply") or ""),
            heard=str(line.get("heard") or ""),
            ttfaw_ms=_optional_ms(line["ttfaw_ms"]),
            waits={name: _ms(ms) for name, ms in (line.get("waits") or {}).items()},
            stall_ms=_ms(line.get("stall_ms") or 0),
            first_byte_ms=_optional_ms(line.get("first_byte_ms")),
            cold=bool(line.get("cold")),
            cached=bool(line.get("cached")),
            estimated=bool(line.get("estimated")),
            speculations=int(line.get("speculations") or 0),
            usage={name: _ms(amount) for name, amount in (line.get("usage") or {}).items()},
            interrupted=bool(line.get("interrupted")),
            error=str(line["error"]) if line.get("error") else None,
            started=datetime.fromisoformat(line["started"]).astimezone(UTC).timestamp(),
            tokens=[(_ms(token[0]), str(token[1])) for token in line.get("tokens") or ()],
            spans=[Span(str(span[0]), _ms(span[1]), _ms(span[2])) for span in line.get("spans") or ()],
        )
        return Record(
            turn,
            settings=dict(line.get("settings") or {}),
            variant=str(line.get("variant") or ""),
            round=str(line.get("round") or ""),
            last_sample_ms=_optional_ms(line.get("last_sample_ms")),
            call=_call_turn(line["call"]) if line.get("call") else None,
        )
    except (TypeError, LookupError, AttributeError, OverflowError, OSError, RecursionError) as error:
        raise ValueError(error) from error


def _call_turn(call: dict[str, Any]) -> CallTurn:
    return CallTurn(
        name=str(call.get("name") or ""),
        at_ms=_ms(call.get("at_ms") or 0),
        talk_over_ms=_ms(call.get("talk_over_ms") or 0),
        stop_ms=_optional_ms(call.get("stop_ms")),
        filler_ms=_optional_ms(call.get("filler_ms")),
        filler=str(call.get("filler") or ""),
    )


def _ms(value: Any) -> float:
    if not abs(ms := float(value)) <= LONGEST_MS:
        raise ValueError(f"{value} is not a time")
    return ms if abs(ms) > 1 / LONGEST_MS else 0.0


def _optional_ms(value: Any) -> float | None:
    return None if value is None else _ms(value)


def without_credentials(spec: str) -> str:
    """A backend's name, less the parts of a URL that may hold a key."""
    if "://" not in spec:
        return spec
    return re.split(r"[?#]", re.sub(r"://.*@", "://", spec))[0]
