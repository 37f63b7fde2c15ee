"""One use of the profiler: gathers turns from a run or a trace, and hands each to all that want it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from firstword.agent.cli.terminal import plain
from firstword.agent.profile.exports import Export, csv_export, perfetto_export, replacing, sound_export
from firstword.agent.profile.options import Options
from firstword.agent.profile.plan import Plan
from firstword.agent.profile.results import Findings, Results
from firstword.agent.profile.runner import Runner
from firstword.agent.profile.sound import Sound
from firstword.agent.profile.summary import Clip
from firstword.agent.settings import Settings
from firstword.pipeline.errors import FirstwordError, ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.names import KNOWN_WAITS
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.storage import TraceWriter, read_trace

logger = get_logger(__name__)


class Session:
    """Opens every output on `files` at once, so that a bad path fails before a long run."""

    def __init__(self, options: Options, settings: Settings, files: ExitStack) -> None:
        self._options, self._settings = options, settings
        self.results = Results("trace" if options.saved else "device" if options.play else "simulated")
        self._report = files.enter_context(replacing(options.report.expanduser())) if options.report else None
        out = None if options.saved else settings.out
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
        with _progress(len(plan.prompts) * len(plan.variants)) as progress, ungrouped():

            def on_turn(number: int, record: Record, clip: Clip | None) -> None:
                if plan.recorded and record.variant == plan.variants[0].name:
                    self.results.add_recorded(replace(plan.recorded[number], round=record.round))
                self._add(record, clip)
                if record.turn.error and self.results.summaries[record.variant].failed == 1:
                    logger.warning("A turn failed, and the run goes on: %s", plain(record.turn.error))
                progress.update(progress.task_ids[0], advance=1, description=record.variant, refresh=True)

            runner = Runner(plan.prompts, Sound(device=self._options.play), on_turn)
            await (runner.in_order if self._options.ladder else runner.interleaved)(plan.variants)

    def finish(self) -> Findings:
        findings = self.results.findings(self._settings.budgets)
        if self._report:
            from firstword.agent.profile.report import render

            self._report.write(render(findings, self.results).encode(errors="replace"))
        return findings

    def _add(self, record: Record, clip: Clip | None) -> None:
        self.results.add(record, clip if self._report else None)
        try:
            for export in self._exports:
                export(record, clip)
        except OSError as error:
            fault = error.strerror or error
            raise FirstwordError(f"cannot go on writing the turns ({fault}); free some space, or run fewer") from error


@contextmanager
def _progress(turns: int) -> Iterator[Progress]:
    """It is drawn only between turns: a thread that refreshed it would take time from them."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    progress = Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    progress.add_task("loading", total=turns)
    if console.is_interactive:
        with progress:
            yield progress
    else:
        console.print(f"Running {turns:,} turn(s).", highlight=False)
        yield progress
