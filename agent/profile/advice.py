"""Says what to fix first, from the waits that were measured and the settings that they were measured under."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from firstword.agent.profile.fixes import Fix, fix_for
from firstword.agent.profile.summary import Summary

NOTABLE_GROWTH = 0.1  # of the median TTFAW
NOTABLE_SHARE = 0.2
SLOW_STOP_MS = 700  # people give way within about half a second


@dataclass
class Advice:
    about: Literal["p50", "slowest", "next", "stalls", "talk_over", "stop"]
    wait: str | None
    setting: str | None
    text: str


def advise(summary: Summary) -> list[Advice]:
    stalls = [_on_stalls(summary)] if summary.main.stalls.any() else []
    return [*_on_waits(summary), *stalls, *_on_turn_taking(summary)]


def _on_waits(summary: Summary) -> list[Advice]:
    timings, given = summary.main, set[Fix]()
    if not timings.names:
        return []

    def remedy(wait: str) -> str:
        """Each is given only once."""
        fix = fix_for(wait, summary)
        text = "" if fix in given else f" {fix.text}"
        given.add(fix)
        return text

    usual = timings.median_waits()
    first = _largest(usual)
    advice = [Advice("p50", first, fix_for(first, summary).setting, f"At p50, {_share(first, usual)}.{remedy(first)}")]
    if len(timings) > 1 and len(usual) > 1:
        slow = timings.slowest_waits()
        largest = _largest(slow)
        text = f"In the slowest turns, {_share(largest, slow)}.{remedy(largest)}"
        growth = {name: slow[name] - usual[name] for name in slow}
        grown = _largest(growth)
        if grown != largest and growth[grown] > NOTABLE_GROWTH * sum(usual.values()):
            text += f" What sets them apart is {grown}, {growth[grown]:,.0f} ms longer than at p50.{remedy(grown)}"
        advice.append(Advice("slowest", largest, fix_for(largest, summary).setting, text))
    for name in sorted(usual, key=usual.__getitem__, reverse=True):
        if usual[name] > NOTABLE_SHARE * sum(usual.values()) and (fix := fix_for(name, summary)) not in given:
            advice.append(Advice("next", name, fix.setting, f"Next is {name}: {usual[name]:,.0f} ms. {fix.text}"))
            break
    return advice


def _on_stalls(summary: Summary) -> Advice:
    stalls = summary.main.stalls
    text = f"{np.count_nonzero(stalls):,} of {len(stalls):,} turns stalled, the worst for {stalls.max():,.0f} ms. "
    if summary.settings.get("chunking") == "early":
        return Advice("stalls", None, "chunking", text + "To start later but with more in hand: --chunking sentence.")
    setting = "voice" if "chunking" in summary.settings else None
    return Advice("stalls", None, setting, text + "The voice or the LLM falls behind speech: use a faster one.")


def _on_turn_taking(summary: Summary) -> list[Advice]:
    advice, taking = [], summary.turn_taking
    if count := taking.talked_over:
        text = f"The agent talked over the caller in {count:,} of {summary.turns:,} turns. "
        text += "Have it wait longer in a pause, or judge the end of a turn with a model."
        advice.append(Advice("talk_over", None, None, text))
    if taking.stops and (ms := float(np.median(taking.stops))) > SLOW_STOP_MS:
        text = f"When interrupted, the agent goes on for {ms:,.0f} ms at p50. "
        text += "Have it stop on less speech, and clear the audio that it has already sent."
        advice.append(Advice("stop", None, None, text))
    return advice


def _largest(waits: dict[str, float]) -> str:
    return max(waits, key=waits.__getitem__)


def _share(name: str, waits: dict[str, float]) -> str:
    if len(waits) == 1:
        return f"the only wait is {name}: {waits[name]:z,.0f} ms"
    return f"the longest wait is {name}: {waits[name]:z,.0f} of {sum(waits.values()):z,.0f} ms"
