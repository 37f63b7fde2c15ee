"""Shows the findings in a terminal."""

from rich.bar import Bar
from rich.console import Console
from rich.table import Table
from rich.text import Text

from firstword.agent.profile import wording
from firstword.agent.profile.results import Findings
from firstword.agent.profile.summary import badness
from firstword.agent.profile.wording import ms
from firstword.agent.terminal import plain

FIGURES = ("mean", "p50", "p95", "p99")
BAR_WIDTH = 20
MOST_LISTED = 20
LONGEST_LISTED = 110  # characters


def show(findings: Findings) -> None:
    console = Console(highlight=False)

    def say(text: str | None, style: str = "") -> None:
        if text:
            console.print(_text(text, style), soft_wrap=True)

    variants = findings.get("ladder") or findings.get("variants") or []
    say(f"{wording.OUTPUTS[findings['output']]}.\n")
    if turns := findings.get("call_turns"):
        console.print(_call_turns(turns))
        if len(turns) > MOST_LISTED:
            say(f"Those are the worst of {len(turns):,} turns; --report, --csv and --json have them all.", "dim")
        console.print()
    if variants:
        console.print(_side_by_side(variants))
        say(wording.ladder_gain(findings), "bold")
        for difference in findings.get("differences", ()):
            say(difference["text"], "bold")
        console.print()
    advised: set[str] = set()
    for figures in findings.get("variants") or [findings]:
        say(f"{figures['name']}: {wording.turn_count(figures)}".removeprefix(": "), "bold")
        if figures["ttfaw_ms"]:
            console.print(_percentiles(figures, bars=console.width >= 80 and not console.options.ascii_only))
            say(wording.gap(figures))
        if rate := figures.get("utterances_per_s"):
            say(f"{rate:.1f} utterances a second, one at a time.")
        for advice in wording.advice(figures, advised):
            say(advice)
        console.print()
    for figures in variants or [findings]:
        for error, count in figures["errors"].items():
            say(f"{count:,} failed{' in ' * bool(figures['name'])}{figures['name']}: {error}", "red")
    for verdict in findings["budgets"]:
        if verdict["met"]:
            say(verdict["text"], "green")
    for note in findings["notes"]:
        say(note, "dim")


def _call_turns(turns: list[Findings]) -> Table:
    worst = sorted(range(len(turns)), key=lambda number: -badness(turns[number]))[:MOST_LISTED]
    several = len({turn["name"] for turn in turns}) > 1
    table = _table("turn", "ms")
    table.add_column("", overflow="fold")
    for turn in (turns[number] for number in sorted(worst)):
        lines = {"": wording.remarks(turn), "caller: ": turn["prompt"], "filler: ": turn["filler"]}
        lines["agent: "] = turn["reply"]
        table.add_row(
            _text(f"{turn['name']} " * several + wording.clock(turn["at_ms"] / 1000)),
            "-" if turn["ttfaw_ms"] is None else ms(turn["ttfaw_ms"]),
            _text("\n".join(who + _shortened(text) for who, text in lines.items() if text)),
        )
    return table


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_LISTED else f"{text[:LONGEST_LISTED].rstrip()}..."


def _side_by_side(variants: list[Findings]) -> Table:
    table = _table("first audible word, ms", "p50", "p95", "stall p95", "turns", "failed")
    for figures in variants:
        ttfaw, stall = figures["ttfaw_ms"], figures["stall_ms"]
        times = (ms(ttfaw["p50"]), ms(ttfaw["p95"]), ms(stall["p95"])) if ttfaw else ("-",) * 3
        table.add_row(_text(figures["name"] or "unnamed"), *times, f"{figures['turns']:,}", f"{figures['failed']:,}")
    return table


def _percentiles(figures: Findings, *, bars: bool) -> Table:
    table = _table("ms", *FIGURES, "turns")
    if bars:
        table.add_column("median turn", width=BAR_WIDTH)
    waits = figures["waits"]
    total, elapsed = sum(waits.values()) or 1.0, 0.0
    for name, stats in figures["wait_stats"].items():
        color = "yellow" if waits[name] == max(waits.values()) else "cyan"
        bar = [Bar(total, elapsed, elapsed + waits[name], width=BAR_WIDTH, color=color)] if bars else []
        table.add_row(_text(name), *(ms(stats[figure]) for figure in FIGURES), "", *bar)
        elapsed += waits[name]
    for number, (name, stats) in enumerate(wording.rows(figures)):
        table.add_row(name, *(ms(stats[key]) for key in FIGURES), f"{stats['n']:,}", style=None if number else "bold")
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(first, overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _text(text: str, style: str = "") -> Text:
    """Names and errors may come from anyone's trace, so they carry no markup and no control characters."""
    return Text(plain(text), style)
