"""`annotate --judge`: judge what the stored verdicts choose, unless it has been judged as it now stands."""

import time
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...engine.hits import Severity
from ...engine.plan import Plan
from ...engine.report import Report
from ...engine.verdict import VERDICT
from ...server.annotations import Annotations
from ...server.connection import Project
from ...server.schema import Results
from ...server.source import PhoenixSource, Window, census
from ...server.writeback import Written
from ...spans.bulk import chunks
from ...spans.sampling import in_sample
from .annotations import JUDGE_VERDICT, fingerprint, fingerprint_in, write_judgements
from .results import Judgements
from .run import Candidate, Judge, Selection, candidates_in, selections, thumbs_down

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

    def round(self, project: Project, window: Window, report: Report) -> ProjectJudgements:
        """`report` is of the traces that the rules have just evaluated."""
        source, now = PhoenixSource(project, window), time.monotonic()
        disliked = thumbs_down(source) if window.since < window.until else ()
        unwritten = selections(report, self._share, disliked) if self._dry_run else {}
        due_again = [trace_id for trace_id, rest in self._postponed.items() if rest.until <= now]
        self._unfinished |= dict.fromkeys(report.traces.trace_id.tolist())
        fingerprints: dict[str, str] = {}
        unchanged = 0

        def due() -> Iterator[Candidate]:
            nonlocal unchanged
            for ids in _trace_ids(source, [*self._unfinished, *due_again]):
                chosen = self._chosen(project, ids, disliked) | {key: unwritten[key] for key in ids if key in unwritten}
                rows = Annotations(project).on_traces(list(chosen), [JUDGE_VERDICT]).values()
                stored, sizes = {row.target_id: fingerprint_in(row) for row, _ in rows}, {}
                for trace_id, trace in census(source.query, chosen).items():
                    verdict, rules, sampled, _ = chosen[trace_id]
                    wanted = fingerprint(self._judge.digest, trace.spans, verdict, list(rules), sampled)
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
