"""The scheduled job: find a project's new and changed traces, evaluate them, and write the results back."""

import itertools
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ..engine.plan import Plan
from ..engine.report import Report
from ..engine.runner import evaluate_frame
from ..frame.times import Moment, moment
from .annotations import Annotations
from .charts import BACKFILL
from .connection import Project
from .scheme import VERDICT, Results
from .source import PhoenixSource, Window, census
from .writeback import WriteBack, Written

LOOK_BACK = timedelta(hours=24)

# Verdicts are written oldest first, but a late trace's comes after newer ones.
_MARKS_COMPARED = 1000

Progress = Callable[[float, int], None]


@dataclass
class Annotated:
    report: Report  # of the traces that this run evaluated
    written: Written
    window: Window
    unchanged: int
    running: int


def annotate(
    project: Project,
    plan: Plan,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = lambda share, traces: None,
) -> Annotated:
    """`progress` hears the share of the window that is done, and the number of traces so far."""
    if not dry_run:
        project.phoenix.check_right_to_write()
    mark = _newest_mark(Annotations(project))
    if since is None:
        now = datetime.now(UTC)
        end = now if until is None else moment(until, now)
        since = min(mark or end, end) - LOOK_BACK
    window = Window.of(since, until, where)
    is_history = window.until < datetime.now(UTC) - BACKFILL
    moves_mark = not (window.where or plan.narrowed or is_history or _leaves_a_gap(project, mark, window))
    source = PhoenixSource(project, window)
    writer = WriteBack(project, plan, window, dry_run=dry_run)
    reports: list[Report] = []
    seen = unchanged = running = 0
    mark_limit = window.until
    first_start = None
    idle: set[str] = set()
    for sizes in source.slices():
        traces = census(source.query, sizes)
        verdicts = writer.annotations.on_traces(list(traces), [VERDICT]).values()
        stored = {row.target_id: Results.stored_in(row) for row, _ in verdicts}
        due, fired = {}, set()
        for trace_id in filter(traces.__contains__, sizes):
            trace = traces[trace_id]
            first_start = first_start or trace.start
            if not trace.ready:
                running += 1
                mark_limit = min(mark_limit, trace.start + LOOK_BACK)  # the next run must still see it
            elif trace_id in stored and writer.is_current(stored[trace_id], trace.spans):
                unchanged += 1
                fired |= {rule for rule, severity in stored[trace_id].hit.items() if severity != "info"}
            else:
                due[trace_id] = trace.spans
        writer.chart(fired)
        idle.update(rule for results in stored.values() for rule in results.hit)
        seen += len(traces) - len(due)
        for spans in source.read(due, plan.attributes):
            report = evaluate_frame(plan, spans, outline_all=True)
            starts = {trace_id: traces[trace_id].start for trace_id in report.traces.trace_id.tolist()}
            if report.errors:  # the next run must try these again
                mark_limit = min(mark_limit, min(starts.values()) + LOOK_BACK)
            reached = {key: min(start, mark_limit) for key, start in starts.items()} if moves_mark else {}
            marks = {key: time.isoformat() for key, time in reached.items() if mark is None or time >= mark}
            writer.write(report, range(len(report.traces)), marks)
            report.forget_stories()
            reports.append(report)
            seen += len(report.traces)
            if first_start and window.until > first_start:
                progress((max(starts.values()) - first_start) / (window.until - first_start), seen)
    whole = Report.joined(plan, reports)
    if not plan.narrowed and (idle := idle - {configured.name for configured in plan.rules}):
        command = shlex.join(["trace-evals", "remove", "--project", project.name, "--rule", ",".join(sorted(idle))])
        whole.notes.append(f"findings of rules that no longer run still count in verdicts. To drop them: {command}")
    return Annotated(whole, writer.written, window, unchanged, running)


def _newest_mark(annotations: Annotations) -> datetime | None:
    marks = filter(None, (Results.stored_in(row).mark for row in annotations.newest_first(VERDICT)))
    return max(map(datetime.fromisoformat, itertools.islice(marks, _MARKS_COMPARED)), default=None)


def _leaves_a_gap(project: Project, mark: datetime | None, window: Window) -> bool:
    """Some trace starts after the mark and before the window, and only a run that starts from the mark would see it."""
    if mark is None or (after := mark + timedelta(microseconds=1)) >= window.since:
        return False
    params = {"start_time": after.isoformat(), "end_time": window.since.isoformat(), "limit": 1}
    return bool(project.phoenix.data("GET", project.path("traces"), params=params)["data"])
