"""One pass of the rules over some of a project's traces: find those that are due, evaluate them, and write back."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from ...engine.plan import Plan
from ...engine.report import RuleResults
from ...engine.workers import Workers
from ...server.connection import IDS_A_URL, Project, in_background
from ...server.evaluating import reports_to_store
from ...server.feedback import outcome_annotation, outcomes_of
from ...server.schema import Results
from ...server.source import Census, PhoenixSource, Window, census, names_annotations, oldest_first
from ...server.span_query import SpanQuery
from ...server.watermark import Growth, send_back
from ...server.writeback import Evaluated, WriteBack, Written, evaluated_in, fingerprints, fired_in, unread
from ...spans import names
from ...spans.bulk import chunks
from ...spans.rows import grouped
from ...values import canonical, hex_digest
from ..evaluation import Report
from ..judge.in_phoenix import ProjectJudgements
from ..trends.alerts import Alerted
from .sample import Sample, SampledReport

if TYPE_CHECKING:
    from ..judge.run import Judge

Progress = Callable[[float, int], None]  # hears the share of the work that is done, and the traces so far

# A trace that still grows after so many reads is left to the next run.
_MOST_READS = 3
# Each write takes a dozen look-ups and waits, however few its traces.
_TRACES_A_WRITE, _SPANS_A_WRITE = 700, 15_000
# While one waits for Phoenix's queue, or makes or parses rows, the others keep Phoenix busy.
_THREADS = 3


def no_progress() -> AbstractContextManager[Progress]:
    return nullcontext(lambda share, traces: None)


@dataclass(frozen=True)
class JobSettings:
    """What a job does, in whichever project."""

    plan: Plan
    where: str | None = None
    sample: Sample | None = None
    judge: "Judge | None" = None
    dry_run: bool = False
    workers: Workers | None = None
    alerts: bool = True  # if there is a webhook
    progress: Callable[[], AbstractContextManager[Progress]] = no_progress

    @property
    def key(self) -> str | None:
        """Of its watermark. A job that reads annotations has none, since no span tells that one has come."""
        if names_annotations(self.where) or outcome_annotation(self.plan):
            return None
        judge = self.judge and [self.judge.digest, self.judge.settings.sample]
        rules = sorted(one.digest for one in self.plan.rules)
        parts = [self.where or None, self.sample and self.sample.share, judge, rules]
        return hex_digest(canonical(parts))[:16]

    def meeting_filter(self, project: Project, trace_ids: Iterable[str]) -> list[str]:
        listed = list(trace_ids)
        if not (self.where and listed):
            return listed
        query = SpanQuery(project)
        if names_annotations(self.where):
            start = min((trace.start for trace in census(query, listed).values()), default=datetime.now(UTC))
            frames = [query.select([names.TRACE_ID], self.where, start=start)]
        else:
            frames = list(query.of_traces([], listed, self.where))
        meeting = {trace_id for spans in frames for trace_id in spans[names.TRACE_ID].tolist()}
        return [trace_id for trace_id in listed if trace_id in meeting]


@dataclass
class Annotated:
    """What one run did, or one round of a watch."""

    project: Project
    window: Window
    report: Report  # of the traces that it evaluated
    written: Written = field(default_factory=Written)
    unchanged: int = 0
    passed_over: int = 0  # by a sample
    waiting: dict[str, datetime] = field(default_factory=dict)  # the traces that are still running, and their starts
    crashed: list[datetime] = field(default_factory=list)  # the starts of the batches on which a rule raised
    ungraded: dict[str, datetime] = field(default_factory=dict)  # those whose annotation has yet to give an outcome
    judged: ProjectJudgements | None = None
    alerted: Alerted | None = None

    @property
    def running(self) -> int:
        return len(self.waiting)

    @property
    def earliest(self) -> list[datetime]:
        """The start of the first trace that was evaluated, if any was."""
        return [self.report.traces.start.min().to_pydatetime()] if len(self.report.traces) else []


class _Due(NamedTuple):
    spans: int
    start: datetime
    scored: bool  # or else it is due only because it looks bad
    passed: bool | None  # by its annotation
    overwrites: bool  # results of other code or options


class Annotator:
    """All writing is done here, whatever evaluates the traces. Batches are written while later ones are evaluated."""

    def __init__(self, done: Annotated, settings: JobSettings, history: Window, progress: Progress) -> None:
        """It fills in `done`. A rule that gets its chart has its rows filled in over at least `history`."""
        self._done, self._settings, self._progress = done, settings, progress
        self._project, self._plan = done.project, settings.plan
        self._writer = WriteBack(done.project, settings.plan, history, dry_run=settings.dry_run)
        self._source = PhoenixSource(done.project, history, self._writer.sessions.index)
        self._reports_of = partial(reports_to_store, settings.workers, self._source, settings.plan)
        self._fingerprints = cache(partial(fingerprints, settings.plan))
        self._due: dict[str, _Due] = {}
        self._reports: list[RuleResults] = []
        self._unchanged: set[str] = set()
        self._passed_over: set[str] = set()
        self._stored_hits: set[str] = set()
        self._fired: set[str] = set()  # with an error or a warning, in the unchanged traces
        self._problems: list[str] = []

    def over(self, traces: Mapping[str, Census], *, labels: bool) -> None:
        """With `labels`, it also acts on people's labels anywhere in the project, which no span tells of."""
        done, sample = self._done, self._settings.sample
        self._evaluate(traces)
        if labels:
            self._writer.follow_labels(self._due)
        self._writer.sessions.settle(self._revise_later_turns)
        done.report = (SampledReport if sample else Report).of(RuleResults.joined(self._plan, self._reports))
        done.report.suppress(lambda one: (one.span_id, one.rule) in self._writer.withdrawn, "marked wrong in Phoenix")
        if sample:
            done.report.traces["scored"] = [self._due[key].scored for key in done.report.traces.trace_id.tolist()]
        done.report.notes += self._notes()
        done.report.problems += [*self._source.problems, *self._problems]
        done.written, done.unchanged = self._writer.written, len(self._unchanged - self._due.keys())
        done.passed_over = len(self._passed_over)

    def _revise_later_turns(self, trace_ids: list[str]) -> None:
        """They may lie outside the window. One that this run has just evaluated is left to the next."""
        due = self._settings.meeting_filter(self._project, (one for one in trace_ids if one not in self._due))
        self._evaluate(census(self._source.query, due), outdated=True)

    def _evaluate(self, traces: Mapping[str, Census], *, outdated: bool = False) -> None:
        due: dict[str, _Due] = {}
        survey = partial(self._survey, traces, outdated=outdated)
        for found in in_background(survey, chunks(oldest_first(traces), IDS_A_URL), _THREADS):
            due |= found
        if (overwritten := [one.start for one in due.values() if one.overwrites]) and not self._settings.dry_run:
            send_back(self._project, self._settings.key, min(overwritten))
        if traces:
            self._writer.chart(self._fired)
        if not due:
            return
        self._due |= due
        growth = Growth(self._project)
        reports = self._reports_of({key: one.spans for key, one in due.items()})
        sized = ((report, len(report.traces), report.traces.spans.sum()) for report in reports)
        groups = (group for group, _ in grouped(sized, _TRACES_A_WRITE, _SPANS_A_WRITE))
        # A dry run's counts depend on the order of its batches.
        for group in in_background(self._write, groups, 1 if self._settings.dry_run else _THREADS):
            self._reports += [self._settled(report, growth) for report in group]
            evaluated = sum(len(report.traces) for report in self._reports)
            self._progress(evaluated / len(self._due), evaluated)
        too_large = ((key, due[key], limit) for key, limit in self._source.too_large.items() if key in due)
        self._store([unread(self._plan, key, trace.spans, trace.passed, limit) for key, trace, limit in too_large])

    def _survey(self, traces: Mapping[str, Census], some: Sequence[str], *, outdated: bool) -> dict[str, _Due]:
        """Those of `some` that are due, found without reading any whole.

        Under a sample, a trace that has a verdict is still kept current, or the stored rates would mix two setups.
        """
        plan, sample, done = self._plan, self._settings.sample, self._done
        verdicts = self._writer.annotations.verdicts(some)
        sampled, left = sample.divide(self._project, plan, some, verdicts) if sample else (set(), set())
        taken = [trace_id for trace_id in some if trace_id not in left]
        annotation = outcome_annotation(plan)
        outcomes = outcomes_of(self._project, annotation, taken)
        due, unchanged = {}, {}
        for trace_id in taken:
            trace, stored = traces[trace_id], Results.stored_in(verdicts.get(trace_id))
            self._stored_hits.update(stored.hit)
            if not trace.ready:
                done.waiting[trace_id] = trace.start
                continue
            passed = outcomes.passed.get(trace_id)
            if annotation and passed is None:
                done.ungraded[trace_id] = trace.start
            scored = sample is None or trace_id in sampled or stored.is_scored
            wanted = self._fingerprints(trace.spans, passed)
            lacks_scores = scored and not wanted.keys().isdisjoint(stored.unscored)
            if outdated or lacks_scores or not stored.is_current(wanted):
                due[trace_id] = _Due(trace.spans, trace.start, scored, passed, stored.is_of_another_setup(wanted))
            else:
                unchanged[trace_id] = stored
        self._writer.sessions.check((verdicts[key] for key in unchanged), traces)
        self._fired.update(fired_in(unchanged.values()))
        self._unchanged.update(unchanged)
        self._passed_over.update(left)
        self._problems += outcomes.problems
        return due

    def _write(self, reports: list[RuleResults]) -> list[RuleResults]:
        traces: list[Evaluated] = []
        for report in reports:
            due = {trace_id: self._due[trace_id] for trace_id in report.traces.trace_id.tolist()}
            if report.errors:
                self._done.crashed.append(min(trace.start for trace in due.values()))
            traces += evaluated_in(report, range(len(due)), {key: trace.passed for key, trace in due.items()})
            report.forget_stories()
        self._store(traces)
        return reports

    def _store(self, traces: list[Evaluated]) -> None:
        for trace in traces:
            if not self._due[trace.trace_id].scored:
                trace.results.unscored = list(trace.results.rules)
        self._writer.write(traces)

    def _settled(self, report: RuleResults, growth: Growth) -> RuleResults:
        """The report that stands, of a batch that was written.

        If a trace gained a span meanwhile, another run may have read that too. Its verdict would then vouch for this
        run's stale rows, and no later run would look at them. So this one reads the batch again, and revises them.
        """
        for _ in range(0 if self._settings.dry_run else _MOST_READS - 1):
            read = dict(zip(report.traces.trace_id.tolist(), report.traces.spans.tolist(), strict=True))
            traces = census(self._source.query, growth.among(read))
            if not (grown := {key: trace.spans for key, trace in traces.items() if trace.spans > read[key]}):
                break
            report = RuleResults.joined(self._plan, self._write(list(self._reports_of(read | grown))))
        return report

    def _notes(self) -> Iterator[str]:
        if not self._plan.narrowed and (idle := self._stored_hits - {one.name for one in self._plan.rules}):
            words = ["trace-evals", "remove", "--project", self._project.name, "--rule", ",".join(sorted(idle))]
            yield f"findings of rules that no longer run still count in verdicts. To drop them: {shlex.join(words)}"
