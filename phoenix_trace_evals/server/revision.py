"""What a run found in a trace, and how the trace's stored rows must change to say so."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..engine.hits import Severity
from ..engine.plan import Plan
from ..engine.report import CRASHED, Report
from ..engine.story import Story
from ..engine.verdict import CLEAN, HIT, UNCHECKED
from ..model.needs import Needs
from .annotations import Key, Stored
from .scheme import IDENTIFIER, Annotation, Results, finding_row, fingerprint, story_in, story_text, verdict_row


@dataclass
class Evaluated:
    trace_id: str
    results: Results  # of this run's rules alone
    findings: list[Annotation] = field(default_factory=list)
    story: Story | None = None
    unread: str = ""  # why no rule could look at it


def fingerprints(plan: Plan, spans: int, passed: bool | None = None) -> dict[str, str]:
    """By rule, for a trace of so many spans whose annotation gives that outcome."""
    return {
        one.name: fingerprint(one.digest, spans, passed if passed is None or one.rule.needs & Needs.TASKS else None)
        for one in plan.rules
    }


def evaluated_in(report: Report, places: Iterable[int], passed: Mapping[str, bool | None]) -> Iterator[Evaluated]:
    """The traces at those rows of the report. `passed` has the outcomes that annotations gave."""
    trace_ids, sizes = report.traces.trace_id.tolist(), report.traces.spans.tolist()
    for place in places:
        trace_id = trace_ids[place]
        findings = report.findings_by_trace.get(trace_id, [])
        worst = {finding.rule: finding.severity for finding in reversed(findings)}
        results = _results(report, place, fingerprints(report.plan, sizes[place], passed.get(trace_id)), worst)
        yield Evaluated(trace_id, results, list(map(finding_row, findings)), report.story(trace_id))


def unread(plan: Plan, trace_id: str, spans: int, passed: bool | None, limit: str) -> Evaluated:
    """A trace that is over a limit. Some rule is blind to it, so that no earlier result can make it a pass."""
    unchecked = fingerprints(plan, spans, passed)
    blind = [one.name for one in plan.rules if one.severity is Severity.ERROR] or list(unchecked)
    return Evaluated(trace_id, Results(unchecked=unchecked, blind=blind), unread=f"Not read: it has over {limit}.")


def _results(report: Report, place: int, marks: Mapping[str, str], worst: Mapping[str, str]) -> Results:
    results = Results()
    outcomes, blinded = report.outcomes[place].tolist(), report.blind[place].tolist()
    for configured, outcome, blind in zip(report.plan.rules, outcomes, blinded, strict=True):
        name = configured.name
        if blind:
            results.blind.append(name)
        if outcome == CRASHED:  # it gets no fingerprint, so the next run tries again
            continue
        checked = outcome in (HIT, CLEAN)
        (results.checked if checked else results.unchecked)[name] = marks[name]
        if outcome == HIT:
            results.hit[name] = worst[name]
            if configured.record_only:
                results.record_only.append(name)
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
        told = trace.findings + standing
        verdict = verdict_row(trace.trace_id, results, told, _story(trace, told, old_verdict))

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


def _story(trace: Evaluated, findings: list[Annotation], old_verdict: Annotation | None) -> str:
    if trace.story and (findings or trace.story.failures):
        return story_text(trace.story, findings)
    return trace.unread or (story_in(old_verdict) if findings else "")
