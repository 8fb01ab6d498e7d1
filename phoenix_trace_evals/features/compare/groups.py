"""Two groups of runs: which tasks end differently, which measures changed, and the verdict."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.distance import Indel, Prefix

from ...engine.hits import Severity
from ...model.effects import EffectDiff, Effects, comparable, usual
from ...names_in_text import natural_key
from ...output.document import DiffLine
from ...privacy import redact
from . import statistics
from .differences import text_diff
from .pair import METRICS
from .sources import RULE, Summaries
from .statistics import Design, Interval, Numbers

_MOST_TOOLS = 40
_USUAL_PATHS = 50
# With enough runs any change is more than noise, so a run must cost this much more or less to be worse or better.
_SHARE_THAT_MATTERS = 0.1
# Only a loss of effects fails the gate, so chance does that half as often as this.
_EFFECTS_LEVEL = 0.05
_STANDING = {"worse": 0, "better": 1, "higher": 2, "lower": 2, "noise": 3, "unknown": 4}
_INTERVALS = [f"{name}{part}" for name in ("a", "b", "difference") for part in ("", "_low", "_high", "_runs")]


class Group(NamedTuple):
    label: str
    runs: pd.DataFrame
    summaries: Summaries  # that those are rows of


class Side(NamedTuple):
    label: str
    runs: int
    tasks: int
    unmatched: int  # runs of tasks that the other group did not run


class ChangedTask(NamedTuple):
    task: str
    diff: EffectDiff
    kind: str  # its main change, in words
    rows: tuple[int, int]  # of a run of A and a run of B that show it


class Rank(IntEnum):
    """The most important first."""

    ERROR_RULE = auto()
    PASSED = auto()
    WARNING_RULE = auto()
    FLAGGED = auto()
    SPENT = auto()
    TOOL = auto()
    OTHER_RULE = auto()
    OTHER_METRIC = auto()


@dataclass
class Measured:
    """`change` is `noise` if chance explains it, and `unknown` if there is nothing to compare."""

    kind: str  # outcome, rule, metric or tool
    name: str
    values: Numbers  # one for each run, or NaN
    rank: Rank
    worse: int = 0  # 1 if more is worse, and -1 if less is
    a = b = difference = Interval()
    p, z, change = math.nan, 0.0, "unknown"

    @property
    def is_rate(self) -> bool:
        return self.kind in ("rule", "outcome")

    @property
    def is_judged(self) -> bool:
        return self.change in ("worse", "better")

    def scaled(self) -> Numbers:
        """Amounts are tested on a log scale, where a few huge runs do not hide a change in all the others."""
        positive = self.values[self.values > 0]
        if self.is_rate or not len(positive):
            return self.values
        # The scale is straight below this, so that 0 has a place on it.
        unit = 1 if self.kind == "tool" else np.median(positive) / 10
        return np.arcsinh(self.values / unit)

    def settle(self, design: Design, p: float, z: float) -> None:
        """Given what the test made of it."""
        self.a, self.b = (
            statistics.mean_of(design, self.values, in_b=in_b, is_rate=self.is_rate) for in_b in (False, True)
        )
        self.difference = statistics.difference_of(design, self.values, is_rate=self.is_rate)
        difference = self.difference.value
        if math.isnan(difference) or not design.has_enough_runs:
            return
        self.p, self.z = p, z
        if p > statistics.LEVEL or z * difference <= 0:
            self.change = "noise"
        elif not self.worse or (self.rank is Rank.SPENT and abs(difference) < _SHARE_THAT_MATTERS * self.a.value):
            self.change = "higher" if difference > 0 else "lower"
        else:
            self.change = "worse" if difference * self.worse > 0 else "better"


class TaskEffects:
    """The shared tasks whose usual effects differ, losses first and then the commonest kinds of change."""

    def __init__(self, runs: pd.DataFrame, design: Design) -> None:
        self._paths = runs.path.tolist()
        self.each: list[Effects] = runs.effects.tolist()
        self.changed: list[ChangedTask] = []
        self.compared = 0  # the shared tasks whose effects are known in both groups
        self.is_alike = ~design.shared  # of each run: it has its task's commonest effects, and both groups have them
        self.is_excused = ~design.shared  # of each run: its task is not shared, or most of B's runs of it passed
        passed = (runs.passed == 1).tolist()
        for task, rows in runs.groupby(runs.task.where(design.shared)).indices.items():
            a, b = rows[~design.in_b[rows]].tolist(), rows[design.in_b[rows]].tolist()
            for row, effects in zip(a + b, comparable([self.each[row] for row in a + b]), strict=True):
                self.each[row] = effects
            self._compare(task, a, b)
            self.is_excused[rows] = 2 * sum(passed[row] for row in b) > len(b)
        kinds = Counter(one.kind for one in self.changed)
        self.changed.sort(key=lambda one: (not one.diff.is_loss, -kinds[one.kind], one.kind, natural_key(one.task)))

    def _compare(self, task: str, a: list[int], b: list[int]) -> None:
        effects = self.each
        in_a, in_b = Counter(effects[row] for row in a), Counter(effects[row] for row in b)
        if shared := [one for one in in_a if one in in_b]:
            commonest = max(shared, key=lambda one: in_a[one] + in_b[one])
            self.is_alike[[row for row in a + b if effects[row] == commonest]] = True
        del in_a[None], in_b[None]
        self.compared += bool(in_a and in_b)
        before, after = usual(in_a.elements()), max(in_b, key=lambda one: (in_b[one], in_a[one]), default=None)
        if before is None or after is None or in_b[before] == in_b[after]:
            return
        # If A did that too at times, it is news only if it is far commoner now.
        if not in_a[after] or statistics.is_rare_split(in_a[after], in_a.total(), in_b[after], in_b.total()):
            rows = next(row for row in a if effects[row] == before), next(row for row in b if effects[row] == after)
            called_in_a, called_in_b = ({tool for tool, _ in self._paths[row]} for row in rows)
            diff = EffectDiff(before, after, (called_in_a, called_in_b))
            self.changed.append(ChangedTask(task, diff, diff.changes[0].words(), rows))


class Groups:
    """`moved` are the `results` that are more than noise, and `reason` is the one that decides the verdict, if any."""

    def __init__(self, a: Group, b: Group) -> None:
        super().__init__()
        self.groups, self.errors = (a, b), a.summaries.errors | b.summaries.errors
        self.notes: list[str] = []
        # In an order of their own, so that the shuffles do not depend on how the runs were read.
        runs = pd.concat([a.runs.assign(in_b=False), b.runs.assign(in_b=True)])
        self.runs = runs = runs.sort_values(["task", "trace_ids", "in_b"], ignore_index=True)
        self._design = design = Design(runs.task, runs.in_b.to_numpy())
        self.a, self.b = (
            Side(group.label, len(group.runs), len(np.unique(design.task[own])), int((~design.shared[own]).sum()))
            for group, own in ((a, ~design.in_b), (b, design.in_b))
        )
        self.paired, self.shared_tasks = bool(design.is_paired), design.shared_tasks
        self.tasks = tasks = TaskEffects(runs, design)
        self.changed = bool(tasks.changed)
        self.has_unknown_effects = tasks.compared < max(self.shared_tasks, 1)
        self.results, moves, unexcused_moves = self._tested()
        self.results.sort(key=lambda one: (_STANDING[one.change], one.rank, -round(abs(one.z), 6), one.name))
        self.moved = [one for one in self.results if one.change not in ("noise", "unknown")]
        # Tasks that B failed are likely to lack an effect even by chance, so the loss must show in all tasks too.
        passes_more = any(one.change == "better" and one.rank is Rank.PASSED for one in self.moved)
        self.lost_effects = bool(((moves < 0) & (unexcused_moves < 0)).any()) and not passes_more
        self.reason = self._reason(does_more=moves[0] > 0, does_less=moves.min() < 0)
        if unknown := int(runs.effects.isna().sum()):
            self.notes.append(f"the effects of {unknown:,} of {len(runs):,} runs are unknown: not all their calls show")

    def _tested(self) -> tuple[list[Measured], Numbers, Numbers]:
        """The measures, and how the numbers of effects moved beyond noise: in all tasks, and in unexcused ones.

        The first number is that of all effects, and the others are of one tool each.
        """
        results, each = list(self._measures()), self.tasks.each
        total = np.array([np.nan if effects is None else len(effects) for effects in each])
        by_tool, _ = _counts_by_tool([effects or () for effects in each], attrgetter("tool"))
        counts = [total, *(np.where(np.isnan(total), np.nan, one) for one in by_tool.values())]
        unexcused = [np.where(self.tasks.is_excused, np.nan, one) for one in counts]
        scaled = [one.scaled() for one in results]
        tested, *of_effects = statistics.adjusted_p_values(self._design, scaled, counts, unexcused)
        for one, p, z in zip(results, *tested, strict=True):
            one.settle(self._design, p, z)
        moves, unexcused_moves = (np.where(p <= _EFFECTS_LEVEL, z, 0) for p, z in of_effects)
        return results, moves, unexcused_moves

    def _measures(self) -> Iterator[Measured]:
        runs, (a, b) = self.runs, (group.summaries for group in self.groups)
        for rule in a.plan.rules:
            values = runs[RULE + rule.name].to_numpy(float)
            if rule.record_only or rule.severity is Severity.INFO:
                yield Measured("rule", rule.name, values, Rank.OTHER_RULE)
            else:
                rank = Rank.ERROR_RULE if rule.name in a.error_rules | b.error_rules else Rank.WARNING_RULE
                yield Measured("rule", rule.name, values, rank, worse=1)
        yield Measured("outcome", "passed", runs.passed.to_numpy(float), Rank.PASSED, worse=-1)
        yield Measured("outcome", "flagged", runs.flagged.to_numpy(float), Rank.FLAGGED, worse=1)
        for name in METRICS:
            if name in ("tokens", "cost", "seconds"):  # a run that does less costs less
                yield Measured("metric", name, np.where(self.tasks.is_alike, runs[name], np.nan), Rank.SPENT, worse=1)
            else:
                yield Measured("metric", name, runs[name].to_numpy(float), Rank.OTHER_METRIC)
        by_tool, rare = _counts_by_tool(runs.path.tolist(), itemgetter(0))
        for tool, uses in by_tool.items():
            yield Measured("tool", tool, np.where(runs.tool_calls.isna(), np.nan, uses), Rank.TOOL)
        if rare:
            self.notes.append(f"only the {_MOST_TOOLS} most used tools are compared, and not the other {rare:,}")

    def _reason(self, *, does_more: bool, does_less: bool) -> Measured | None:
        """What runs cost never outweighs how well they do, or how much."""
        judged = [one for one in self.moved if one.is_judged]
        if quality := [one for one in judged if one.rank is not Rank.SPENT]:
            return None if self.lost_effects and quality[0].change == "better" else quality[0]
        if not judged or self.lost_effects:
            return None
        is_outweighed = does_more if judged[0].change == "worse" else self.changed or does_less
        return None if is_outweighed else judged[0]

    @property
    def verdict(self) -> str:
        if self.reason:
            return "regressed" if self.reason.change == "worse" else "improved"
        if self.lost_effects:
            return "regressed"
        if self.moved or self.changed:
            return "changed"
        return "no_change" if self._design.has_enough_runs else "too_few_runs"

    @property
    def regressed(self) -> bool:
        return self.verdict == "regressed"

    @property
    def is_inconclusive(self) -> bool:
        """There are too few runs, or too few that have a verdict. With the rules turned off, effects will do."""
        is_unjudged = any(one.change == "unknown" for one in self.results if one.rank is Rank.FLAGGED)
        is_blind = self.runs.blind.any() or self.runs.effects.isna().groupby(self.runs.in_b).all().any()
        return not self._design.has_enough_runs or (is_unjudged and bool(is_blind))

    @cached_property
    def prompt_diff(self) -> list[DiffLine] | None:
        """Between the prompts that most of each group's runs had. None if a group has no such prompt."""
        versions, texts = dict(enumerate(self.groups[0].summaries.templates.versions())), []
        for group in self.groups:
            counts = group.runs.prompt.map(versions).value_counts()
            if counts.empty or 3 * counts.iloc[0] < 2 * len(group.runs):
                return None
            texts.append(counts.index[0])
        return text_diff(*texts)

    def example(self) -> tuple[int, int] | None:
        """A run of A and a run of B, as rows of `runs`, which show the main change."""
        is_of_quality = any(one.is_judged and one.rank is not Rank.SPENT for one in self.moved)
        if self.changed and not is_of_quality:
            return self.tasks.changed[0].rows
        return _showing(self.reason or self.moved[0], self.runs, self._design) if self.moved else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """kind, name, change, p; and a, b and difference, each also with _low, _high and _runs. Changes come first."""
        rows = [
            (one.kind, redact(one.name), one.change, one.p, *one.a, *one.b, *one.difference) for one in self.results
        ]
        return pd.DataFrame(rows, columns=["kind", "name", "change", "p", *_INTERVALS])

    @property
    def changes(self) -> pd.DataFrame:
        """The rows of `table` that are more than noise, worst first."""
        return self.table.iloc[: len(self.moved)]

    @property
    def rules(self) -> pd.DataFrame:
        return self._of_kind("rule")

    @property
    def metrics(self) -> pd.DataFrame:
        return self._of_kind("outcome", "metric")

    @property
    def tools(self) -> pd.DataFrame:
        return self._of_kind("tool")

    def _of_kind(self, *kinds: str) -> pd.DataFrame:
        return self.table[self.table.kind.isin(kinds)].reset_index(drop=True)


def _counts_by_tool(each_run: list[Any], tool_of: Callable[[Any], str]) -> tuple[dict[str, Any], int]:
    """How often each run has each of the commonest tools, and how many other tools there are."""
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, calls in enumerate(each_run):
        for tool in map(tool_of, calls):
            rows[tool].append(row)
    commonest = sorted(rows, key=lambda tool: (-len(rows[tool]), tool))[:_MOST_TOOLS]
    return {tool: np.bincount(rows[tool], minlength=len(each_run)) for tool in commonest}, len(rows) - len(commonest)


def _showing(result: Measured, runs: pd.DataFrame, design: Design) -> tuple[int, int]:
    """A run of A and a run of B, of the task in which the measure changed most.

    One takes the usual path of the runs that show the change. The other keeps to that path for longest, so that where
    they part is what the agent did differently, and not what happened to it.
    """
    rises = result.difference.value > 0
    table = runs[["path"]].assign(value=result.values, task=design.task, is_high=design.in_b == rises)
    table = table[design.used & table.value.notna()]
    tasks = table.groupby(["task", "is_high"]).value.agg(["mean", "size"]).unstack().dropna()
    gains = (tasks["mean"][True] - tasks["mean"][False]) * tasks["size"].prod(axis=1) / tasks["size"].sum(axis=1)
    table = table[table.task == gains.idxmax()] if (gains > 0).any() else table
    high, low = table[table.is_high], table[~table.is_high]
    middle = (high.value.mean() + low.value.mean()) / 2
    high, low = high[high.value >= min(middle, high.value.max())], low[low.value <= max(middle, low.value.min())]
    showing, lacking = (low, high) if result.worse < 0 else (high, low)
    path = Counter(showing.path).most_common(1)[0][0]
    counts = dict(Counter(lacking.path).most_common(_USUAL_PATHS))
    # Of those that keep to it equally long, one that then goes on shows most.
    nearest = min(
        counts, key=lambda one: (-Prefix.similarity(one, path), one == path, Indel.distance(one, path), -counts[one])
    )
    one, other = showing.index[showing.path.tolist().index(path)], lacking.index[lacking.path.tolist().index(nearest)]
    return (other, one) if design.in_b[one] else (one, other)
