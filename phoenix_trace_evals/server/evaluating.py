"""Reading a project's traces and running the rules on them: in this process, or on workers that read for themselves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..engine.plan import Plan
from ..engine.report import RuleResults
from ..engine.runner import each_batch, evaluate_frame
from ..engine.workers import Workers, to_send
from ..spans import names
from ..spans.rows import CHUNK_BYTES, grouped
from .connection import Access, Project
from .feedback import knowing, outcome_annotation, outcomes_of
from .source import EVER, PhoenixSource

# From batches of trace ids, each with its span count, to their reports in the same order. A batch may give several.
# The step may take batches ahead of the reports that it has given. It writes nothing.
Evaluating = Callable[[PhoenixSource, Plan, Iterable[Mapping[str, int]]], Iterable[RuleResults]]

_SPANS_A_TASK = 8_000
# Phoenix answers one query at a time, and stores no spans meanwhile. More readers would only queue up.
_MOST_TASKS = 6


@dataclass(frozen=True, repr=False)
class _Fetch:
    access: Access
    name: str
    id: str
    sizes: dict[str, int]
    evaluating: Evaluating


def evaluate_here(source: PhoenixSource, plan: Plan, batches: Iterable[Mapping[str, int]]) -> Iterator[RuleResults]:
    recall = source.recall(plan.config)
    for spans in source.read_each(batches, plan.attributes):
        outcomes = outcomes_of(source.project, outcome_annotation(plan), spans[names.TRACE_ID].unique().tolist())
        yield evaluate_frame(knowing(plan, outcomes.passed), spans, recall, outline_all=True)


def evaluating_on(workers: Workers) -> Evaluating:
    """The step of `annotate` that reads and evaluates. The workers must have been given the same plan."""
    return lambda source, plan, batches: _reports(workers, source, batches, evaluate_here)


def reports_of_window(workers: Workers, source: PhoenixSource) -> Iterator[RuleResults]:
    """It leaves out the traces that the source itself does."""
    return _reports(workers, source, source.ready_slices(), _check)


def _reports(
    workers: Workers, source: PhoenixSource, batches: Iterable[Mapping[str, int]], evaluating: Evaluating
) -> Iterator[RuleResults]:
    """`batches` is drawn in the caller's thread, and only a few tasks ahead of the reports that it has taken."""
    project = source.project
    tasks = (task for batch in batches for task in _tasks(batch))
    fetches = (_Fetch(project.phoenix.access, project.name, project.id, task, evaluating) for task in tasks)
    for reports, too_large in workers.map(_evaluate, fetches, min(workers.count + 1, _MOST_TASKS)):
        source.leave_out(too_large)
        yield from map(workers.received, reports)


def _tasks(sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
    groups = grouped(((trace_id, spans, 0) for trace_id, spans in sizes.items()), _SPANS_A_TASK, CHUNK_BYTES)
    return ({trace_id: sizes[trace_id] for trace_id in group} for group, _ in groups)


def _evaluate(plan: Plan, fetch: _Fetch) -> tuple[list[RuleResults], dict[str, str]]:
    with fetch.access.opened() as phoenix:
        source = PhoenixSource(Project(phoenix, fetch.name, fetch.id), EVER)
        return [to_send(report) for report in fetch.evaluating(source, plan, [fetch.sizes])], source.too_large


def _check(source: PhoenixSource, plan: Plan, batches: Iterable[Mapping[str, int]]) -> Iterator[RuleResults]:
    return (report for _, report in each_batch(plan, source.read_each(batches, plan.attributes), source))
