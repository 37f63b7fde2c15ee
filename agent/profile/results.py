"""All that a run found, in the one shape that the terminal, the JSON and the report share."""

from dataclasses import asdict
from typing import Any, TypeAlias

from firstword.agent.profile.advice import advise
from firstword.agent.profile.budgets import judge
from firstword.agent.profile.differences import difference
from firstword.agent.profile.summary import Clip, Summary, listed
from firstword.agent.profile.variants import COLD_NOTE, LADDER
from firstword.pipeline.trace.records import Record

RECORDED = "recorded"
MOST_NAMED = 10

Findings: TypeAlias = dict[str, Any]


class Results:
    def __init__(self, output: str) -> None:
        self.output = output
        """Where the sound went: "simulated" or "device". Or else the source: "trace", "recording" or "call"."""
        self.summaries: dict[str, Summary] = {}
        self.recorded: Summary | None = None
        """In a replay, the turns as they first went."""
        self.call_turns: list[dict[str, Any]] = []
        self.skipped: dict[str, str] = {}
        """The recordings that were left out, each with the cause."""

    def add(self, record: Record, clip: Clip | None = None) -> None:
        if record.variant not in self.summaries:
            self.summaries[record.variant] = Summary(record.variant, record.settings)
        self.summaries[record.variant].add(record, clip)
        if self.output in ("recording", "call"):
            self.call_turns.append(listed(record))

    def add_recorded(self, record: Record) -> None:
        self.recorded = self.recorded or Summary(RECORDED, record.settings)
        self.recorded.add(record)

    @property
    def is_ladder(self) -> bool:
        return all(name in LADDER for name in self.summaries)

    @property
    def _in_order(self) -> list[Summary]:
        return [
            self.summaries[name] for name in (LADDER if self.is_ladder else self.summaries) if name in self.summaries
        ]

    @property
    def judged(self) -> list[Summary]:
        """Those that budgets apply to. The ladder's earlier steps are slow on purpose."""
        return self._in_order[-1:] if self.is_ladder else self._in_order

    @property
    def subject(self) -> Summary:
        """The one that the headline describes."""
        return next((summary for summary in self.judged if summary.main), self.judged[0])

    def findings(self, budgets: dict[str, float]) -> Findings:
        """What `--json` prints."""
        findings = {"output": self.output, **_described(self.subject)}
        summaries = self._in_order
        if self.is_ladder:
            findings["ladder"] = [_described(summary) for summary in summaries]
        elif len(side_by_side := [self.recorded, *summaries] if self.recorded else summaries) > 1:
            pairs = [(summaries[0], self.recorded)] if self.recorded else []
            pairs += [(other, summaries[0]) for other in summaries[1:]]
            findings["variants"] = [_described(summary) for summary in side_by_side]
            findings["differences"] = [asdict(difference(*pair)) for pair in pairs]
        loaded = [summary for summary in summaries if isinstance(summary.settings.get("calls"), int)]
        if len({summary.settings["calls"] for summary in loaded}) > 1:
            findings["load"] = [_under_load(summary) for summary in loaded]
        if self.call_turns:
            findings |= {"call_turns": self.call_turns, "skipped": self.skipped}
        findings["budgets"] = [asdict(judge(summary, *budget)) for summary in self.judged for budget in budgets.items()]
        findings["notes"] = self._notes()
        return findings

    def _notes(self) -> list[str]:
        notes = [COLD_NOTE] if self.is_ladder and "cold" in self.summaries else []
        if any(summary.mixed for summary in self.summaries.values()):
            notes.append("The trace mixes turns that ran under different settings; the advice goes by the first.")
        if self.skipped:
            notes.append(f"{len(self.skipped):,} file(s) were left out: {', '.join(list(self.skipped)[:MOST_NAMED])}.")
        if 0 < (count := len(self.subject.main)) < 100:
            notes.append(
                f"With {count} timed turn(s), {'p95 and p99 rest' if count < 20 else 'p99 rests'} on the slowest."
            )
        return notes


def _under_load(summary: Summary) -> Findings:
    figures = summary.figures()
    where = {"address": str(summary.settings.get("address")), "calls": summary.settings.get("calls")}
    return where | {key: figures[key] for key in ("turns", "failed", "ttfaw_ms", "stall_ms")}


def _described(summary: Summary) -> Findings:
    return summary.figures() | {"advice": [asdict(advice) for advice in advise(summary)]}
