"""Holds a finished run against its p95 limits."""

from dataclasses import dataclass

import numpy as np

from firstword.agent.profile.summary import Summary, stats
from firstword.pipeline.trace.names import OCCASIONAL_WAITS, unmeasured

MOST_FAILED = 0.05  # a failed turn is slower than any limit, so beyond this share no p95 can hold


@dataclass
class Verdict:
    name: str
    variant: str
    limit_ms: float
    p95_ms: float | None
    met: bool
    text: str


def judge(summary: Summary, name: str, limit_ms: float) -> Verdict:
    p95 = _p95(summary, name)
    met = False
    if not summary.main or summary.failed > MOST_FAILED * summary.turns:
        text = f"the budget on {name} is not met: {summary.failed:,} of {summary.turns:,} turns failed"
        text += "" if summary.main else ", and none was timed"
    elif p95 is None:
        text = unmeasured(name, summary.main.names)
    else:
        met = p95 <= limit_ms
        text = f"{name} is {p95:z,.1f} ms at p95, {'within' if met else 'over'} its budget of {limit_ms:g} ms"
    return Verdict(name, summary.name, limit_ms, p95, met, f"{summary.name}: {text}" if summary.name else text)


def _p95(summary: Summary, name: str) -> float | None:
    if not summary.main:
        return None
    if name in ("ttfaw", "stall"):
        return stats(summary.main.ttfaw if name == "ttfaw" else summary.main.stalls)["p95"]
    taking = {"talk_over": summary.turn_taking.talk_overs, "stop": summary.turn_taking.stops}
    if times := taking.get(name):
        return stats(np.array(times))["p95"]
    for timings in (summary.main, summary.cold):  # only cold turns load or connect
        if name in timings.names:
            return stats(timings.wait(name))["p95"]
    return 0.0 if name in OCCASIONAL_WAITS else None
