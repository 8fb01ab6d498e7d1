"""`annotate --judge`: judge what the stored verdicts choose, unless it has been judged as it now stands.

Only the annotations that differ are written. `docs/judge.md` describes them for users.
"""

import time
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ...engine.config_tables import JudgeSettings
from ...engine.hits import Severity
from ...engine.plan import Plan
from ...engine.report import RuleResults
from ...engine.verdict import BLOCK, PASS, REVIEW, VERDICT
from ...server.annotations import Annotations, Revision, SpanRows
from ...server.charts import Charts
from ...server.connection import Project
from ...server.schema import FORMAT, IDENTIFIER, Annotation, Results, finding_identifier, record_in
from ...server.source import PhoenixSource, Window, census
from ...server.writeback import Written
from ...spans.bulk import chunks
from ...spans.sampling import in_sample
from ...values import canonical, hex_digest
from .results import ANOMALY, INVALID, OK, UNJUDGED, Judgement, Judgements, StepJudgement, fields_of, risk_of, score_of
from .run import Judge, SelectedTrace, Selection, candidates_in, selections, thumbs_down

JUDGE = "judge"
JUDGE_VERDICT, JUDGE_STEP, JUDGE_CAUSE = "judge_verdict", "judge_step", "judge_cause"
STEP_IDENTIFIER = finding_identifier(JUDGE)

_IN_A_VERDICT = "anomalies risk weakest_step weakest_span_id raw scores path parts cut invalid sampled"
_IN_A_STEP = "step status scores anomalies cut raw"
_WORST_FIRST = (INVALID, ANOMALY, UNJUDGED, OK)
_WRITTEN_AT_ONCE = 500
_SCORES: dict[str, float | None] = {BLOCK: 1, REVIEW: 1, PASS: 0, UNJUDGED: None}
# A watch returns to a trace that it could not finish, but not in every round, and not for ever.
_AFTER_AN_OUTAGE, _AFTER_A_TRY, _FOR_AT_MOST = 60, 6 * 3600, 48 * 3600
_TRACES_AT_ONCE = 2_000


@dataclass(eq=False, repr=False)
class ProjectJudgements(Judgements):
    written: Written
    unchanged: int  # traces that were judged before


class _Postponed(NamedTuple):
    fingerprint: str
    since: float
    until: float


class ProjectJudge:
    """Keep one for all the rounds of a watch, so that they share a budget.

    `share` is the share of traces that the rules see. The judge's sample is uniform only within it.
    """

    def __init__(self, judge: Judge, plan: Plan, *, dry_run: bool = False, share: float = 1) -> None:
        self._judge = judge
        self._plan = plan
        self._dry_run = dry_run
        self._rules_share = share
        self._share = min(share, judge.settings.sample)
        self._postponed: dict[str, _Postponed] = {}
        self._unfinished: dict[str, None] = {}  # the traces of rounds that Phoenix cut short

    def round(self, project: Project, window: Window, report: RuleResults) -> ProjectJudgements:
        """`report` is of the traces that the rules have just evaluated."""
        source = PhoenixSource(project, window)
        now = time.monotonic()
        disliked = thumbs_down(source) if window.since < window.until else ()
        unwritten = selections(report, self._share, disliked) if self._dry_run else {}
        due_again = [trace_id for trace_id, postponed in self._postponed.items() if postponed.until <= now]
        self._unfinished |= dict.fromkeys(report.traces.trace_id.tolist())
        fingerprints: dict[str, str] = {}  # of the traces that go to the judge
        unchanged = []

        def due() -> Iterator[SelectedTrace]:
            for ids in _trace_ids(source, [*self._unfinished, *due_again]):
                chosen = self._chosen(project, ids, disliked) | {key: unwritten[key] for key in ids if key in unwritten}
                rows = Annotations(project).on_traces(list(chosen), [JUDGE_VERDICT]).values()
                stored = {row.target_id: record_in(row, _Stamp).fingerprint for row, _ in rows}
                sizes = {}
                for trace_id, trace in census(source.query, chosen).items():
                    fingerprint = _fingerprint(self._judge.digest, trace.spans, chosen[trace_id])
                    postponed = self._postponed.get(trace_id)
                    is_waiting = postponed and postponed.fingerprint == fingerprint and postponed.until > now
                    if fingerprint == stored.get(trace_id):
                        unchanged.append(trace_id)
                    elif trace.ready and not is_waiting:
                        fingerprints[trace_id] = fingerprint
                        sizes[trace_id] = trace.spans
                yield from candidates_in(source.read(sizes, self._plan.attributes), source, self._plan, chosen)

        judgements = self._judge.run(due())
        written = write_judgements(project, judgements, dry_run=self._dry_run)
        self._unfinished.clear()
        retried = self._postponed.keys() & {*due_again, *fingerprints}
        first_tried = {trace_id: self._postponed.pop(trace_id).since for trace_id in retried}
        until = time.monotonic() + (_AFTER_AN_OUTAGE if judgements.stopped else _AFTER_A_TRY)
        for judgement in judgements.each:
            since = first_tried.get(judgement.trace_id, now)
            if not judgement.final and now - since < _FOR_AT_MOST:
                self._postponed[judgement.trace_id] = _Postponed(fingerprints[judgement.trace_id], since, until)
        return ProjectJudgements(**vars(judgements), written=written, unchanged=len(unchanged))

    def _chosen(self, project: Project, trace_ids: list[str], disliked: Container[str]) -> dict[str, Selection]:
        chosen = {}
        for row, _ in Annotations(project).on_traces(trace_ids, [VERDICT]).values():
            results = Results.stored_in(row)
            rules = {rule for rule, level in results.hit.items() if level != Severity.INFO} - set(results.record_only)
            why = {"sampled": self._is_sampled(row.target_id, results.session), "disliked": row.target_id in disliked}
            if selection := Selection.of(self._plan, results.label, results.hit, rules, **why):
                chosen[row.target_id] = selection
        return chosen

    def _is_sampled(self, trace_id: str, session: str) -> bool:
        if session:  # the rules' sample takes whole sessions
            return in_sample(session, self._rules_share) and in_sample(trace_id, self._share / self._rules_share)
        return in_sample(trace_id, self._share)


def _trace_ids(source: PhoenixSource, besides: list[str]) -> Iterator[list[str]]:
    """In batches, the window's traces and those others, each once. A watch's idle round has an empty window."""
    others = dict.fromkeys(besides)
    for sizes in source.slices() if source.window.since < source.window.until else ():
        for trace_id in sizes:
            others.pop(trace_id, None)
        yield list(sizes)
    yield from map(list, chunks(list(others), _TRACES_AT_ONCE))


class _Stamp(msgspec.Struct):
    fingerprint: str | None = None


def is_judges(name: str) -> bool:
    return name.startswith(f"{JUDGE}_")


def _fingerprint(digest: str, spans: int, trace: Selection | Judgement) -> str:
    return hex_digest(canonical([digest, spans, trace.verdict, list(trace.rules), trace.sampled]))[:16]


def _verdict_row(trace: Judgement, digest: str) -> Annotation:
    """The verdict has a fingerprint only if another run would have nothing to add."""
    fingerprint = _fingerprint(digest, trace.spans, trace) if trace.final else None
    facts = {"format": FORMAT, "fingerprint": fingerprint} | fields_of(trace, _IN_A_VERDICT)
    metadata = {name: value for name, value in facts.items() if value is not None}
    explanation = trace.explanation + (f"\nPath: {trace.path}" if trace.steps else "")
    return _on_trace(trace, JUDGE_VERDICT, trace.tier, float(trace.faulted), explanation)._replace(metadata=metadata)


def _trace_rows(trace: Judgement, settings: JudgeSettings) -> Iterator[Annotation]:
    for name, score in trace.scores.items():
        label = "weak" if risk_of(score) >= settings.review_at else OK
        yield _on_trace(trace, f"{JUDGE}_{name}", label, score, f"{score:.1f} of 10")
    for name in trace.faults.keys() & settings.questions.keys():
        label = ANOMALY if name in trace.anomalies else OK
        explanation = f"{settings.questions[name].ask} The good answer is {1 - trace.faults[name]:.0%} likely."
        yield _on_trace(trace, f"{JUDGE}_{name}", label, score_of(trace.faults[name]), explanation)
    if trace.cause:
        yield _on_trace(trace, JUDGE_CAUSE, trace.cause, None, f"A hint at the cause of {', '.join(trace.rules)}")


def _step_rows(trace: Judgement) -> Iterator[Annotation]:
    """Calls with no span of their own can put several steps on one LLM span, which holds one row."""
    by_span: dict[str, list[StepJudgement]] = {}
    for step in trace.steps:
        by_span.setdefault(step.span_id, []).append(step)
    for span_id, steps in by_span.items():
        worst = min(steps, key=lambda step: (_WORST_FIRST.index(step.label), -(step.risk or 0)))
        score = score_of(worst.risk) if trace.scored and worst.risk is not None else None
        metadata = {name: value for name, value in fields_of(worst, _IN_A_STEP).items() if value is not None}
        explanation = "\n".join(step.explanation for step in steps)
        yield Annotation("span", span_id, JUDGE_STEP, STEP_IDENTIFIER, worst.label, score, explanation, metadata, "LLM")


def _on_trace(trace: Judgement, name: str, label: str, score: float | None, explanation: str) -> Annotation:
    """Phoenix's mean is unweighted, so a trace that was chosen for looking bad gets no score."""
    score = score if trace.scored else None
    return Annotation("trace", trace.trace_id, name, IDENTIFIER, label, score, explanation, None, "LLM")


def write_judgements(project: Project, judged: Judgements, *, dry_run: bool, but: Container[str] = ()) -> Written:
    """A trace that is only waiting for its turn gets no row, and keeps any that it has."""
    annotations = Annotations(project, dry_run=dry_run)
    steps = SpanRows(project, JUDGE_STEP)
    traces = [trace for trace in judged.each if (trace.tier != UNJUDGED or trace.final) and trace.trace_id not in but]
    if traces:
        about = "The judge's tier. Only a uniform sample of traces has a score."
        Charts(annotations).link(JUDGE_VERDICT, about, _SCORES)
    for part in chunks(traces, _WRITTEN_AT_ONCE):
        annotations.revise(_revisions(part, judged, annotations, steps))
    return Written(annotations.written, annotations.deleted)


def _revisions(
    traces: Sequence[Judgement], judged: Judgements, annotations: Annotations, steps: SpanRows
) -> Iterator[Revision]:
    """One for each trace whose verdict is not final, or differs from the stored one."""
    old_verdicts, old_rows = {}, defaultdict(list)
    for row, row_id in annotations.on_traces([trace.trace_id for trace in traces]).values():
        if row.name == JUDGE_VERDICT:
            old_verdicts[row.target_id] = row
        elif is_judges(row.name):
            old_rows[row.target_id].append((row, row_id))
    by_id = {trace.trace_id: trace for trace in traces}
    verdicts = {key: _verdict_row(trace, judged.digest) for key, trace in by_id.items()}
    due = {key: trace for key, trace in by_id.items() if not trace.final or verdicts[key] != old_verdicts.get(key)}
    old_steps = steps.of(list(due), [JUDGE])
    for key, trace in due.items():
        rows = [*_step_rows(trace), *_trace_rows(trace, judged.settings)]
        old = old_verdicts.get(key)
        unstamped = {name: value for name, value in ((old and old.metadata) or {}).items() if name != "fingerprint"}
        yield Revision(verdicts[key], rows, old, old_rows[key] + old_steps.get(key, []), unstamped)
