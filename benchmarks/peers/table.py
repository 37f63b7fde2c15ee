"""Writes the results of one run as Markdown."""

import os
import platform
import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from paced_llm import FIRST_TOKEN_S, TOKEN_S
from rows import TITLES, Row

FIRST_TOKEN_MS = FIRST_TOKEN_S * 1000
RIVALS = ("realtimetts:tuned", "realtimetts:eager")
COLUMNS = [
    *("System", "Mode", "Speaks from", "TTFAW p50 / p95, ms", "Added wait p50 / p95, ms"),
    *("Stall p95 / max, ms", "Replies spoken completely"),
]


@dataclass(frozen=True)
class Result:
    row: Row
    version: str = ""
    turns: list[dict[str, Any]] = field(default_factory=list)
    refused_hosts: list[str] = field(default_factory=list)
    failure: str = ""

    def percentiles(self, key: str, *ranks: int) -> list[float]:
        return [float(value) for value in np.percentile([turn[key] for turn in self.turns], ranks)]

    def added_wait(self) -> list[float]:
        return [ms - FIRST_TOKEN_MS for ms in self.percentiles("ttfaw_ms", 50, 95)]


def markdown(results: list[Result], voice: str) -> str:
    lines = [COLUMNS, ["---"] * len(COLUMNS), *map(_cells, results)]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    notes = "\n".join(f"- {note}" for note in [*_ratios(results), *_own_reports(results), *_problems(results)])
    return "\n\n".join(filter(None, [table, notes, _conditions(voice)])) + "\n"


def _cells(result: Result) -> list[str]:
    row = result.row
    names = [f"{TITLES[row.system]} {result.version}".strip(), f"`{row.mode}`", row.speaks_from]
    if result.failure:
        return [*names, "failed", "", "", ""]
    pairs = [result.percentiles("ttfaw_ms", 50, 95), result.added_wait(), result.percentiles("stall_ms", 95, 100)]
    complete = sum(turn["complete"] for turn in result.turns)
    return [*names, *(f"{round(low)} / {round(high)}" for low, high in pairs), f"{complete} of {len(result.turns)}"]


def _ratios(results: list[Result]) -> list[str]:
    timed = {result.row.name: result for result in results if not result.failure}
    notes = []
    for name in RIVALS:
        if (ours := timed.get("firstword:default")) and (rival := timed.get(name)):
            p50, p95 = np.divide(ours.added_wait(), rival.added_wait())
            notes.append(f"firstword's added wait is {p50:.2f} of {_label(rival.row)} at p50, and {p95:.2f} at p95.")
    return notes


def _own_reports(results: list[Result]) -> list[str]:
    notes = []
    for result in results:
        gaps = [abs(turn["own_ttfaw_ms"] - turn["ttfaw_ms"]) for turn in result.turns if turn["own_ttfaw_ms"]]
        if gaps:
            distance = f"{np.median(gaps):.1f} ms from the harness's at p50, and {max(gaps):.1f} ms at most"
            notes.append(f"{_label(result.row)}: its own `ttfaw_ms` is {distance}.")
    return notes


def _problems(results: list[Result]) -> list[str]:
    notes = []
    for result in results:
        if result.failure:
            notes.append(f"{_label(result.row)} failed: {result.failure}")
        if result.refused_hosts:
            notes.append(f"{_label(result.row)} was kept from reaching {', '.join(result.refused_hosts)}.")
    return notes


def _label(row: Row) -> str:
    return f"{TITLES[row.system]} `{row.mode}`"


def _conditions(voice: str) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"Added wait is TTFAW less the {FIRST_TOKEN_MS:.0f} ms to the LLM's first token; the rest come every "
        f"{TOKEN_S * 1000:.0f} ms. Piper voice {voice}, on a simulated speaker.\n"
        f"{cores} cores of {_cpu()}, {platform.system()}, Python {platform.python_version()}, {date.today()}."
    )


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
