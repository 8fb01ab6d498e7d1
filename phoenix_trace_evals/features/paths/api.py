"""The paths that repeated runs of tasks took."""

import warnings
from collections.abc import Sequence

import pandas as pd

from ...engine.config import ConfigLike
from ...engine.report import RuleResults
from ...engine.rule import Rule
from ...engine.runs import Runs
from ...engine.traces import Traces
from ...output.text import period
from ...privacy import quote
from ...spans.bulk import uncollected
from ..evaluation import Evaluation, PathLike, Spans, outcome_notes
from .runs import RunSummary, run_summary, trace_summaries
from .tables import Paths, Scores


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
    """Give each run a type, a description and an agreement, and each task its clusters of paths and their diversity.

    `outcomes` is a file that says which runs passed, and `annotation` the name of a Phoenix annotation that does.
    `golden` is a file of expected paths. `scores` maps trace ids to a judge's reasonableness and intent, from 0 to 10.
    The rules run too, and a run's worst finding is its main problem.
    """
    evaluation = Evaluation(spans, config, select, ignore, outcomes=outcomes, annotation=annotation, golden=golden)
    finder = PathFinder(evaluation)
    for traces, report in evaluation:
        finder.add(traces, report)
    result = finder.paths(scores)
    for message in (*result.problems, *finder.outcome_notes):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


class PathFinder:
    """Takes each batch of an evaluation, and then gives the paths of its runs."""

    def __init__(self, evaluation: Evaluation, *, by_session: bool = True) -> None:
        self._evaluation = evaluation
        self._runs = Runs(by_session=by_session)
        self._traces: list[RunSummary] = []
        self.outcome_notes: list[str] = []  # about the runs that have no outcome

    def add(self, traces: Traces, report: RuleResults) -> None:
        with uncollected():
            self._runs.add(traces)
            self._traces += trace_summaries(traces, report)

    def paths(self, scores: Scores | None = None) -> Paths:
        evaluation, config = self._evaluation, self._evaluation.plan.config
        runs = [run_summary(run, [self._traces[row] for row in run.rows]) for run in self._runs.joined()]
        starts = pd.Series([run.start for run in runs if run.is_timed], dtype="datetime64[us]")
        result = Paths(runs, scores, quote(evaluation.source, 300) + period(starts), evaluation.source.phoenix_url)

        def has_outcome(trace_id: str) -> bool:
            return trace_id in config.tasks.by_trace or config.outcomes.of(trace_id, "", "") is not None

        # A session has an outcome if any of its traces has.
        ids = [next(filter(has_outcome, ids[1:]), ids[0]) for ids in result.runs.trace_ids]
        self.outcome_notes = outcome_notes(config, result.runs.assign(trace_id=ids))
        result.notes, result.problems = [*evaluation.notes, *self.outcome_notes], evaluation.troubles
        if nameless := sum(not run.task for run in runs):
            result.notes.append(f"runs with neither {config.tasks.id} nor a user's message have no task: {nameless:,}")
        return result
