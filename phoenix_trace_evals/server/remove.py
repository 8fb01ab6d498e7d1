"""Delete this tool's annotations, and no one else's."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from ..engine.verdict import VERDICT
from ..frame.times import Moment
from .annotations import Annotations
from .charts import Charts
from .connection import Project
from .judge_rows import JUDGE, JUDGE_VERDICT, StoredSteps, is_judges
from .scheme import Results, story_in, verdict_row
from .source import PhoenixSource, Window
from .stored_findings import StoredFindings

_EVER = Window(datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))


@dataclass
class Removed:
    deleted: int
    revised: int  # verdicts that were made again without the removed rules


def stored_rules(project: Project, candidates: set[str]) -> set[str]:
    """Those of `candidates` that some verdict names."""
    found: set[str] = set()
    for row in Annotations(project).newest_first(VERDICT) if candidates else ():
        found |= {rule for rule in candidates if Results.stored_in(row).fingerprint(rule) is not None}
        if found == candidates:
            break
    return found


def remove(
    project: Project,
    known: Collection[str],
    rules: Collection[str] = (),
    since: Moment | None = None,
    *,
    dry_run: bool = False,
    progress: Callable[[None, int], None] = lambda share, rows: None,
) -> Removed:
    """Those of `rules`, or all, on the traces since `since`, or ever. `judge` stands for the judge's.

    Findings are looked up by rule. Verdicts name their rules, and `known` covers findings that a killed run left.
    """
    if not dry_run:
        project.phoenix.check_right_to_write()
    window = _EVER if since is None else Window.of(since, _EVER.until)
    annotations = Annotations(project, dry_run=dry_run)
    of_judge = not rules or JUDGE in rules
    if since is None:
        # First, so that no chart is left with only some of its rows.
        Charts(annotations, window).unlink([*rules, *[JUDGE_VERDICT] * of_judge] if rules else None)
    stored_findings = StoredFindings(project)
    judged_steps = StoredSteps(project) if of_judge else None
    for trace_ids in map(list, PhoenixSource(project, window).slices()):
        rows = annotations.on_traces(trace_ids).values()
        verdicts = [(row, row_id) for row, row_id in rows if row.name == VERDICT]
        hit = {rule for row, _ in verdicts for rule in Results.stored_in(row).hit}
        findings = stored_findings.of(trace_ids, hit.union(known, rules), _EVER.since)
        # Verdicts go first: one that outlived its rows would make `annotate` pass over the trace.
        emptied, revised = [], []
        for row, row_id in verdicts:
            results = Results.stored_in(row)
            stored = results.checked.keys() | results.unchecked.keys()
            if not rules or stored <= set(rules):
                emptied.append(row_id)
            elif stored & set(rules):
                for rule in rules:
                    results.forget(rule)
                kept = [one for one, _ in findings.get(row.target_id, ()) if one.label in results.hit]
                revised.append(verdict_row(row.target_id, results, kept, story_in(row)))
        annotations.delete("trace", emptied + [key for row, key in rows if of_judge and row.name == JUDGE_VERDICT])
        annotations.write(revised)
        others = [(row.name, key) for row, key in rows if row.name not in (VERDICT, JUDGE_VERDICT)]
        annotations.delete(
            "trace", [key for name, key in others if not rules or name in rules or (of_judge and is_judges(name))]
        )
        spans = [pair for pairs in findings.values() for pair in pairs]
        annotations.delete("span", [key for row, key in spans if not rules or row.label in rules])
        annotations.delete("span", judged_steps.of(trace_ids) if judged_steps else [])
        progress(None, annotations.deleted)
    return Removed(annotations.deleted, annotations.written)
