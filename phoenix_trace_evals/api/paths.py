"""The paths that repeated runs of tasks took."""

import warnings
from collections.abc import Sequence

from ..analysis.paths.result import Paths, Scores
from ..analysis.paths.runs import Run, runs_in
from ..analysis.result import Progress
from ..engine.config import ConfigLike
from ..engine.plan import Plan
from ..engine.rule import Rule
from ..engine.runner import each_batch
from ..errors import crashes
from ..frame.bulk import uncollected
from ..sources.source import Source
from .evaluating import PathLike, Spans, as_source, plan_of
from .outcomes import outcome_notes, with_golden, with_outcomes


def paths(
    spans: Spans,
    *,
    outcomes: PathLike | None = None,
    annotation: str | None = None,
    golden: PathLike | None = None,
    scores: Scores | None = None,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
) -> Paths:
    """Give each run a type and a description, and each task its clusters of paths and their diversity.

    `outcomes` is a file that says which runs passed, and `annotation` the name of a Phoenix annotation that does.
    `golden` is a file of expected paths. `scores` maps trace ids to a judge's reasonableness and intent, from 0 to 10.
    The rules run too, and a run's worst finding is its main problem.
    """
    source = as_source(spans)
    settings = with_golden(with_outcomes(config, source, file=outcomes, annotation=annotation), golden)
    found = paths_of(plan_of(settings, select, ignore), source, scores)
    for message in (*found.problems, *outcome_notes(settings, found.runs)):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return found


def paths_of(plan: Plan, source: Source, scores: Scores | None = None, watched: Progress = iter) -> Paths:
    """`watched` may wrap the batches, to show progress."""
    runs: list[Run] = []
    errors: dict[str, str] = {}
    for traces, report in each_batch(plan, watched(source.batches(plan.attributes))):
        with uncollected():
            runs += runs_in(traces, report)
        errors = report.errors | errors
    found = Paths(runs, scores, source.phoenix_url)
    found.notes = [*source.notes, *outcome_notes(plan.config, found.runs)]
    if nameless := sum(not run.task for run in runs):
        found.notes.append(f"runs with neither {plan.config.tasks.id} nor a user's message have no task: {nameless:,}")
    found.problems = [*source.problems, *crashes(errors)]
    return found
