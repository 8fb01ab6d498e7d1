"""Choosing the runs to save as golden paths."""

from collections.abc import Callable, Collection

from ..analysis.paths.best import best_run, is_sound
from ..analysis.paths.result import Paths
from ..analysis.paths.runs import Run
from ..engine.plan import Plan
from ..errors import ConfigError
from ..frame import names
from ..frame.spanframe import SpanFrame
from ..model.golden.expected import Expected, fits
from ..model.records import Trace
from ..model.secrets import quote
from ..model.traces import Traces
from ..sources.source import Source

_NAMED = 5


def chosen_runs(found: Paths, trace_id: str | None, task: str | None) -> tuple[list[Run], list[str]]:
    """The run whose id starts so, or else each task's best, and what there is to say of the choice."""
    tasks = [one for one in found.by_task if task is None or fits(task, one.name)]
    if not tasks:
        raise ConfigError("there is no run" + (f" of the task {task!r}" if task else " to save"))
    if trace_id:
        runs = [run for one in tasks for run in one.runs if run.trace_id.lower().startswith(trace_id.strip().lower())]
        if len(runs) != 1:
            raise ConfigError(f"{len(runs) or 'no'} traces have an id that starts with {trace_id}")
        doubt = runs[0].main_problem or "it failed"
        return runs, [] if is_sound(runs[0]) else [f"this run may not be a good one: {doubt}"]
    best = {one.name: best_run(one) for one in tasks}
    runs = [run for run in best.values() if run]
    if not runs:
        first = tasks[0].runs[0]
        why = "failed" if first.passed is False else f"has a problem ({first.main_problem})"
        raise ConfigError(f"no run is good enough: {first.trace_id} {why}. Name a run with --trace to save it anyway")
    left = [quote(name, 40) for name, run in best.items() if run is None]
    more = f" and {len(left) - _NAMED} more" if len(left) > _NAMED else ""
    notes = [f"left out the tasks with no good run: {', '.join(left[:_NAMED])}{more}"] if left else []
    if unknown := sum(run.passed is None for run in runs):
        notes.append(f"review the paths of runs that are not known to have passed: {unknown} of {len(runs)}")
    return runs, notes


def paths_taken(
    plan: Plan, source: Source, trace_ids: Collection[str], record: Callable[[Traces, Trace], Expected]
) -> list[Expected]:
    """Reads the source again, since no run's calls are kept while the best are chosen."""
    taken: dict[str, Expected] = {}
    for spans in source.batches(plan.attributes):
        if (wanted := SpanFrame(spans).ids(names.TRACE_ID).isin(trace_ids).to_numpy(dtype=bool)).any():
            traces = Traces(spans[wanted], plan.config)
            taken |= {trace.trace_id: record(traces, trace) for trace in traces}
    if len(taken) < len(trace_ids):
        raise ConfigError(f"{source} changed, or cannot be read twice: save it to a file first")
    return [taken[trace_id] for trace_id in trace_ids]
