"""Delete this tool's annotations, and no one else's."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from ...engine.plan import expand
from ...engine.rule import Rule
from ...engine.verdict import VERDICT
from ...errors import PhoenixError
from ...server.annotations import Annotations, SpanRows, Stored
from ...server.charts import Charts
from ...server.connection import DISK_FULL, Project, unless_refused
from ...server.review_labels import is_withdrawn
from ...server.schema import FINDING, Annotation, Results, story_in, verdict_row
from ...server.session_verdicts import SessionVerdicts
from ...server.source import EVER, PhoenixSource, Window
from ...server.watermark import forget_watermarks
from ...spans.times import Moment
from ..judge.in_phoenix import JUDGE, JUDGE_STEP, JUDGE_VERDICT, is_judges


@dataclass
class Removed:
    deleted: int
    revised: int  # verdicts that were made again without the removed rules


def _rules_named(names: Collection[str], known: dict[str, Rule], project: Project) -> list[str]:
    """A rule that is no longer installed is still known to the verdicts that it wrote."""
    unknown = set(names) - known.keys() - {one.family for one in known.values()}
    found = unknown & {JUDGE}
    for row in Annotations(project).newest_first(VERDICT) if found != unknown else ():
        found |= unknown & Results.stored_in(row).rules
        if found == unknown:
            break
    return sorted(expand(set(names) - found, known) | found)


def remove(
    project: Project,
    known: dict[str, Rule],
    rules: Collection[str] = (),
    since: Moment | None = None,
    *,
    dry_run: bool = False,
    progress: Callable[[None, int], None] = lambda share, rows: None,
) -> Removed:
    """Those of `rules` or families, or all, on the traces since `since`, or ever. `judge` stands for the judge's.

    Findings are looked up by rule. Verdicts name their rules, and `known` covers findings that a killed run left.
    """
    rules = _rules_named(rules, known, project)
    if not dry_run:
        with unless_refused(DISK_FULL):  # which is a reason to remove, and does not stop deletes
            project.phoenix.check_right_to_write()
        forget_watermarks(project)
    window = EVER if since is None else Window.of(since, EVER.until)
    annotations = Annotations(project, dry_run=dry_run)
    of_judge = not rules or JUDGE in rules
    if since is None:
        # First, so that no chart is left with only some of its rows.
        charts = [*rules, JUDGE_VERDICT] if of_judge else rules
        Charts(annotations).unlink(charts if rules else None)
    sessions = None if since is None and not rules else SessionVerdicts(annotations)
    if sessions is None:
        annotations.delete_all_on_sessions()
    findings, steps = SpanRows(project, FINDING), SpanRows(project, JUDGE_STEP)
    unrevised = 0
    for trace_ids in PhoenixSource(project, window).slices():
        rows = list(annotations.on_traces(trace_ids).values())
        ran = {rule for row, _ in rows if row.name == VERDICT for rule in Results.stored_in(row).rules}
        found_by_rules = findings.of(trace_ids, ran.union(known, rules))
        unrevised += _remove_rows(annotations, sessions, rows, found_by_rules, set(rules))
        if of_judge:
            annotations.delete("span", [key for found in steps.of(trace_ids, [JUDGE]).values() for _, key in found])
        progress(None, annotations.deleted)
    if unrevised:
        raise PhoenixError(
            f"deleted {annotations.deleted:,} annotations, but Phoenix's disk is full, so {unrevised:,} verdicts still "
            "count those rules. Run this again once it takes writes"
        )
    return Removed(annotations.deleted, annotations.written)


def _remove_rows(
    annotations: Annotations,
    sessions: SessionVerdicts | None,
    rows: list[Stored],
    findings: dict[str, list[Stored]],
    rules: set[str],
) -> int:
    """Gives the number of verdicts that could not be revised."""

    def is_unwanted(name: str) -> bool:
        return not rules or name in rules or (JUDGE in rules and is_judges(name))

    verdicts = {row_id: row for row, row_id in rows if row.name == VERDICT}
    emptied, revised = [], []
    for row_id, row in verdicts.items():
        stored = Results.stored_in(row).rules
        if not rules or stored <= rules:
            emptied.append(row_id)
        elif stored & rules:
            revised.append(_without(rules, row, findings.get(row.target_id, [])))
    if sessions:  # first, since only a verdict tells which session its trace is in
        for row_id in emptied:
            sessions.note(verdicts[row_id], is_deleted=True, is_stored=False)
        for row in revised:
            sessions.note(row, is_stored=False)
        with unless_refused(DISK_FULL):
            sessions.settle()
    unwanted = [(row.name, row_id) for row, row_id in rows if row.name != VERDICT and is_unwanted(row.name)]
    # Verdicts go first: one that outlived its rows would make `annotate` pass over the trace.
    annotations.delete("trace", emptied + [row_id for name, row_id in unwanted if name == JUDGE_VERDICT])
    with unless_refused(DISK_FULL):
        annotations.write(revised)
        revised = []
    annotations.delete("trace", [row_id for name, row_id in unwanted if name != JUDGE_VERDICT])
    on_spans = [stored for found in findings.values() for stored in found]
    annotations.delete("span", [row_id for row, row_id in on_spans if not rules or row.label in rules])
    return len(revised)


def _without(rules: set[str], verdict: Annotation, findings: list[Stored]) -> Annotation:
    results = Results.stored_in(verdict).without(rules)
    kept = [row for row, _ in findings if row.label in results.hit and not is_withdrawn(row)]
    return verdict_row(verdict.target_id, results, kept, story_in(verdict))
