"""The sentences that the terminal and the report both say."""

import re
import statistics
from typing import Any

from firstword.agent.profile.results import Findings
from firstword.pipeline.trace import Turn

OUTPUTS = {
    "simulated": "Played on the simulated timeline, with no device delay",
    "device": "Played on the real device",
    "trace": "Read from a trace",
    "recording": "Heard in a recording, from the caller's last sample of speech",
    "call": "Heard by calling, on a simulated speaker with no device delay",
}


def ms(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.1f}"


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def turn_count(figures: Findings) -> str:
    cold = figures["cold"]["ttfaw_ms"]["n"] if figures["cold"] else 0
    counts = [f"{figures['turns']:,} turn{'s' * (figures['turns'] != 1)}", f"{figures['failed']:,} failed"]
    others = {"cold": cold, "interrupted": figures["interrupted"], "talked over": figures.get("talked_over")}
    return ", ".join(counts + [f"{count:,} {kind}" for kind, count in others.items() if count])


def call_summary(turns: list[Turn]) -> str:
    times = [turn.ttfaw_ms for turn in turns if turn.ttfaw_ms is not None]
    said = [f"{len(turns):,} turn{'s' * (len(turns) != 1)}"]
    said += [f"{'p50 ' * (len(times) > 1)}{ms(statistics.median(times))} ms"] if times else []
    return ", ".join(said + [f"{failed:,} failed" for failed in [sum(bool(turn.error) for turn in turns)] if failed])


def remarks(turn: dict[str, Any]) -> str:
    """What befell a turn of a call, other than its wait."""
    times = {
        "talked over the caller for": turn["talk_over_ms"] or None,
        "a filler after": turn["filler_ms"],
        "stalled for": turn["stall_ms"] or None,
        "interrupted, and stopped after": turn["stop_ms"],
    }
    said = [f"{what} {ms(time)} ms" for what, time in times.items() if time is not None]
    return "; ".join([*said, *filter(None, [turn["error"]])])


def advice(figures: Findings, said: set[str]) -> list[str]:
    """A variant's advice, less the remedies that have been `said` of an earlier one."""
    texts = []
    for each in figures["advice"]:
        finding, *rest = re.split(r"(?<=\.) (?=[A-Z])", each["text"])
        texts.append(" ".join([finding, *(sentence for sentence in rest if sentence not in said)]))
        said.update(rest)
    return texts


def gap(figures: Findings) -> str | None:
    if not figures["inference_ms"] or "source" in figures["settings"]:  # another's tts wait includes its network
        return None
    ttfaw, inference = figures["ttfaw_ms"]["p50"], figures["inference_ms"]["p50"]
    return f"At p50 the voice model works for {ms(inference)} ms, and the listener waits {ms(ttfaw)} ms."


def ladder_gain(findings: Findings) -> str | None:
    p50s = {step["name"]: step["ttfaw_ms"]["p50"] for step in findings.get("ladder", ()) if step["ttfaw_ms"]}
    warmed, early = p50s.get("warmed"), p50s.get("early start")
    if not warmed or not early:
        return None
    return f"At p50 the warmed step takes {warmed / early:.1f} times as long as the early start."


def rows(figures: Findings) -> list[tuple[str, dict[str, float]]]:
    """The lines that stand below the waits in a table of percentiles."""
    cold = figures["cold"] and figures["cold"]["ttfaw_ms"]
    named = {
        "first audible word": figures["ttfaw_ms"],
        "voice inference": None if "source" in figures["settings"] else figures["inference_ms"],
        "last sample": figures.get("last_sample_ms"),
        "stalls": figures["stall_ms"],
        "first filler": figures.get("filler_ms"),
        "talking over": figures["talk_over_ms"] if figures.get("talked_over") else None,
        "time to stop": figures.get("stop_ms"),
        "cold turns": cold if cold != figures["ttfaw_ms"] else None,
    }
    return [(name, stats) for name, stats in named.items() if stats]
