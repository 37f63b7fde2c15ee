"""Tells a real difference between two variants from noise."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from firstword.agent.profile.summary import Summary
from firstword.pipeline.trace.turn import rounded

RESAMPLES = 2_000
FEWEST_PAIRS = 6  # with fewer, chance alone puts all of them on one side more than one time in twenty


@dataclass
class Difference:
    name: str
    baseline: str
    pairs: int
    difference_ms: float | None
    """The median of TTFAW less the baseline's, over turns with the same prompt."""
    interval_ms: tuple[float, float] | None
    """Its 95% confidence interval."""
    verdict: Literal["faster", "slower", "noise", "too_few"]
    text: str


def difference(summary: Summary, baseline: Summary) -> Difference:
    ours, theirs = summary.by_round, baseline.by_round
    if not ours and not theirs and summary.warm and baseline.warm:
        return _unpaired(summary, baseline)
    gaps = np.array([ms - theirs[key] for key, ms in ours.items() if key in theirs])
    median = rounded(float(np.median(gaps))) if len(gaps) else None
    both = f"{summary.label} and {baseline.label}"
    if median is None or len(gaps) < FEWEST_PAIRS:
        text = (
            f"{both} share {len(gaps)} warm turn(s), too few to tell a difference from noise; it takes {FEWEST_PAIRS}."
        )
        return Difference(summary.name, baseline.name, len(gaps), median, None, "too_few", text)

    random = np.random.default_rng(0)  # the same turns always give the same interval
    medians = [np.median(random.choice(gaps, len(gaps))) for _ in range(RESAMPLES)]
    return _judged(summary, baseline, median, medians, len(gaps), f"{len(gaps):,} pairs")


def _unpaired(summary: Summary, baseline: Summary) -> Difference:
    """Recorded and observed calls share no prompts, so their medians are compared."""
    ours, theirs = summary.warm.ttfaw, baseline.warm.ttfaw
    median, counted = rounded(float(np.median(ours) - np.median(theirs))), f"{len(ours):,} and {len(theirs):,} turns"
    if min(len(ours), len(theirs)) < FEWEST_PAIRS:
        text = f"{summary.label} and {baseline.label} have {counted}, too few to tell a difference from noise."
        return Difference(summary.name, baseline.name, 0, median, None, "too_few", text)
    choose = np.random.default_rng(0).choice
    medians = [np.median(choose(ours, len(ours))) - np.median(choose(theirs, len(theirs))) for _ in range(RESAMPLES)]
    return _judged(summary, baseline, median, medians, 0, f"{counted}, not paired")


def _judged(
    summary: Summary, baseline: Summary, median: float, resampled: list[Any], pairs: int, counted: str
) -> Difference:
    low, high = (rounded(float(ms)) for ms in np.percentile(resampled, (2.5, 97.5)))
    evidence = f"95% interval {low:+z,.1f} to {high:+z,.1f} ms, {counted}"
    verdict: Literal["faster", "slower", "noise"] = "faster" if high < 0 else "slower" if low > 0 else "noise"
    if verdict == "noise":
        text = f"The difference between {summary.label} and {baseline.label} is noise ({evidence})."
    else:
        text = f"{summary.label} is {abs(median):,.1f} ms {verdict} than {baseline.label} ({evidence})."
    return Difference(summary.name, baseline.name, pairs, median, (low, high), verdict, text)
