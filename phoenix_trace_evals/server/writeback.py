"""Bring the stored annotations in line with what a run found, writing only what differs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..engine.hits import Severity
from ..engine.plan import Plan
from ..engine.verdict import VERDICT
from .annotations import Annotations
from .charts import BACKFILL, Charts
from .connection import Project
from .revision import Evaluated, Revision
from .scheme import FINDING, Results, hit_in
from .source import Window
from .span_rows import SpanRows


@dataclass
class Written:
    """What a run changed in Phoenix, or would have."""

    rows: int = 0
    deleted: int = 0
    charts: list[str] = field(default_factory=list)  # rules that got their chart
    left_out: dict[str, str] = field(default_factory=dict)  # trace id: why


class WriteBack:
    def __init__(self, project: Project, plan: Plan, window: Window, *, dry_run: bool) -> None:
        self.annotations = Annotations(project, dry_run=dry_run)
        self._plan = plan
        self._findings = SpanRows(project, FINDING)
        self._charts = Charts(self.annotations, min(window.since, window.until - BACKFILL))

    @property
    def written(self) -> Written:
        return Written(self.annotations.written, self.annotations.deleted, sorted(self._charts.added))

    def chart(self, fired: Iterable[str], checked: Iterable[str] = ()) -> None:
        """Give a chart to each rule that is due one, given that these error and warning rules have hits."""
        plan = self._plan
        due = plan.always_charted | (set(fired) if plan.config.charts == "fired" else set())
        due = {rule for rule in due if rule not in self._charts} | set(filter(self._charts.lacks_rows, checked))
        if new := {one.name: one.rule.summary for one in plan.rules if one.name in due}:
            self._charts.add(new)

    def write(self, traces: Sequence[Evaluated]) -> None:
        if not traces:
            return
        self._charts.prepare()
        self.chart(
            fired_in(trace.results for trace in traces), {rule for one in traces for rule in one.results.checked}
        )
        self._apply(self._revision(traces))
        self._charts.follow_others([trace.trace_id for trace in traces], [one.name for one in self._plan.rules])

    def _revision(self, traces: Sequence[Evaluated]) -> Revision:
        """The stored rows are read only now, after the spans, so they include what any run wrote from fewer spans."""
        trace_ids = [trace.trace_id for trace in traces]
        rows = self.annotations.on_traces(trace_ids)
        verdicts = {row.target_id: row for row, _ in rows.values() if row.name == VERDICT}
        findings = self._findings.of(trace_ids, self._plan.known.keys() | hit_in(verdicts.values()))
        revision = Revision()
        for trace in traces:
            revision.add(trace, verdicts.get(trace.trace_id), findings.get(trace.trace_id, []), rows, self._charts)
        return revision

    def _apply(self, revision: Revision) -> None:
        """A current verdict vouches for the trace's other rows, so it is voided first and written last."""
        write = self.annotations.write
        write(revision.voided)
        self.annotations.written -= len(revision.voided)
        self.annotations.delete("span", revision.withdrawn)
        write(revision.findings)
        write(revision.rules)
        write(revision.verdicts)


def fired_in(results: Iterable[Results]) -> set[str]:
    """The rules with an error or a warning finding."""
    return {rule for one in results for rule, severity in one.hit.items() if severity != Severity.INFO}
