"""Bring the stored annotations in line with what a run found, writing only what differs."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from ..engine.hits import RANKS, Severity
from ..engine.plan import Plan
from ..engine.report import CRASHED, RuleResults
from ..engine.story import Story
from ..engine.verdict import CLEAN, HIT, VERDICT
from ..model.needs import Needs
from ..spans.bulk import chunks
from ..spans.times import micros
from .annotations import Annotations, Key, Revision, SpanRows, Stored
from .charts import BACKFILL, Charts
from .connection import Phoenix, Project
from .review_labels import Label, as_reviewed, is_withdrawn, labels_on, reviewed_spans
from .schema import (
    FINDING,
    IDENTIFIER,
    Annotation,
    Results,
    finding_row,
    fingerprint,
    severity_in,
    story_in,
    story_text,
    verdict_row,
    with_earlier,
)
from .session_verdicts import SessionVerdicts
from .sessions import Member, SessionIndex
from .source import Census, Window, census
from .span_query import TRACES_AT_ONCE, SpanQuery


@dataclass
class Evaluated:
    trace_id: str
    results: Results  # of this run's rules alone
    findings: list[Annotation] = field(default_factory=list)
    story: Story | None = None
    unread: str = ""  # why it is unchecked
    member: Member | None = None  # of its session


def fingerprints(plan: Plan, spans: int, passed: bool | None = None) -> dict[str, str]:
    """By rule, for a trace of so many spans whose annotation gives that outcome."""
    return {
        one.name: fingerprint(one.digest, spans, passed if passed is None or one.rule.needs & Needs.TASKS else None)
        for one in plan.rules
    }


def evaluated_in(report: RuleResults, places: Iterable[int], passed: Mapping[str, bool | None]) -> Iterator[Evaluated]:
    """The traces at those rows of the report. `passed` has the outcomes that annotations gave."""
    trace_ids, sizes = report.traces.trace_id.tolist(), report.traces.spans.tolist()
    reasons, starts = report.traces.reason.tolist(), micros(report.traces.start, len(sizes)).tolist()
    for place in places:
        trace_id = trace_ids[place]
        findings = report.findings_by_trace.get(trace_id, [])
        worst = {finding.rule: finding.severity for finding in reversed(findings)}
        session, earlier = report.sessions.get(trace_id, ("", ""))
        own = fingerprints(report.plan, sizes[place], passed.get(trace_id))
        results = _results(report, place, with_earlier(own, earlier), worst)
        results.session, results.earlier = session, earlier
        why = reasons[place] and f"Unchecked: {reasons[place]}."
        member = Member(starts[place], trace_id, sizes[place])
        yield Evaluated(trace_id, results, list(map(finding_row, findings)), report.story(trace_id), why, member)


def unread(plan: Plan, trace_id: str, spans: int, passed: bool | None, limit: str) -> Evaluated:
    """A trace that is over a limit. Some rule is blind to it, so that no earlier result can make it a pass."""
    unchecked = fingerprints(plan, spans, passed)
    blind = [one.name for one in plan.rules if one.severity is Severity.ERROR] or list(unchecked)
    return Evaluated(trace_id, Results(unchecked=unchecked, blind=blind), unread=f"Not read: it has over {limit}.")


def _results(report: RuleResults, place: int, prints: Mapping[str, str], worst: Mapping[str, str]) -> Results:
    results = Results()
    outcomes = [report.grid.labels[code] for code in report.grid.codes[place].tolist()]
    blinded = report.grid.blind[place].tolist()
    for configured, outcome, blind in zip(report.plan.rules, outcomes, blinded, strict=True):
        name = configured.name
        if blind:
            results.blind.append(name)
        if outcome == CRASHED:  # it gets no fingerprint, so the next run tries again
            continue
        checked = outcome in (HIT, CLEAN)
        (results.checked if checked else results.unchecked)[name] = prints[name]
        if outcome == HIT:
            results.hit[name] = worst[name]
            if configured.record_only:
                results.record_only.append(name)
        if checked and (configured.record_only or configured.severity is Severity.INFO):
            results.silent.append(name)
    return results


def _revision(
    trace: Evaluated,
    on_traces: Mapping[Key, Stored],
    old_findings: list[Stored],
    labels: Sequence[Label],
    charted: Container[str],
) -> Revision:
    """The stored results of the rules that did not run stand, as far as people's labels let them."""
    old_verdict = on_traces.get((trace.trace_id, VERDICT, IDENTIFIER), (None,))[0]
    old = Results.stored_in(old_verdict)
    results, ran = old.updated(trace.results), trace.results.rules
    kept = [row for row, _ in old_findings if row.label in results.rules - ran]
    kept = [row for row in kept if row.label in results.hit or is_withdrawn(row)]
    findings = as_reviewed(trace.findings + kept, labels)
    standing = [row for row in findings if not is_withdrawn(row)]
    reviewed = {row.label or "" for row in (*kept, *findings) if is_withdrawn(row)}
    for rule in reviewed:
        results.hit.pop(rule, None)
        if severities := [severity_in(row) for row in standing if row.label == rule]:
            results.hit[rule] = min(severities, key=RANKS.__getitem__)
    revised = ran | reviewed
    rows = [row for row in findings if row.label in revised]
    stored = [one for one in old_findings if one[0].label in revised]
    for rule in sorted(revised):
        if old_row := on_traces.get((trace.trace_id, rule, IDENTIFIER)):
            stored.append(old_row)
        if old_row or (rule in charted and rule in results.checked):
            rows.append(results.rule_row(trace.trace_id, rule))
    verdict = verdict_row(trace.trace_id, results, standing, _story(trace, findings, old_verdict))
    return Revision(verdict, rows, old_verdict, stored, old.voided(revised).metadata if old_verdict else {})


def _story(trace: Evaluated, findings: list[Annotation], old_verdict: Annotation | None) -> str:
    if trace.story and (findings or trace.story.failures):
        return "\n".join(filter(None, [trace.unread, story_text(trace.story, findings)]))
    return trace.unread or (story_in(old_verdict) if findings or not trace.results.rules else "")


@dataclass
class Written:
    """What a run changed in Phoenix, or would have."""

    rows: int = 0
    deleted: int = 0
    charts: list[str] = field(default_factory=list)  # rules that got their chart
    left_out: dict[str, str] = field(default_factory=dict)  # trace id: why


class WriteBack:
    """Several threads may write different traces at once."""

    def __init__(self, project: Project, plan: Plan, window: Window, *, dry_run: bool) -> None:
        self.annotations = Annotations(project, dry_run=dry_run)
        self.sessions = SessionVerdicts(self.annotations)
        self.withdrawn: set[tuple[str, str | None]] = set()  # the span and rule of each finding that is marked wrong
        self._plan = plan
        self._lock = threading.Lock()  # for the charts and the listing of findings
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

    def follow_labels(self, written: Container[str]) -> None:
        """Withdraw the findings that people marked wrong, and restore those no longer so marked, whatever their age."""
        reviewed = sorted({key for key in reviewed_spans(self.annotations.project).values() if key not in written})
        for some in chunks(reviewed, TRACES_AT_ONCE):
            self.write([Evaluated(trace_id, Results()) for trace_id in self.annotations.verdicts(some)])

    def write(self, traces: Sequence[Evaluated]) -> None:
        if not traces:
            return
        with self._lock:
            self._charts.prepare()
            checked = {rule for one in traces for rule in one.results.checked}
            self.chart(fired_in(trace.results for trace in traces), checked)
            uncharted = [one.name for one in self._plan.rules if one.name not in self._charts]
            revisions = self._revisions(traces)
        self.annotations.revise(revisions)
        with self._lock:
            self._charts.follow_others([trace.trace_id for trace in traces], uncharted)
        for revision in revisions:
            self.withdrawn.update((row.target_id, row.label) for row in revision.rows if is_withdrawn(row))
            self.sessions.note(revision.verdict, is_stored=not self.annotations.dry_run)
        members = {trace.trace_id: trace.member for trace in traces if trace.member}
        self.sessions.settle_new((revision.verdict for revision in revisions), members)

    def _revisions(self, traces: Sequence[Evaluated]) -> list[Revision]:
        """The stored rows are read only now, after the spans, so they include what any run wrote from fewer spans."""
        rows = self.annotations.on_traces([trace.trace_id for trace in traces])
        verdicts = {row.target_id: row for row, _ in rows.values() if row.name == VERDICT}
        rules = set(self._plan.known).union(*(Results.stored_in(row).rules for row in verdicts.values()))
        findings = self._findings.of([trace.trace_id for trace in traces if not trace.story], rules)
        if nodes := [(node, trace.trace_id) for trace in traces if trace.story for node in trace.story.nodes]:
            first = datetime.fromtimestamp(min(node.start for node, _ in nodes) / 1e6, UTC)
            findings |= self._findings.on({node.span_id: trace_id for node, trace_id in nodes}, first, rules)
        trace_of = {row.target_id: trace_id for trace_id, stored in findings.items() for row, _ in stored}
        labels = defaultdict[str, list[Label]](list)
        for label in labels_on(self.annotations.project, trace_of):
            labels[trace_of[label.span_id]].append(label)
        if self.annotations.dry_run:
            rows = self._charts.pretend({trace.trace_id: trace.results for trace in traces}, verdicts) | rows
        return [
            _revision(one, rows, findings.get(one.trace_id, []), labels[one.trace_id], self._charts) for one in traces
        ]


def fired_in(results: Iterable[Results]) -> set[str]:
    """The rules with an error or a warning finding."""
    return {rule for one in results for rule, severity in one.hit.items() if severity != Severity.INFO}


_NAMED = 5


def log(report: RuleResults, project_name: str | None, client: Any, *, dry_run: bool) -> Written:
    project = Phoenix(client).project(project_name)
    if not dry_run:
        project.phoenix.check_right_to_write()
    trace_ids = report.traces.trace_id.tolist()
    stored = census(SpanQuery(project), trace_ids)
    left_out = unfit(project, stored, dict(zip(trace_ids, report.traces.spans.tolist(), strict=True)), "evaluated")
    left_out = _without_earlier_turns(project, report, stored.keys()) | left_out
    places = [place for place, trace_id in enumerate(trace_ids) if trace_id not in left_out]
    written = Written()
    if places:
        starts = [stored[trace_ids[place]].start for place in places]
        window = Window(min(starts), max(starts) + timedelta(seconds=1))
        writer = WriteBack(project, report.plan, window, dry_run=dry_run)
        for chunk in chunks(places, TRACES_AT_ONCE):
            left_out |= _write(writer, report, list(evaluated_in(report, chunk, {})))
        writer.sessions.settle()
        written = writer.written
    return with_left_out(written, left_out, len(trace_ids), depth=4)


def _without_earlier_turns(project: Project, report: RuleResults, stored: Container[str]) -> dict[str, str]:
    known: dict[str, list[str]] = {}
    for trace_id, (session, _) in report.sessions.items():
        if trace_id in stored:
            known.setdefault(session, []).append(trace_id)
    return {
        trace_id: "Phoenix has earlier turns of its session that it was not evaluated with: use read(project=...)"
        for session in SessionIndex(project).sessions(known).values()
        for trace_id, digest in session.digests.items()
        if trace_id in report.sessions and report.sessions[trace_id][1] != digest
    }


def with_left_out(written: Written, left_out: dict[str, str], total: int, depth: int) -> Written:
    """It warns of them too, in the user's code, which is `depth` frames up."""
    written.left_out = left_out
    if left_out:
        named = "; ".join(f"{trace_id} ({why})" for trace_id, why in list(left_out.items())[:_NAMED])
        more = "; the rest are in the result's left_out" if len(left_out) > _NAMED else ""
        warnings.warn(f"left out {len(left_out)} of {total} traces: {named}{more}", stacklevel=depth)
    return written


def unfit(project: Project, stored: Mapping[str, Census], sizes: Mapping[str, int], verb: str) -> dict[str, str]:
    """By trace, why a result from so many spans cannot be stored."""
    reasons = {}
    for trace_id, spans in sizes.items():
        if (trace := stored.get(trace_id)) is None:
            reasons[trace_id] = f"not in the project {project.name}"
        elif trace.spans != spans:
            reasons[trace_id] = f"{spans} spans were {verb}, and Phoenix has {trace.spans}"
        elif not trace.ready:
            reasons[trace_id] = "still running"
    return reasons


def _write(writer: WriteBack, report: RuleResults, traces: list[Evaluated]) -> dict[str, str]:
    """A dataframe may lack attributes that Phoenix has. Gives the traces that were left out for that."""
    verdicts = writer.annotations.verdicts([trace.trace_id for trace in traces])
    errors = {one.name for one in report.plan.rules if one.severity is Severity.ERROR} - report.unset
    left_out = {}
    for trace in traces:
        stored, unchecked = Results.stored_in(verdicts.get(trace.trace_id)), trace.results.unchecked.items()
        if unchecked & stored.checked.items():
            left_out[trace.trace_id] = "the spans that were evaluated lack attributes that Phoenix has"
        # `annotate` reads every attribute, so it must look again where an error rule found no data.
        trace.results = trace.results.voided({rule for rule, _ in unchecked - stored.unchecked.items()} & errors)
    writer.write([trace for trace in traces if trace.trace_id not in left_out])
    return left_out
