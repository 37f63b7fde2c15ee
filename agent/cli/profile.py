"""`profile`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from firstword.agent.cli.flags import Flags, with_flags
from firstword.agent.cli.signals import Signals
from firstword.agent.cli.talk import TRANSCRIBER_HELP
from firstword.agent.cli.terminal import complain, show_json
from firstword.agent.loading import settings_of
from firstword.pipeline.errors import FirstwordError

COMPARE_HELP = "A variant to compare, such as llm=paced, voice=piper:NAME or config=FILE. Repeatable."
RECORDING_HELP = "Time a two-channel recording of a call, or a folder of them. Repeat it to compare."
CALL_HELP = "Time any agent by calling its Realtime or Twilio-style socket, or its voice webhook. Repeat it to compare."
KEY_HELP = "The environment variable with the key for that --call. No other key is sent."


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
    recording: Annotated[list[Path] | None, Option(metavar="PATH", help=RECORDING_HELP)] = None,
    caller_channel: Annotated[Literal["left", "right"] | None, Option(help="The caller's side. Default: left.")] = None,
    transcriber: Annotated[str | None, Option(metavar="SPEC", help=TRANSCRIBER_HELP)] = None,
    call: Annotated[list[str] | None, Option(metavar="URL", help=CALL_HELP)] = None,
    protocol: Annotated[Literal["realtime", "twilio"] | None, Option(help="Default: found out.")] = None,
    key_variable: Annotated[list[str] | None, Option(metavar="NAME", help=KEY_HELP)] = None,
    stream_parameter: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="For a Twilio stream.")] = None,
    calls: Annotated[str | None, Option(metavar="N,N,...", help="How many calls to place at once.")] = None,
    hesitate: Annotated[bool, Option("--hesitate", help="Pause in the middle of each request.")] = False,
    interrupt: Annotated[bool, Option("--interrupt", help="Speak a second request over each answer.")] = False,
    answer_within: Annotated[float | None, Option(metavar="SECONDS", help="When to give up. Default: 10.")] = None,
    any_sound: Annotated[bool, Option("--any-sound", help="Count sound without words as an answer.")] = False,
) -> None:
    """Time many turns, and say which wait to cut first."""
    from firstword.agent.profile.options import Options
    from firstword.agent.profile.plan import plan
    from firstword.agent.profile.profiler import Profiler
    from firstword.agent.profile.terminal import show

    options = Options(
        given=flags.settings() | ({"transcriber": transcriber} if transcriber else {}),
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
        recording=recording or [],
        caller_channel=caller_channel,
        call=call or [],
        protocol=protocol,
        key_variable=key_variable or [],
        stream_parameter=stream_parameter or [],
        calls=calls,
        hesitate=hesitate,
        interrupt=interrupt,
        answer_within=answer_within,
        any_sound=any_sound,
    )
    signals, problems, files = Signals(), list[str](), ExitStack()
    settings = settings_of(options.given)
    options.check(settings)
    planned = None if options.saved or options.recording or options.call else plan(options)

    def conclude() -> None:
        """Turns that are done are never thrown away."""
        done = sum(summary.turns for summary in profiler.results.summaries.values())
        if signals.received:
            problems.append(f"stopped early, after {done:,} whole turn(s)")
        findings = None
        with _noting(problems), files:
            findings = profiler.finish() if done else None
        if findings:
            (show_json if flags.json else show)(findings)
            problems.extend(_shortfalls(findings))
            if report and report.expanduser().exists():
                print(f"The report is in {report}", file=sys.stderr)
        for problem in problems:
            complain(problem)

    with files:
        profiler = Profiler(options, settings, files)
        if options.saved:
            profiler.read(options.saved)
        else:
            signals.on_overdue = conclude
            with _noting(problems):
                signals.run(lambda: profiler.run(planned) if planned else profiler.listen())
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
    variants = findings.get("ladder") or findings.get("variants") or [findings]
    if findings["output"] in ("trace", "recording") and any(each["failed"] < each["turns"] for each in variants):
        return problems  # those failures are past, and reading of them has gone well
    for figures in variants:
        if figures["failed"] == figures["turns"]:
            where = f" of {figures['name']}" if figures["name"] else ""
            problems.append(f"every turn{where} failed: {next(iter(figures['errors']))}")
    return problems
