"""One use of the profiler: gathers turns from a run or a trace, and hands each to all that want it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from firstword.agent.profile.exports import Export, csv_export, perfetto_export, replacing, sound_export
from firstword.agent.profile.options import Options
from firstword.agent.profile.plan import Plan
from firstword.agent.profile.results import Findings, Results
from firstword.agent.profile.runner import Runner
from firstword.agent.profile.sound import Sound
from firstword.agent.profile.summary import Clip
from firstword.agent.settings import Settings
from firstword.agent.terminal import plain
from firstword.pipeline.errors import FirstwordError, ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.names import KNOWN_WAITS
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import TraceWriter, read_trace

if TYPE_CHECKING:
    from firstword.agent.profile.call_charts import HeardCall

logger = get_logger(__name__)


class Profiler:
    """Opens every output on `files` at once, so that a bad path fails before a long run."""

    def __init__(self, options: Options, settings: Settings, files: ExitStack) -> None:
        self._options, self._settings, self._files = options, settings, files
        sources = {"trace": options.saved, "recording": options.recording, "call": options.call, "device": options.play}
        self.results = Results(next((name for name, used in sources.items() if used), "simulated"))
        self._calls: list[HeardCall] = []
        self._report = files.enter_context(replacing(options.report.expanduser())) if options.report else None
        out = None if options.saved or options.recording or options.call else settings.out
        formats = ((options.csv, csv_export), (options.perfetto, perfetto_export), (out, sound_export))
        self._exports: list[Export] = [files.enter_context(form(path.expanduser())) for path, form in formats if path]
        if settings.trace and not options.saved:
            trace = files.enter_context(TraceWriter(settings.trace, text=settings.trace_text))
            self._exports.append(lambda record, _: trace.write(record))

    def read(self, path: Path) -> None:
        for record in read_trace(path):
            self._add(record, None)

    async def run(self, plan: Plan) -> None:
        for name in self._settings.budgets.keys() - {"ttfaw", "stall", *KNOWN_WAITS}:
            logger.warning("firstword has no wait named %r: its budget will fail unless a plug-in marks it", name)
        with _progress(len(plan.prompts) * len(plan.variants), "Running {:,} turn(s).") as progress, ungrouped():

            def on_turn(number: int, record: Record, clip: Clip | None) -> None:
                if plan.recorded and record.variant == plan.variants[0].name:
                    self.results.add_recorded(replace(plan.recorded[number], round=record.round))
                self._add(record, clip)
                self._warn_of_first_failure(record)
                progress.update(progress.task_ids[0], advance=1, description=record.variant, refresh=True)

            runner = Runner(plan.prompts, Sound(device=self._options.play), on_turn)
            await (runner.in_order if self._options.ladder else runner.interleaved)(plan.variants)

    async def listen(self) -> None:
        """To someone else's agent, in recordings or in calls."""
        from firstword.agent.profile.call_charts import HeardCall
        from firstword.agent.profile.outside import Outside

        options = self._options

        def expect(count: int) -> None:
            doing = "Placing {:,} call(s)." if options.call else "Reading {:,} recording(s)."
            progress.append(showing.enter_context(_progress(count, doing)))

        def advance(name: str) -> None:
            for bar in progress:
                bar.update(bar.task_ids[0], advance=1, description=plain(name), refresh=True)

        def on_call(records: list[Record], path: Path) -> None:
            for record in records:
                self._add(record, None)
                if options.call:
                    self._warn_of_first_failure(record)
            if self._report:
                self._calls.append(HeardCall(records, path, int(options.caller_channel == "right")))
            elif options.call:
                path.unlink(missing_ok=True)
            advance(records[0].variant)

        def on_skip(path: Path, cause: str) -> None:
            self.results.skipped[str(path)] = cause
            logger.warning("Left out: %s", plain(cause))
            advance(path.name)

        outside, progress = Outside(options, self._settings, on_call, on_skip), list[Progress]()
        with ExitStack() as showing:
            if options.call:
                await outside.place_calls(expect, Path(self._files.enter_context(tempfile.TemporaryDirectory())))
            else:
                await outside.read_recordings(expect)
        if not self.results.summaries:
            raise FirstwordError("none of the recordings could be used; see the causes above")

    def finish(self) -> Findings:
        findings = self.results.findings(self._settings.budgets)
        if self._report:
            from firstword.agent.profile.report import render

            self._report.write(render(findings, self.results, self._calls).encode(errors="replace"))
        return findings

    def _warn_of_first_failure(self, record: Record) -> None:
        if record.turn.error and self.results.summaries[record.variant].failed == 1:
            logger.warning("A turn failed, and the run goes on: %s", plain(record.turn.error))

    def _add(self, record: Record, clip: Clip | None) -> None:
        self.results.add(record, clip if self._report else None)
        try:
            for export in self._exports:
                export(record, clip)
        except OSError as error:
            fault = error.strerror or error
            raise FirstwordError(f"cannot go on writing the turns ({fault}); free some space, or run fewer") from error


@contextmanager
def _progress(count: int, doing: str) -> Iterator[Progress]:
    """It is drawn only between turns: a thread that refreshed it would take time from them."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    progress = Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    progress.add_task("loading", total=count)
    if console.is_interactive:
        with progress:
            yield progress
    else:
        console.print(doing.format(count), highlight=False)
        yield progress
