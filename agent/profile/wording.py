"""The sentences that the terminal and the report both say."""

from firstword.agent.profile.results import Findings

OUTPUTS = {
    "simulated": "Played on the simulated timeline, with no device delay",
    "device": "Played on the real device",
    "trace": "Read from a trace",
}


def ms(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"


def turn_count(figures: Findings) -> str:
    cold = figures["cold"]["ttfaw_ms"]["n"] if figures["cold"] else 0
    counts = [f"{figures['turns']:,} turn{'s' * (figures['turns'] != 1)}", f"{figures['failed']:,} failed"]
    counts += [
        f"{count:,} {kind}" for kind, count in (("cold", cold), ("interrupted", figures["interrupted"])) if count
    ]
    return ", ".join(counts)


def gap(figures: Findings) -> str | None:
    if not figures["inference_ms"]:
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
        "voice inference": figures["inference_ms"],
        "last sample": figures.get("last_sample_ms"),
        "stalls": figures["stall_ms"],
        "cold turns": cold if cold != figures["ttfaw_ms"] else None,
    }
    return [(name, stats) for name, stats in named.items() if stats]
