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
from .results import ANOMALY, INVALID, OK, UNJUDGED, Judgement, Judgements, StepJudgement
from .run import Judge, SelectedTrace, Selection, candidates_in, selections, thumbs_down

JUDGE = "judge"
JUDGE_VERDICT, JUDGE_STEP, JUDGE_CAUSE = "judge_verdict", "judge_step", "judge_cause"
STEP_IDENTIFIER = finding_identifier(JUDGE)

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

    `share` is that of the traces which the rules see. The judge's sample is uniform only within it.
    """

    def __init__(self, judge: Judge, plan: Plan, *, dry_run: bool = False, share: float = 1) -> None:
        self._judge = judge
        self._plan = plan
        self._dry_run = dry_run
        self._of_rules = share
        self._share = min(share, judge.settings.sample)
        self._postponed: dict[str, _Postponed] = {}
        self._unfinished: dict[str, None] = {}  # the traces of rounds that Phoenix cut short

    def round(self, project: Project, window: Window, report: RuleResults) -> ProjectJudgements:
        """`report` is of the traces that the rules have just evaluated."""
        source, now = PhoenixSource(project, window), time.monotonic()
        disliked = thumbs_down(source) if window.since < window.until else ()
        unwritten = selections(report, self._share, disliked) if self._dry_run else {}
        due_again = [trace_id for trace_id, rest in self._postponed.items() if rest.until <= now]
        self._unfinished |= dict.fromkeys(report.traces.trace_id.tolist())
        fingerprints: dict[str, str] = {}
        unchanged = 0

        def due() -> Iterator[SelectedTrace]:
            nonlocal unchanged
            for ids in _trace_ids(source, [*self._unfinished, *due_again]):
                chosen = self._chosen(project, ids, disliked) | {key: unwritten[key] for key in ids if key in unwritten}
                rows = Annotations(project).on_traces(list(chosen), [JUDGE_VERDICT]).values()
                stored, sizes = {row.target_id: _fingerprint_in(row) for row, _ in rows}, {}
                for trace_id, trace in census(source.query, chosen).items():
                    verdict, rules, sampled, _ = chosen[trace_id]
                    wanted = _fingerprint(self._judge.digest, trace.spans, verdict, list(rules), sampled)
                    rest = self._postponed.get(trace_id)
                    if wanted == stored.get(trace_id):
                        unchanged += 1
                    elif trace.ready and not (rest and rest.fingerprint == wanted and rest.until > now):
                        fingerprints[trace_id], sizes[trace_id] = wanted, trace.spans
                yield from candidates_in(source.read(sizes, self._plan.attributes), source, self._plan, chosen)

        judgements = self._judge.run(due())
        written = write_judgements(project, judgements, dry_run=self._dry_run)
        self._unfinished.clear()
        tried = {key: self._postponed.pop(key).since for key in {*due_again, *fingerprints} if key in self._postponed}
        until = time.monotonic() + (_AFTER_AN_OUTAGE if judgements.stopped else _AFTER_A_TRY)
        for one in judgements.each:
            if not one.final and now - (since := tried.get(one.trace_id, now)) < _FOR_AT_MOST:
                self._postponed[one.trace_id] = _Postponed(fingerprints[one.trace_id], since, until)
        return ProjectJudgements(**vars(judgements), written=written, unchanged=unchanged)

    def _chosen(self, project: Project, trace_ids: list[str], disliked: Container[str]) -> dict[str, Selection]:
        chosen = {}
        for row, _ in Annotations(project).on_traces(trace_ids, [VERDICT]).values():
            results = Results.stored_in(row)
            rules = {rule for rule, level in results.hit.items() if level != Severity.INFO} - set(results.record_only)
            why = {"sampled": self._is_sampled(row.target_id, results.session), "disliked": row.target_id in disliked}
            if (selection := Selection.of(self._plan, results.label, results.hit, rules, **why)).chosen:
                chosen[row.target_id] = selection
        return chosen

    def _is_sampled(self, trace_id: str, session: str) -> bool:
        if session:  # the rules' sample takes whole sessions
            return in_sample(session, self._of_rules) and in_sample(trace_id, self._share / self._of_rules)
        return in_sample(trace_id, self._share)


def _trace_ids(source: PhoenixSource, besides: list[str]) -> Iterator[list[str]]:
    """The window's and those others, each once. An idle round of a watch has an empty window."""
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


def _fingerprint(digest: str, spans: int, verdict: str, rules: Sequence[str], sampled: bool) -> str:
    return hex_digest(canonical([digest, spans, verdict, rules, sampled]))[:16]


def _fingerprint_in(row: Annotation) -> str | None:
    return record_in(row, _Stamp).fingerprint


def _verdict_row(one: Judgement, digest: str) -> Annotation:
    """It has a fingerprint only if another run would have nothing to add."""
    facts = {
        "format": FORMAT,
        "fingerprint": _fingerprint(digest, one.spans, one.verdict, one.rules, one.sampled) if one.final else None,
        **{name: getattr(one, name) for name in ("anomalies", "risk", "weakest_step", "weakest_span_id", "raw")},
        **{name: getattr(one, name) for name in ("scores", "path", "parts", "cut", "invalid", "sampled")},
    }
    metadata = {name: value for name, value in facts.items() if value is not None}
    explanation = one.explanation + (f"\nPath: {one.path}" if one.steps else "")
    return _on_trace(one, JUDGE_VERDICT, one.tier, float(one.faulted), explanation)._replace(metadata=metadata)


def _trace_rows(one: Judgement, settings: JudgeSettings) -> Iterator[Annotation]:
    for name, score in one.scores.items():
        label = "weak" if round(1 - score / 10, 4) >= settings.review_at else OK
        yield _on_trace(one, f"{JUDGE}_{name}", label, score, f"{score:.1f} of 10")
    for name in one.faults.keys() & settings.questions.keys():
        label, chance = ANOMALY if name in one.anomalies else OK, one.faults[name]
        explanation = f"{settings.questions[name].ask} The good answer is {1 - chance:.0%} likely."
        yield _on_trace(one, f"{JUDGE}_{name}", label, round(10 - 10 * chance, 2), explanation)
    if one.cause:
        yield _on_trace(one, JUDGE_CAUSE, one.cause, None, f"A hint at the cause of {', '.join(one.rules)}")


def _step_rows(one: Judgement) -> Iterator[Annotation]:
    """Calls with no span of their own can put several steps on one LLM span, which holds one row."""
    by_span: dict[str, list[StepJudgement]] = {}
    for step in one.steps:
        by_span.setdefault(step.span_id, []).append(step)
    for span_id, steps in by_span.items():
        worst = min(steps, key=lambda step: (_WORST_FIRST.index(step.label), -(step.risk or 0)))
        score = round(10 - 10 * worst.risk, 2) if one.scored and worst.risk is not None else None
        facts = ("step", "status", "scores", "anomalies", "cut", *["raw"] * (worst.raw is not None))
        metadata = {name: getattr(worst, name) for name in facts}
        explanation = "\n".join(step.explanation for step in steps)
        yield Annotation("span", span_id, JUDGE_STEP, STEP_IDENTIFIER, worst.label, score, explanation, metadata, "LLM")


def _on_trace(one: Judgement, name: str, label: str, score: float | None, explanation: str) -> Annotation:
    """Phoenix's mean is unweighted, so a trace that was chosen for looking bad gets no score."""
    return Annotation(
        "trace", one.trace_id, name, IDENTIFIER, label, score if one.scored else None, explanation, None, "LLM"
    )


def write_judgements(project: Project, found: Judgements, *, dry_run: bool, but: Container[str] = ()) -> Written:
    """A trace that is only waiting for its turn gets no row, and keeps any that it has."""
    annotations, steps = Annotations(project, dry_run=dry_run), SpanRows(project, JUDGE_STEP)
    judged = [one for one in found.each if (one.tier != UNJUDGED or one.final) and one.trace_id not in but]
    if judged:
        about = "The judge's tier. Only a uniform sample of traces has a score."
        Charts(annotations).link(JUDGE_VERDICT, about, _SCORES)
    for part in chunks(judged, _WRITTEN_AT_ONCE):
        annotations.revise(_revisions(part, found, annotations, steps))
    return Written(annotations.written, annotations.deleted)


def _revisions(
    judgements: Sequence[Judgement], found: Judgements, annotations: Annotations, steps: SpanRows
) -> Iterator[Revision]:
    old_verdicts, stored = {}, defaultdict(list)
    for row, row_id in annotations.on_traces([one.trace_id for one in judgements]).values():
        if row.name == JUDGE_VERDICT:
            old_verdicts[row.target_id] = row
        elif is_judges(row.name):
            stored[row.target_id].append((row, row_id))
    verdicts = {one.trace_id: _verdict_row(one, found.digest) for one in judgements}
    due = [key for key, row in verdicts.items() if not (_fingerprint_in(row) and row == old_verdicts.get(key))]
    old_steps, by_id = steps.of(due, [JUDGE]), {one.trace_id: one for one in judgements}
    for key in due:
        rows = [*_step_rows(by_id[key]), *_trace_rows(by_id[key], found.settings)]
        old = old_verdicts.get(key)
        unstamped = {name: value for name, value in ((old and old.metadata) or {}).items() if name != "fingerprint"}
        yield Revision(verdicts[key], rows, old, stored[key] + old_steps.get(key, []), unstamped)
