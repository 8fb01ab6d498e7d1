"""The result of `paths`: runs by task and cluster, and its tables."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, get_args

import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import Indel

from ...errors import ConfigError
from ...model.effects import EffectDiff, comparable
from ...names_in_text import first_few, natural_key
from ...output.document import Document, Medium
from ...output.result import Result
from ...output.text import csv
from ...values import printable
from . import view
from .runs import PathType, RunSummary

Scores = Mapping[str, Sequence[float | None]]

_MOST_SLOWEST = 10
_MOST_CHANGES = 3
_FEWEST_FOR_A_MAJORITY = 3
_LEAST_ALIKE = 0.7
# A path is compared with only so many of the first clusters, and of the latest, so the work grows with the runs.
_MOST_COMPARED = 32
_COUNTS = ("runs", "passed", "failed")
_MAIN_COLUMNS = ("task", "round", "passed", "path_type", "description", "reasonableness", "intent", "main_problem")
_CSV_COLUMNS = [*_MAIN_COLUMNS, "cluster", "trace_id", "source", "agreement", "doubt"]
_DETAILS = ("reason", "findings", "verdict", "cluster", "tool_calls", "agreement", "doubt", "trace_id", "source")


class Cluster(NamedTuple):
    path: tuple[str, ...]  # the one that most of its runs took
    runs: list[RunSummary]


class TaskRuns:
    """A task's runs, by round. It gives each its round, cluster, agreement and doubt."""

    def __init__(self, name: str, runs: list[RunSummary]) -> None:
        self.name = name
        self.runs = _by_round(runs)
        self.clusters = _clusters(self.runs)
        for number, cluster in enumerate(self.clusters, 1):
            for run in cluster.runs:
                run.cluster = number
        # One search and fifteen make the same labels, and it is the type that tells them apart.
        self._path_counts = Counter((run.path_type, run.path) for run in runs)
        self.distinct_paths = len(self._path_counts)
        self.is_repeated = bool(name) and len(runs) > 1  # runs with no task have nothing in common
        if self.is_repeated:
            _weigh_effects(self.runs)

    @property
    def diversity(self) -> float:
        """Simpson's index: the chance that two of the runs, picked at random, took different paths."""
        alike = sum(math.perm(count, 2) for count in self._path_counts.values())
        return 1 - alike / math.perm(len(self.runs), 2) if self.is_repeated else math.nan

    @cached_property
    def instability(self) -> str:
        """Why the task is unstable, if it is."""
        runs, passed, failed = _counts(self.runs)
        if self.is_repeated and passed and failed:
            return f"passed {passed} of {passed + failed}"
        is_scattered = runs >= _FEWEST_FOR_A_MAJORITY and len(self.clusters[0].runs) <= runs / 2
        return "no usual path" if self.is_repeated and is_scattered else ""


class Paths(Result):
    """How repeated runs of tasks went. `runs`, `tasks`, `clusters`, `anomalies` and `slowest` are dataframes."""

    lists_every_run = False

    def __init__(
        self, runs: Iterable[RunSummary], scores: Scores | None = None, source: str = "", phoenix_url: str | None = None
    ) -> None:
        super().__init__()
        self.source, self.phoenix_url = source, phoenix_url
        judged = {trace_id: _score_pair(trace_id, pair) for trace_id, pair in (scores or {}).items()}
        by_task: dict[str, list[RunSummary]] = {}
        for run in runs:
            by_task.setdefault(run.task, []).append(run)
            for trace_id in run.trace_ids:
                run.reasonableness, run.intent = judged.get(trace_id, (run.reasonableness, run.intent))
        names = sorted(by_task, key=lambda name: (not name, natural_key(name), name))
        self.by_task = [TaskRuns(name, by_task[name]) for name in names]
        self.every_run = [run for task in self.by_task for run in task.runs]
        # In a run that is too masked to type, a step in which nothing shows is not known to be ordinary.
        self._checked_steps = [step for run in self.every_run for step in run.steps if run.path_type or step.anomaly]
        self.steps = len(self._checked_steps)
        anomalous = sum(bool(step.anomaly) for step in self._checked_steps)
        self.anomalous_share = anomalous / self.steps if self.steps else None

    def document(self, medium: Medium) -> Document:
        return view.document(self, medium)

    def json_fields(self) -> dict[str, Any]:
        names = ("runs", "tasks", "clusters", "types", "steps", "anomalous_share", "anomalies", "slowest")
        return {name: getattr(self, name) for name in names}

    def to_csv(self) -> str:
        """It may be printed, so it holds no terminal escape."""
        return csv(self.runs[_CSV_COLUMNS].map(lambda cell: printable(cell) if isinstance(cell, str) else cell))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row a run, and the doubtful ones first."""
        runs = sorted(self.every_run, key=lambda run: not run.doubt)
        columns = (*_MAIN_COLUMNS, *_DETAILS)
        return _table(map(attrgetter(*columns), runs), *columns, optional=("passed", "path_type")).assign(
            steps=[len(run.steps) for run in runs],
            anomalous_steps=[sum(bool(step.anomaly) for step in run.steps) for run in runs],
            trace_ids=[list(run.trace_ids) for run in runs],
        )

    @cached_property
    def tasks(self) -> pd.DataFrame:
        rows = [
            (task.name, *_counts(task.runs), task.distinct_paths, len(task.clusters), task.diversity, task.instability)
            for task in self.by_task
        ]
        table = _table(rows, "task", *_COUNTS, "distinct_paths", "clusters", "diversity", "instability")
        return table.assign(unstable=table.instability != "")

    @cached_property
    def clusters(self) -> pd.DataFrame:
        rows = [
            (task.name, number, *_counts(runs), runs[0].path_type, list(path), [run.trace_id for run in runs])
            for task in self.by_task
            for number, (path, runs) in enumerate(task.clusters, 1)
        ]
        return _table(rows, "task", "cluster", *_COUNTS, "path_type", "path", "trace_ids", optional=["path_type"])

    @cached_property
    def types(self) -> pd.DataFrame:
        """How many runs are of each type, how they came out, and how many of them are doubtful."""
        by_type = {kind: [run for run in self.every_run if run.path_type == kind] for kind in get_args(PathType)}
        rows = [(kind, *_counts(runs), sum(bool(run.doubt) for run in runs)) for kind, runs in by_type.items()]
        return _table(rows, "path_type", *_COUNTS, "doubtful")

    @cached_property
    def anomalies(self) -> pd.DataFrame:
        """The actions at which anomalous steps gather, the worst first."""
        steps = Counter(step.action for step in self._checked_steps)
        by_action: dict[str, Counter[str]] = {}
        for step in filter(attrgetter("anomaly"), self._checked_steps):
            by_action.setdefault(step.action, Counter())[step.anomaly] += 1
        rows = [
            (action, steps[action], kinds.total(), kinds.total() / steps[action], dict(kinds.most_common()))
            for action, kinds in sorted(by_action.items(), key=lambda item: (-item[1].total(), item[0]))
        ]
        return _table(rows, "action", "steps", "anomalous", "share", "kinds")

    @cached_property
    def slowest(self) -> pd.DataFrame:
        """The ten steps that spent longest in their tools. Empty if the traces have no real times."""
        rows = (
            (run.task, run.round, at, step.action, step.target, step.calls, step.seconds, run.trace_id, step.span_id)
            for run in self.every_run
            for at, step in enumerate(run.steps, 1)
            if step.seconds > 0
        )
        columns = ("task", "round", "step", "action", "target", "calls", "seconds", "trace_id", "span_id")
        return _table(heapq.nlargest(_MOST_SLOWEST, rows, key=itemgetter(columns.index("seconds"))), *columns)


def _table(rows: Iterable[Any], *columns: str, optional: Sequence[str] = ()) -> pd.DataFrame:
    """In the `optional` columns None stays None, where pandas would make it NaN."""
    table = pd.DataFrame(list(rows), columns=columns, dtype=object)
    return table.infer_objects().assign(**{name: table[name] for name in optional})


def _counts(runs: list[RunSummary]) -> tuple[int, int, int]:
    return len(runs), sum(run.passed is True for run in runs), sum(run.passed is False for run in runs)


def _by_round(runs: list[RunSummary]) -> list[RunSummary]:
    """Unless each run recorded a round of its own, they are numbered in the order in which they were made."""
    if len({run.round for run in runs} - {None}) < len(runs):
        for number, run in enumerate(sorted(runs, key=lambda run: (run.order, run.trace_id)), 1):
            run.round = number
    return sorted(runs, key=lambda run: run.round or 0)


def _weigh_effects(runs: list[RunSummary]) -> None:
    """Give each of a task's runs its agreement and its doubt."""
    all_effects = comparable([run.effects for run in runs])
    counts = Counter(effects for effects in all_effects if effects is not None)
    others = counts.total() - 1
    commonest = [effects for effects, _ in counts.most_common(2)]
    for run, effects in zip(runs, all_effects, strict=True):
        if effects is None or others + 1 < _FEWEST_FOR_A_MAJORITY:
            continue
        run.agreement = (counts[effects] - 1) / others
        rival = next((other for other in commonest if other != effects), None)
        if rival is not None and counts[rival] >= counts[effects] and not run.passed:
            diff = EffectDiff(rival, effects, ((), run.path))
            changes = [change.words("does not call", "also calls") for change in diff.changes]
            run.doubt = f"unlike {counts[rival]:,} of {others:,} other runs, it {first_few(changes, _MOST_CHANGES)}"
            run.main_problem = run.main_problem or run.doubt


def _score_pair(trace_id: str, pair: Sequence[float | None]) -> list[float]:
    if len(pair) != 2 or not all(score is None or math.isnan(score) or 0 <= score <= 10 for score in pair):
        raise ConfigError(f"the scores of {trace_id} must be a pair from 0 to 10: reasonableness and intent")
    return [math.nan if score is None else float(score) for score in pair]


def _clusters(runs: Sequence[RunSummary]) -> list[Cluster]:
    """The largest first. Runs share one if they have the same type and side effects, and much the same path."""
    kinds: dict[tuple[str, tuple[str, ...]], dict[tuple[str, ...], list[RunSummary]]] = {}
    for run in runs:
        tools = tuple(sorted({effect.tool for effect in run.effects or ()}))
        kinds.setdefault((run.path_type or "", tools), {}).setdefault(run.path, []).append(run)
    clusters = [cluster for _, by_path in sorted(kinds.items()) for cluster in _gathered(by_path)]
    return sorted(clusters, key=lambda cluster: (-len(cluster.runs), min(run.order for run in cluster.runs)))


def _gathered(by_path: dict[tuple[str, ...], list[RunSummary]]) -> list[Cluster]:
    """Each path joins the nearest cluster, or starts one. Common paths go first, and then like goes beside like."""
    letters: dict[str, str] = {}  # RapidFuzz is quickest on text, so each label becomes a letter
    clusters: dict[str, Cluster] = {}  # by the text of their path
    first: list[str] = []
    latest: deque[str] = deque(maxlen=_MOST_COMPARED)
    for path, runs in sorted(by_path.items(), key=lambda item: (-len(item[1]), item[0])):
        text = "".join(letters.setdefault(label, chr(len(letters))) for label in path)
        near = [*first, *latest]
        if nearest := process.extractOne(text, near, scorer=Indel.normalized_similarity, score_cutoff=_LEAST_ALIKE):
            clusters[nearest[0]].runs.extend(runs)
        else:
            clusters[text] = Cluster(path, list(runs))
            (first if len(first) < _MOST_COMPARED else latest).append(text)
    return list(clusters.values())
