"""Bring the stored annotations in line with a report, writing only what differs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from ..engine.hits import Severity
from ..engine.plan import Plan
from ..engine.report import CRASHED, Report
from ..engine.verdict import CLEAN, HIT, UNCHECKED
from ..frame.bulk import chunks
from .annotations import Annotations, Key, Stored
from .charts import Charts
from .connection import Project
from .scheme import (
    IDENTIFIER,
    VERDICT,
    Annotation,
    Results,
    finding_row,
    fingerprint,
    rule_row,
    story_in,
    story_text,
    verdict_row,
)
from .source import Window
from .stored_findings import StoredFindings

_TRACES_AT_ONCE = 2_000


@dataclass
class Written:
    """What a run changed in Phoenix, or would have."""

    rows: int = 0
    deleted: int = 0
    charts: list[str] = field(default_factory=list)  # rules that got their chart
    left_out: dict[str, str] = field(default_factory=dict)  # trace id: why


@dataclass
class _Changes:
    withdrawn: list[str] = field(default_factory=list)
    findings: list[Annotation] = field(default_factory=list)
    rules: list[Annotation] = field(default_factory=list)
    reopened: list[Annotation] = field(default_factory=list)
    verdicts: list[Annotation] = field(default_factory=list)


class WriteBack:
    def __init__(self, project: Project, plan: Plan, window: Window, *, dry_run: bool, partial: bool = False) -> None:
        """With `partial`, the spans that were evaluated may have lacked attributes that Phoenix has."""
        self._partial = partial
        self._left_out: dict[str, str] = {}
        self.annotations = Annotations(project, dry_run=dry_run)
        self._plan = plan
        self._findings = StoredFindings(project)
        self._charts = Charts(self.annotations, window)

    @property
    def written(self) -> Written:
        return Written(self.annotations.written, self.annotations.deleted, sorted(self._charts.added), self._left_out)

    def is_current(self, results: Results, spans: int) -> bool:
        return all(results.fingerprint(one.name) == fingerprint(one.digest, spans) for one in self._plan.rules)

    def chart(self, fired: Iterable[str], checked: Iterable[str] = ()) -> None:
        """Give a chart to each rule that is due one, given that these error and warning rules have hits."""
        plan = self._plan
        due = plan.always_charted | (set(fired) if plan.config.charts == "fired" else set())
        due = {rule for rule in due if rule not in self._charts} | set(filter(self._charts.lacks_rows, checked))
        if new := {one.name: one.rule.summary for one in plan.rules if one.name in due}:
            self._charts.add(new)

    def write(self, report: Report, places: Sequence[int], marks: Mapping[str, str]) -> None:
        """Store the traces at those rows of the report. `marks` are for those that move the nightly run's start."""
        trace_ids, sizes = report.traces.trace_id.tolist(), report.traces.spans.tolist()
        found = (report.findings_by_trace.get(trace_ids[place], ()) for place in places)
        self._charts.prepare()
        fired = {finding.rule for findings in found for finding in findings if finding.severity != Severity.INFO}
        self.chart(fired, report.rules.rule[report.rules.checked > 0])
        for part in chunks(places, _TRACES_AT_ONCE):
            ids = [trace_ids[place] for place in part]
            rows = self.annotations.on_traces(ids)
            hit = {rule for row, _ in rows.values() if row.name == VERDICT for rule in Results.stored_in(row).hit}
            began = report.traces.start.iloc[list(part)].min()
            findings = self._findings.of(ids, hit.union(self._plan.known), began)
            changes = _Changes()
            for place, trace_id in zip(part, ids, strict=True):
                stored = findings.get(trace_id, [])
                self._compare(report, place, trace_id, sizes[place], rows, stored, marks.get(trace_id), changes)
            self._apply(changes)

    def _apply(self, changes: _Changes) -> None:
        """A current verdict vouches for the trace's other rows, so it is voided first and written last."""
        write = self.annotations.write
        write(changes.reopened)
        self.annotations.written -= len(changes.reopened)
        self.annotations.delete("span", changes.withdrawn)
        write(changes.findings)
        write(changes.rules)
        write(changes.verdicts)

    def _compare(
        self,
        report: Report,
        place: int,
        trace_id: str,
        spans: int,
        rows: Mapping[Key, Stored],
        stored_findings: list[Stored],
        mark: str | None,
        changes: _Changes,
    ) -> None:
        old = rows.get((trace_id, VERDICT, IDENTIFIER), (None,))[0]
        results = Results.stored_in(old)
        results.mark = results.mark or mark
        if self._partial and self._knew_more(results, report, place, spans):
            self._left_out[trace_id] = "the spans that were evaluated lack attributes that Phoenix has"
            return
        unchecked_before = dict(results.unchecked)
        ran = self._record(report, place, trace_id, spans, results)
        for one in self._plan.rules if self._partial else ():
            # `annotate` reads every attribute, so it must look again where an error rule found no data.
            is_doubtful = one.severity is Severity.ERROR and one.name not in report.unset
            if is_doubtful and results.unchecked.get(one.name) not in (None, unchecked_before.get(one.name)):
                results.unchecked[one.name] = ""

        fresh = [finding_row(finding) for finding in report.findings_by_trace.get(trace_id, ())]
        keys, before = {row.key for row in fresh}, [row for row, _ in stored_findings]
        withdrawn = [row_id for row, row_id in stored_findings if row.label in ran and row.key not in keys]
        findings = [row for row in fresh if row not in before]
        rules = []
        for rule in sorted(ran):
            stored = rows.get((trace_id, rule, IDENTIFIER), (None,))[0]
            if stored or rule in self._charts:
                row = rule_row(trace_id, rule, results.outcome(rule))
                if row != stored and (stored or row.label != UNCHECKED):
                    rules.append(row)

        told = [*fresh, *(row for row in before if row.label not in ran and row.label in results.hit)]
        story = report.story(trace_id)
        has_story = bool(told) or (story is not None and bool(story.failures))
        text = "" if not has_story else story_text(story, told) if story else story_in(old)
        verdict = verdict_row(trace_id, results, told, text)
        if old and (withdrawn or findings or rules):
            voided = Results.stored_in(old)
            for table in (voided.checked, voided.unchecked):
                table.update(dict.fromkeys(table.keys() & ran, ""))
            changes.reopened.append(old._replace(metadata=msgspec.to_builtins(voided)))
        changes.withdrawn += withdrawn
        changes.findings += findings
        changes.rules += rules
        if verdict != old or withdrawn or findings or rules:
            changes.verdicts.append(verdict)

    def _knew_more(self, stored: Results, report: Report, place: int, spans: int) -> bool:
        return any(
            outcome not in (HIT, CLEAN, CRASHED) and stored.checked.get(one.name) == fingerprint(one.digest, spans)
            for one, outcome in zip(self._plan.rules, report.outcomes[place], strict=True)
        )

    def _record(self, report: Report, place: int, trace_id: str, spans: int, results: Results) -> set[str]:
        """Put this run's results among the stored ones, and name the rules that gave one."""
        worst = {finding.rule: finding.severity for finding in reversed(report.findings_by_trace.get(trace_id, ()))}
        ran = set()
        for configured, outcome, blind in zip(
            self._plan.rules, report.outcomes[place], report.blind[place], strict=True
        ):
            name = configured.name
            if outcome == CRASHED:  # whatever it stored before stands, and the next run tries again
                if blind and results.fingerprint(name) is None and name not in results.blind:
                    results.blind.append(name)
                continue
            ran.add(name)
            results.forget(name)
            checked = outcome in (HIT, CLEAN)
            (results.checked if checked else results.unchecked)[name] = fingerprint(configured.digest, spans)
            if outcome == HIT:
                results.hit[name] = worst[name]
                results.record_only += [name] * configured.record_only
            if checked and (configured.record_only or configured.severity is Severity.INFO):
                results.silent.append(name)
            results.blind += [name] * bool(blind)
        return ran
