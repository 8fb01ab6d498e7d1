"""The scheduled job: find a project's new and changed traces, evaluate them, and write the results back."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from ..engine.plan import Plan
from ..engine.report import Report
from ..engine.runner import evaluate_frame
from ..frame.times import Moment
from .connection import Project
from .mark import Marks, resume
from .revision import evaluated_in
from .sample import Sample, SampledReport
from .scheme import Annotation
from .source import PhoenixSource, Window
from .survey import survey
from .writeback import WriteBack, Written, fired_in

Progress = Callable[[float, int], None]  # hears the share of the window that is done, and the traces so far
# From batches of trace ids, each with its span count, to their reports in the same order. A batch may give several.
# The step may take batches ahead of the reports that it has given, in the caller's thread. It writes nothing.
Evaluating = Callable[[PhoenixSource, Plan, Iterable[dict[str, int]]], Iterable[Report]]


@dataclass
class Annotated:
    report: Report  # of the traces that this run evaluated
    written: Written
    window: Window
    unchanged: int
    running: int
    passed_over: int = 0  # by a sample
    waiting: list[str] = field(default_factory=list)  # the ids of those that are running

    def document(self) -> dict[str, object]:
        """What the JSON output has besides the report."""
        counts = {"unchanged": self.unchanged, "running": self.running, "passed_over": self.passed_over}
        return {"written": self.written, "since": self.window.since, "until": self.window.until, **counts}


def evaluate_here(source: PhoenixSource, plan: Plan, batches: Iterable[dict[str, int]]) -> Iterator[Report]:
    for sizes in batches:
        for spans in source.read(sizes, plan.attributes):
            yield evaluate_frame(plan, spans, outline_all=True)


@dataclass(frozen=True)
class Job:
    """What stays the same from one run to the next."""

    plan: Plan
    dry_run: bool = False
    sample: Sample | None = None
    evaluating: Evaluating = evaluate_here
    progress: Progress = lambda share, traces: None


def run_job(
    project: Project, job: Job, since: Moment | None = None, until: Moment | None = None, where: str | None = None
) -> Annotated:
    if not job.dry_run:
        project.phoenix.check_right_to_write()
    window, marks = resume(project, job.plan, since, until, where)
    return Run(project, job, window, marks).over(PhoenixSource(project, window).slices())


class Run:
    """One pass over some traces. All writing is done here, a batch at a time, whatever evaluates them."""

    def __init__(self, project: Project, job: Job, window: Window, marks: Marks) -> None:
        """A rule that gets its chart has its rows filled in over at least `window`."""
        self._project, self._job, self._window, self._marks = project, job, window, marks
        self._writer = WriteBack(project, job.plan, window, dry_run=job.dry_run)
        self._done = Annotated(Report.joined(job.plan, []), Written(), window, 0, 0)
        # These two hold only the traces that are between their survey and their write.
        self._starts: dict[str, datetime] = {}
        self._verdicts: dict[str, Annotation] = {}
        self._unscored: set[str] = set()
        self._stored_hits: set[str] = set()
        self._first_start: datetime | None = None
        self._evaluated = 0

    def over(self, slices: Iterable[Iterable[str]]) -> Annotated:
        plan, done = self._job.plan, self._done
        evaluated = self._job.evaluating(PhoenixSource(self._project, self._window), plan, self._due(slices))
        reports = [self._write(report) for report in evaluated]
        done.report = (SampledReport if self._job.sample else Report).joined(plan, reports)
        if self._job.sample:
            done.report.traces["scored"] = ~done.report.traces.trace_id.isin(self._unscored)
        done.report.notes += self._notes()
        done.written, done.running = self._writer.written, len(done.waiting)
        return done

    def _due(self, slices: Iterable[Iterable[str]]) -> Iterator[dict[str, int]]:
        for trace_ids in slices:
            found = survey(self._project, self._job.plan, trace_ids, self._job.sample)
            for start in found.running.values():
                self._marks.hold(start)
            self._writer.chart(fired_in(found.unchanged))
            self._done.unchanged += len(found.unchanged)
            self._done.passed_over += found.passed_over
            self._done.waiting += found.running
            self._starts |= {trace_id: trace.start for trace_id, trace in found.due.items()}
            self._verdicts |= found.verdicts
            self._unscored |= found.unscored
            self._stored_hits |= found.stored_hits
            if found.due:
                yield {trace_id: trace.spans for trace_id, trace in found.due.items()}

    def _write(self, report: Report) -> Report:
        traces = list(evaluated_in(report))
        starts = [self._starts.pop(trace.trace_id) for trace in traces]
        if report.errors:
            self._marks.hold(min(starts))
        for trace, start in zip(traces, starts, strict=True):
            trace.results.mark = self._marks.of(start)
            if trace.trace_id in self._unscored:
                trace.results.unscored = list(trace.results.rules)
        read = self._verdicts.keys() & {trace.trace_id for trace in traces}
        self._writer.write(traces, {trace_id: self._verdicts.pop(trace_id) for trace_id in read})
        report.forget_stories()
        self._tell_progress(starts)
        return report

    def _tell_progress(self, starts: list[datetime]) -> None:
        self._evaluated += len(starts)
        first = self._first_start = self._first_start or min(starts)
        seen = self._evaluated + self._done.unchanged + self._done.passed_over + len(self._done.waiting)
        if self._window.until > first:
            self._job.progress((max(starts) - first) / (self._window.until - first), seen)

    def _notes(self) -> Iterator[str]:
        plan = self._job.plan
        if not plan.narrowed and (idle := self._stored_hits - {configured.name for configured in plan.rules}):
            words = ["trace-evals", "remove", "--project", self._project.name, "--rule", ",".join(sorted(idle))]
            yield f"findings of rules that no longer run still count in verdicts. To drop them: {shlex.join(words)}"
