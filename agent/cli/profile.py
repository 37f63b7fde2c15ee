"""`profile`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from firstword.agent.cli.flags import Flags, with_flags
from firstword.agent.cli.signals import Signals
from firstword.agent.cli.terminal import complain, show_json
from firstword.agent.loading import settings_of
from firstword.pipeline.errors import FirstwordError

COMPARE_HELP = "A variant to compare, such as llm=paced, voice=piper:NAME or config=FILE. Repeatable."


@with_flags
def profile(
    flags: Flags,
    saved: Annotated[Path | None, Argument(metavar="[TRACE]", help="Sum up this trace, and run nothing.")] = None,
    prompts: Annotated[Path | None, Option(metavar="FILE", help="Text, CSV, JSON Lines, or recordings.")] = None,
    turns: Annotated[int | None, Option(metavar="N", help="How many turns, for each step or variant.")] = None,
    ladder: Annotated[bool, Option("--ladder", help="Five settings, from cold to early start.")] = False,
    compare: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help=COMPARE_HELP)] = None,
    replay: Annotated[Path | None, Option(metavar="TRACE", help="Use a trace's tokens in place of an LLM.")] = None,
    voice_only: Annotated[bool, Option("--voice-only", help="Profile the voice alone, on 1,000 texts.")] = False,
    play: Annotated[bool, Option("--play", help="Play on the real device, not the simulated timeline.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained HTML report.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write a CSV row for each turn.")] = None,
    perfetto: Annotated[Path | None, Option(metavar="FILE", help="Write the turns for Perfetto.")] = None,
) -> None:
    """Time many turns, and say which wait to cut first."""
    from firstword.agent.profile.options import Options
    from firstword.agent.profile.plan import plan
    from firstword.agent.profile.session import Session
    from firstword.agent.profile.terminal import show

    options = Options(
        given=flags.settings(),
        saved=saved,
        prompts=prompts,
        turns=turns,
        ladder=ladder,
        compare=compare or [],
        replay=replay,
        voice_only=voice_only,
        play=play,
        report=report,
        csv=csv,
        perfetto=perfetto,
    )
    signals, problems, files = Signals(), list[str](), ExitStack()
    settings = settings_of(options.given)
    options.check(settings)
    planned = None if options.saved else plan(options)

    def conclude() -> None:
        """Turns that are done are never thrown away."""
        done = sum(summary.turns for summary in session.results.summaries.values())
        if signals.received:
            problems.append(f"stopped early, after {done:,} whole turn(s)")
        findings = None
        with _noting(problems), files:
            findings = session.finish() if done else None
        if findings:
            (show_json if flags.json else show)(findings)
            problems.extend(_shortfalls(findings))
            if report and report.expanduser().exists():
                print(f"The report is in {report}", file=sys.stderr)
        for problem in problems:
            complain(problem)

    with files:
        session = Session(options, settings, files)
        if options.saved:
            session.read(options.saved)
        elif planned:
            signals.on_overdue = conclude
            with _noting(problems):
                signals.run(lambda: session.run(planned))
        conclude()
    signals.exit_if_received()
    if problems:
        raise typer.Exit(1)


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except FirstwordError as error:
        problems.append(str(error))


def _shortfalls(findings: dict[str, Any]) -> list[str]:
    problems = [verdict["text"] for verdict in findings["budgets"] if not verdict["met"]]
    for figures in findings.get("ladder") or findings.get("variants") or [findings]:
        if figures["failed"] == figures["turns"]:
            where = f" of {figures['name']}" if figures["name"] else ""
            problems.append(f"every turn{where} failed: {next(iter(figures['errors']))}")
    return problems
