"""The result of `paths`."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import pandas as pd

from ...errors import ConfigError
from .clusters import Cluster, clusters_of, diversity, path_counts
from .runs import PathType, Run

Scores = Mapping[str, Sequence[float | None]]

PATH_TYPES: tuple[PathType, ...] = get_args(PathType)
_SLOWEST = 10
_FEWEST_FOR_A_MAJORITY = 3


@dataclass
class Task:
    name: str
    runs: list[Run]  # by round
    clusters: list[Cluster]
    distinct_paths: int
    diversity: float | None
    instability: str  # why it is unstable, if it is

    @property
    def outcomes(self) -> list[bool]:
        return [run.passed for run in self.runs if run.passed is not None]


class Paths:
    """How repeated runs of tasks went. `runs`, `tasks`, `clusters`, `anomalies` and `slowest` are dataframes.

    `scores` maps a trace id to its reasonableness and intent, each from 0 to 10, if it has been judged.
    """

    def __init__(self, runs: Iterable[Run], scores: Scores | None = None, phoenix_url: str | None = None) -> None:
        by_task: dict[str, list[Run]] = {}
        for run in runs:
            by_task.setdefault(run.task, []).append(run)
        self.by_task = [_task(name, by_task[name]) for name in sorted(by_task, key=_naturally)]
        self.phoenix_url = phoenix_url
        self.notes: list[str] = []
        self.problems: list[str] = []  # files that could not be read, and rules that raised
        self._runs = [run for task in self.by_task for run in task.runs]
        self.scores = {key: _score_pair(key, pair) for key, pair in (scores or {}).items()}

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The report's table: one row a run."""
        rows = [
            (
                *(run.task, run.round, run.passed, run.path_type, run.description),
                *self.scores.get(run.trace_id, (None, None)),
                *(run.main_problem, run.reason, run.findings, run.verdict, run.cluster, run.tool_calls),
                *(len(run.steps), sum(bool(step.anomaly) for step in run.steps), run.trace_id, run.source),
            )
            for run in self._runs
        ]
        names = (
            "task round passed path_type description reasonableness intent main_problem reason findings verdict "
            "cluster tool_calls steps anomalous_steps trace_id source"
        )
        return _frame(rows, names, kept=("passed", "path_type")).astype({"reasonableness": float, "intent": float})

    @cached_property
    def tasks(self) -> pd.DataFrame:
        rows = [
            (
                *(task.name, len(task.runs), task.outcomes.count(True), task.outcomes.count(False)),
                *(task.distinct_paths, len(task.clusters), task.diversity, bool(task.instability), task.instability),
            )
            for task in self.by_task
        ]
        names = "task runs passed failed distinct_paths clusters diversity unstable instability"
        return _frame(rows, names).astype({"diversity": float})

    @cached_property
    def clusters(self) -> pd.DataFrame:
        rows = [
            (
                *(task.name, number, len(runs), sum(run.passed is True for run in runs)),
                *(sum(run.passed is False for run in runs), runs[0].path_type, list(path)),
                [run.trace_id for run in runs],
            )
            for task in self.by_task
            for number, (path, runs) in enumerate(task.clusters, 1)
        ]
        return _frame(rows, "task cluster runs passed failed path_type path trace_ids", kept=("path_type",))

    @cached_property
    def types(self) -> pd.DataFrame:
        """How many runs are of each type, and how they came out."""
        counts = Counter((run.path_type, run.passed) for run in self._runs)
        rows = [
            (
                kind,
                counts[kind, True] + counts[kind, False] + counts[kind, None],
                counts[kind, True],
                counts[kind, False],
            )
            for kind in PATH_TYPES
        ]
        return _frame(rows, "path_type runs passed failed")

    @cached_property
    def anomalies(self) -> pd.DataFrame:
        """The actions at which anomalous steps gather, the worst first."""
        steps: Counter[str] = Counter()
        odd: dict[str, Counter[str]] = {}
        for step in (step for run in self._runs for step in run.steps):
            steps[step.action] += 1
            if step.anomaly:
                odd.setdefault(step.action, Counter())[step.anomaly] += 1
        rows = [
            (action, steps[action], kinds.total(), kinds.total() / steps[action], dict(kinds.most_common()))
            for action, kinds in sorted(odd.items(), key=lambda item: (-item[1].total(), item[0]))
        ]
        return _frame(rows, "action steps anomalous share kinds")

    @cached_property
    def steps(self) -> int:
        return sum(len(run.steps) for run in self._runs)

    @property
    def anomalous_share(self) -> float | None:
        """Of all steps."""
        return int(self.anomalies.anomalous.sum()) / self.steps if self.steps else None

    @cached_property
    def slowest(self) -> pd.DataFrame:
        """The ten steps that spent longest in their tools. Empty if the traces have no real times."""
        timed = ((run, step) for run in self._runs for step in run.steps if step.seconds > 0)
        rows = [
            (run.task, run.round, one.number, one.action, one.target, one.calls, one.seconds, run.trace_id, one.span_id)
            for run, one in heapq.nlargest(_SLOWEST, timed, key=lambda pair: pair[1].seconds)
        ]
        return _frame(rows, "task round step action target calls seconds trace_id span_id")

    def to_html(self) -> str:
        """One page that works offline."""
        from ...render.paths_page import paths_page

        return paths_page(self)

    def to_csv(self) -> str:
        from ...render.paths_data import paths_csv

        return paths_csv(self)

    def __repr__(self) -> str:
        kinds = ", ".join(f"{row.runs} {row.path_type}" for row in self.types.itertuples() if row.runs)
        return f"<Paths: {len(self._runs)} runs of {len(self.by_task)} tasks ({kinds or 'none'})>"

    def _repr_html_(self) -> str:
        from ...render.paths_page import paths_cell

        return paths_cell(self)


def _task(name: str, runs: list[Run]) -> Task:
    is_numbered = all(run.round is not None for run in runs) and len({run.round for run in runs}) == len(runs)
    runs.sort(key=lambda run: (run.round if is_numbered else 0, run.order, run.trace_id))
    for number, run in enumerate(() if is_numbered else runs, 1):
        run.round = number
    clusters = clusters_of(runs)
    for number, cluster in enumerate(clusters, 1):
        for run in cluster.runs:
            run.cluster = number
    counts = path_counts(runs)
    # Runs with no task have nothing in common.
    task = Task(name, runs, clusters, len(counts), diversity(list(counts.values())) if name else None, "")
    if name and len(set(task.outcomes)) > 1:
        task.instability = f"passed {sum(task.outcomes)} of {len(task.outcomes)}"
    elif name and len(runs) >= _FEWEST_FOR_A_MAJORITY and len(clusters[0].runs) * 2 <= len(runs):
        task.instability = "no usual path"
    return task


def _naturally(name: str) -> tuple[bool, str]:
    """Task 2 comes before task 10."""
    stem = name.rstrip("0123456789")
    return not name, f"{stem}{name[len(stem) :]:0>20}" if stem != name else name


def _score_pair(trace_id: str, pair: Sequence[float | None]) -> tuple[float | None, ...]:
    if len(pair) != 2 or not all(score is None or math.isnan(score) or 0 <= score <= 10 for score in pair):
        raise ConfigError(f"the scores of {trace_id} must be a pair from 0 to 10: reasonableness and intent")
    return tuple(pair)


def _frame(rows: list[Any], names: str, kept: Sequence[str] = ()) -> pd.DataFrame:
    """The `kept` columns hold None where a value is unknown."""
    frame = pd.DataFrame(rows, columns=names.split(), dtype=object)
    return frame.infer_objects().assign(**{name: frame[name] for name in kept})
