"""Runs by task and cluster, and the tables of `paths`."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, get_args

import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import Indel

from ...errors import ConfigError
from ...model.effects import EffectDiff, comparable
from ...names_in_text import first_few, natural_key
from .runs import PathType, RunSummary

Scores = Mapping[str, Sequence[float | None]]

_SLOWEST, _MOST_CHANGES = 10, 3
_FEWEST_FOR_A_MAJORITY = 3

_LEAST_SIMILARITY = 0.7
# A path is compared with the first and the latest clusters only, so the work grows in step with the runs.
_MOST_COMPARED = 64
_COUNTS = ("runs", "passed", "failed")
_RUN_COLUMNS = (
    *("task", "round", "passed", "path_type", "description", "reasonableness", "intent", "main_problem", "reason"),
    *("findings", "verdict", "cluster", "tool_calls", "agreement", "doubt", "trace_id", "source"),
)


class Cluster(NamedTuple):
    path: tuple[str, ...]  # the one that most of its runs took
    runs: list[RunSummary]


class TaskRuns:
    """A task's runs, by round. It gives each its round, cluster, agreement and doubt."""

    def __init__(self, name: str, runs: list[RunSummary]) -> None:
        is_numbered = len({run.round for run in runs} - {None}) == len(runs)
        runs.sort(key=lambda run: (run.round if is_numbered else 0, run.order, run.trace_id))
        for number, run in enumerate(() if is_numbered else runs, 1):
            run.round = number
        self.name, self.runs, self.clusters = name, runs, _clusters(runs)
        for number, cluster in enumerate(self.clusters, 1):
            for run in cluster.runs:
                run.cluster = number
        # One search and fifteen make the same labels, and it is the type that tells them apart.
        counts = Counter((run.path_type, run.path) for run in runs)
        self.distinct_paths = len(counts)
        self.diversity, self.instability = math.nan, ""
        self.is_repeated = bool(name) and len(runs) > 1  # runs with no task have nothing in common
        if self.is_repeated:
            _weigh_effects(runs)
            # Simpson's index: the chance that two of the runs, picked at random, took different paths.
            self.diversity = 1 - sum(math.perm(count, 2) for count in counts.values()) / math.perm(len(runs), 2)
            outcomes = [run.passed for run in runs if run.passed is not None]
            if len(set(outcomes)) > 1:
                self.instability = f"passed {sum(outcomes)} of {len(outcomes)}"
            elif len(runs) >= _FEWEST_FOR_A_MAJORITY and len(self.clusters[0].runs) * 2 <= len(runs):
                self.instability = "no usual path"


class PathTables:
    """`scores` maps a trace id to its reasonableness and intent, each from 0 to 10, if it has been judged."""

    def __init__(self, runs: Iterable[RunSummary], scores: Scores | None = None) -> None:
        super().__init__()
        given = {key: _score_pair(key, pair) for key, pair in (scores or {}).items()}
        by_task: dict[str, list[RunSummary]] = {}
        for run in runs:
            by_task.setdefault(run.task, []).append(run)
            for trace_id in filter(given.__contains__, run.trace_ids):
                run.reasonableness, run.intent = given[trace_id]
        names = sorted(by_task, key=lambda name: (not name, natural_key(name), name))
        self.by_task = [TaskRuns(name, by_task[name]) for name in names]
        self.every_run = [run for task in self.by_task for run in task.runs]
        # In a run that is too masked to type, a step in which nothing shows is not known to be ordinary.
        self._checked_steps = [step for run in self.every_run for step in run.steps if run.path_type or step.anomaly]
        self.steps = len(self._checked_steps)
        anomalous = sum(bool(step.anomaly) for step in self._checked_steps)
        self.anomalous_share = anomalous / self.steps if self.steps else None

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row a run, and the doubtful ones first."""
        runs = sorted(self.every_run, key=lambda run: not run.doubt)
        return _table(map(attrgetter(*_RUN_COLUMNS), runs), *_RUN_COLUMNS, optional=("passed", "path_type")).assign(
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
        odd: dict[str, Counter[str]] = {}
        for step in filter(attrgetter("anomaly"), self._checked_steps):
            odd.setdefault(step.action, Counter())[step.anomaly] += 1
        rows = [
            (action, steps[action], kinds.total(), kinds.total() / steps[action], dict(kinds.most_common()))
            for action, kinds in sorted(odd.items(), key=lambda item: (-item[1].total(), item[0]))
        ]
        return _table(rows, "action", "steps", "anomalous", "share", "kinds")

    @cached_property
    def slowest(self) -> pd.DataFrame:
        """The ten steps that spent longest in their tools. Empty if the traces have no real times."""
        timed = ((run, step) for run in self.every_run for step in run.steps if step.seconds > 0)
        rows = [
            (run.task, run.round, one.number, one.action, one.target, one.calls, one.seconds, run.trace_id, one.span_id)
            for run, one in heapq.nlargest(_SLOWEST, timed, key=lambda pair: pair[1].seconds)
        ]
        return _table(rows, "task", "round", "step", "action", "target", "calls", "seconds", "trace_id", "span_id")


def _table(rows: Iterable[Any], *columns: str, optional: Sequence[str] = ()) -> pd.DataFrame:
    """In the `optional` columns None stays None, where pandas would make it NaN."""
    table = pd.DataFrame(list(rows), columns=columns, dtype=object)
    return table.infer_objects().assign(**{name: table[name] for name in optional})


def _counts(runs: list[RunSummary]) -> tuple[int, int, int]:
    return len(runs), sum(run.passed is True for run in runs), sum(run.passed is False for run in runs)


def _weigh_effects(runs: list[RunSummary]) -> None:
    """Give each of a task's runs its agreement and its doubt."""
    each = comparable([run.effects for run in runs])
    counts = Counter(effects for effects in each if effects is not None)
    others, commonest = counts.total() - 1, counts.most_common(2)
    for run, effects in zip(runs, each, strict=True):
        if effects is None or others < _FEWEST_FOR_A_MAJORITY - 1:
            continue
        run.agreement = (counts[effects] - 1) / others
        other, count = next((one for one in commonest if one[0] != effects), (effects, 0))
        if count >= counts[effects] and not run.passed:
            diff = EffectDiff(other, effects, ((), run.path))
            changes = [one.words("does not call", "also calls") for one in diff.changes]
            run.doubt = f"unlike {count:,} of {others:,} other runs, it {first_few(changes, _MOST_CHANGES)}"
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
    found = [cluster for _, by_path in sorted(kinds.items()) for cluster in _gathered(by_path)]
    return sorted(found, key=lambda cluster: (-len(cluster.runs), min(run.order for run in cluster.runs)))


def _gathered(by_path: dict[tuple[str, ...], list[RunSummary]]) -> list[Cluster]:
    """Common paths lead. Equally rare ones come in alphabetical order, which puts like beside like."""
    letters: dict[str, str] = {}  # RapidFuzz is quickest on text
    clusters: list[Cluster] = []
    leaders: list[str] = []
    half = _MOST_COMPARED // 2
    for path, runs in sorted(by_path.items(), key=lambda item: (-len(item[1]), item[0])):
        text = "".join(letters.setdefault(label, chr(len(letters))) for label in path)
        places = [*range(min(half, len(leaders))), *range(max(half, len(leaders) - half), len(leaders))]
        candidates = {at: leaders[at] for at in places}
        nearest = process.extractOne(
            text, candidates, scorer=Indel.normalized_similarity, score_cutoff=_LEAST_SIMILARITY
        )
        if nearest:
            clusters[nearest[2]].runs.extend(runs)
        else:
            clusters.append(Cluster(path, list(runs)))
            leaders.append(text)
    return clusters
