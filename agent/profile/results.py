"""All that a run found, in the one shape that the terminal, the JSON and the report share."""

from dataclasses import asdict
from typing import Any, TypeAlias

from firstword.agent.profile.advice import advise
from firstword.agent.profile.budgets import judge
from firstword.agent.profile.differences import difference
from firstword.agent.profile.summary import Clip, Summary
from firstword.agent.profile.variants import COLD_NOTE, LADDER
from firstword.pipeline.trace.records import Record

RECORDED = "recorded"

Findings: TypeAlias = dict[str, Any]


class Results:
    def __init__(self, output: str) -> None:
        self.output = output
        """Where the sound went: "simulated", "device", or "trace" if the turns were only read."""
        self.summaries: dict[str, Summary] = {}
        self.recorded: Summary | None = None
        """In a replay, the turns as they first went."""

    def add(self, record: Record, clip: Clip | None = None) -> None:
        if record.variant not in self.summaries:
            self.summaries[record.variant] = Summary(record.variant, record.settings)
        self.summaries[record.variant].add(record, clip)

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
        return self.judged[0]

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
        findings["budgets"] = [asdict(judge(summary, *budget)) for summary in self.judged for budget in budgets.items()]
        findings["notes"] = self._notes()
        return findings

    def _notes(self) -> list[str]:
        notes = [COLD_NOTE] if self.is_ladder and "cold" in self.summaries else []
        if any(summary.mixed for summary in self.summaries.values()):
            notes.append("The trace mixes turns that ran under different settings; the advice goes by the first.")
        if 0 < (count := len(self.subject.main)) < 100:
            notes.append(
                f"With {count} timed turn(s), {'p95 and p99 rest' if count < 20 else 'p99 rests'} on the slowest."
            )
        return notes


def _described(summary: Summary) -> Findings:
    return summary.figures() | {"advice": [asdict(advice) for advice in advise(summary)]}
