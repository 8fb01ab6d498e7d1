"""What a run found in a trace, and how the trace's stored rows must change to say so."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from ..engine.hits import Severity
from ..engine.report import CRASHED, Report
from ..engine.verdict import CLEAN, HIT, UNCHECKED
from .annotations import Key, Stored
from .scheme import IDENTIFIER, Annotation, Results, finding_row, fingerprint, story_in, story_text, verdict_row


@dataclass
class Evaluated:
    trace_id: str
    start: datetime
    results: Results  # of this run's rules alone
    findings: list[Annotation]
    report: Report


def evaluated_in(report: Report, places: Iterable[int] | None = None) -> Iterator[Evaluated]:
    """The traces at those rows of the report, or all."""
    traces = report.traces
    trace_ids, starts, sizes = traces.trace_id.tolist(), traces.start.tolist(), traces.spans.tolist()
    for place in range(len(traces)) if places is None else places:
        findings = report.findings_by_trace.get(trace_ids[place], [])
        worst = {finding.rule: finding.severity for finding in reversed(findings)}
        results = _results(report, place, sizes[place], worst)
        yield Evaluated(trace_ids[place], starts[place], results, list(map(finding_row, findings)), report)


def _results(report: Report, place: int, spans: int, worst: Mapping[str, str]) -> Results:
    results = Results()
    for configured, outcome, blind in zip(report.plan.rules, report.outcomes[place], report.blind[place], strict=True):
        name = configured.name
        results.blind += [name] * bool(blind)
        if outcome == CRASHED:  # it gets no fingerprint, so the next run tries again
            continue
        checked = outcome in (HIT, CLEAN)
        (results.checked if checked else results.unchecked)[name] = fingerprint(configured.digest, spans)
        if outcome == HIT:
            results.hit[name] = worst[name]
            results.record_only += [name] * configured.record_only
        if checked and (configured.record_only or configured.severity is Severity.INFO):
            results.silent.append(name)
    return results


@dataclass
class Revision:
    """The changes to some traces' rows."""

    voided: list[Annotation] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    findings: list[Annotation] = field(default_factory=list)
    rules: list[Annotation] = field(default_factory=list)
    verdicts: list[Annotation] = field(default_factory=list)

    def add(
        self,
        trace: Evaluated,
        old_verdict: Annotation | None,
        old_findings: list[Stored],
        old_rows: Mapping[Key, Stored],
        charted: Container[str],
    ) -> None:
        stored = Results.stored_in(old_verdict)
        results, ran = stored.updated(trace.results), trace.results.rules
        before, keys = [row for row, _ in old_findings], {row.key for row in trace.findings}
        withdrawn = [row_id for row, row_id in old_findings if row.label in ran and row.key not in keys]
        findings = [row for row in trace.findings if row not in before]
        rules = list(_changed_rule_rows(trace.trace_id, results, ran, old_rows, charted))
        standing = [row for row in before if row.label not in ran and row.label in results.hit]
        verdict = _verdict(trace, results, trace.findings + standing, old_verdict)

        others_change = bool(withdrawn or findings or rules)
        if old_verdict and others_change:
            self.voided.append(old_verdict._replace(metadata=stored.voided(ran).metadata))
        self.withdrawn += withdrawn
        self.findings += findings
        self.rules += rules
        if others_change or verdict != old_verdict:
            self.verdicts.append(verdict)


def _changed_rule_rows(
    trace_id: str, results: Results, ran: set[str], old_rows: Mapping[Key, Stored], charted: Container[str]
) -> Iterator[Annotation]:
    for rule in sorted(ran):
        old = old_rows.get((trace_id, rule, IDENTIFIER), (None,))[0]
        if old or rule in charted:
            row = results.rule_row(trace_id, rule)
            if row != old and (old or row.label != UNCHECKED):
                yield row


def _verdict(trace: Evaluated, results: Results, findings: list[Annotation], old: Annotation | None) -> Annotation:
    story = trace.report.story(trace.trace_id)
    has_story = bool(findings) or (story is not None and bool(story.failures))
    text = "" if not has_story else story_text(story, findings) if story else story_in(old)
    return verdict_row(trace.trace_id, results, findings, text)
