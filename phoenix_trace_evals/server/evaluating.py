"""Reading a project's traces and running the rules on them: in this process, or on workers that read for themselves."""

from collections.abc import Callable, Iterator, Mapping

from ..engine.plan import Plan
from ..engine.report import RuleResults
from ..engine.runner import each_batch, evaluate_frame
from ..engine.workers import Workers, to_send
from ..spans import names
from ..spans.rows import CHUNK_BYTES, grouped
from .connection import Project
from .feedback import knowing, outcome_annotation, outcomes_of
from .source import EVER, PhoenixSource

# From trace ids, each with its span count, to the reports of their batches, in the same order.
_Step = Callable[[PhoenixSource, Plan, Mapping[str, int]], Iterator[RuleResults]]
_Task = tuple[_Step, Project, dict[str, int]]

_SPANS_A_TASK = 8_000
# Phoenix answers one query at a time, and stores no spans meanwhile. More readers would only queue up.
_MOST_TASKS = 6


def reports_to_store(
    workers: Workers | None, source: PhoenixSource, plan: Plan, sizes: Mapping[str, int]
) -> Iterator[RuleResults]:
    """With each trace's story, and the outcome that its annotation gives. Workers must have the same plan."""
    return _on(workers, _with_stories, source, sizes) if workers else _with_stories(source, plan, sizes)


def reports_of_window(workers: Workers, source: PhoenixSource) -> Iterator[RuleResults]:
    """It leaves out the traces that the source itself does."""
    return _on(workers, _without_stories, source, source.ready())


def _with_stories(source: PhoenixSource, plan: Plan, sizes: Mapping[str, int]) -> Iterator[RuleResults]:
    recall = source.recall(plan.config)
    for spans in source.read(sizes, plan.attributes):
        outcomes = outcomes_of(source.project, outcome_annotation(plan), spans[names.TRACE_ID].unique().tolist())
        yield evaluate_frame(knowing(plan, outcomes.passed), spans, recall, outline_all=True)


def _without_stories(source: PhoenixSource, plan: Plan, sizes: Mapping[str, int]) -> Iterator[RuleResults]:
    return (report for _, report in each_batch(plan, source.read(sizes, plan.attributes), source))


def _on(workers: Workers, step: _Step, source: PhoenixSource, sizes: Mapping[str, int]) -> Iterator[RuleResults]:
    groups = grouped(((trace_id, spans, 0) for trace_id, spans in sizes.items()), _SPANS_A_TASK, CHUNK_BYTES)
    tasks = ((step, source.project, {key: sizes[key] for key in group}) for group, _ in groups)
    for reports, too_large in workers.map(_run, tasks, min(workers.count + 1, _MOST_TASKS)):
        for trace_id, limit in too_large.items():
            source.leave_out(trace_id, limit)
        yield from map(workers.received, reports)


def _run(plan: Plan, task: _Task) -> tuple[list[RuleResults], dict[str, str]]:
    step, project, sizes = task
    source = PhoenixSource(project, EVER)
    return [to_send(report) for report in step(source, plan, sizes)], source.too_large
