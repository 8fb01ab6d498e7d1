"""What is measured of each run, such as a rule's hits or its tokens, and how that differs between two groups."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
import pandas as pd
from rapidfuzz.distance import Indel, Prefix

from .statistics import LEVEL, Design, Interval, Numbers, difference_of, mean_of

MOST_TOOLS = 40
_USUAL_PATHS = 50
# With enough runs any change is more than noise, so a run must cost this much more or less to be worse or better.
_SHARE_THAT_MATTERS = 0.1


class Rank(IntEnum):
    """The most important first. Those after `SPENT` can be higher or lower, but not better or worse."""

    ERROR_RULE = auto()
    PASSED = auto()
    WARNING_RULE = auto()
    FLAGGED = auto()
    SPENT = auto()
    TOOL = auto()
    OTHER_RULE = auto()
    OTHER_METRIC = auto()


@dataclass
class Measure:
    """`change` is `noise` if chance explains it, and `unknown` if there is nothing to compare."""

    kind: str  # outcome, rule, metric or tool
    name: str
    values: Numbers  # one for each run, or NaN
    rank: Rank
    a = b = difference = Interval()
    p = math.nan
    z = 0.0
    change = "unknown"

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

    def conclude(self, design: Design, p: float, z: float) -> None:
        """Set its means and its `change`, given what the permutation test made of it."""
        self.a = mean_of(design, self.values, in_b=False, is_rate=self.is_rate)
        self.b = mean_of(design, self.values, in_b=True, is_rate=self.is_rate)
        self.difference = difference_of(design, self.values, is_rate=self.is_rate)
        rise = self.difference.value
        if math.isnan(rise) or not design.has_enough_runs:
            return
        self.p, self.z = p, z
        if p > LEVEL or z * rise <= 0:
            self.change = "noise"
        elif self.rank > Rank.SPENT or (self.rank is Rank.SPENT and abs(rise) < _SHARE_THAT_MATTERS * self.a.value):
            self.change = "higher" if rise > 0 else "lower"
        else:
            self.change = "worse" if (rise < 0 if self.rank is Rank.PASSED else rise > 0) else "better"


def counts_by_tool(tools_by_run: list[Iterable[str]]) -> tuple[dict[str, Numbers], int]:
    """How often each run has each of the commonest tools, and how many other tools there are."""
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, tools in enumerate(tools_by_run):
        for tool in tools:
            rows[tool].append(row)
    commonest = sorted(rows, key=lambda tool: (-len(rows[tool]), tool))[:MOST_TOOLS]
    counts = {tool: np.bincount(rows[tool], minlength=len(tools_by_run)).astype(float) for tool in commonest}
    return counts, len(rows) - len(commonest)


def runs_showing(measure: Measure, runs: pd.DataFrame, design: Design) -> tuple[int, int]:
    """The rows of a run of A and a run of B, of the task in which the measure changed most.

    One takes the usual path of the runs that show the change. The other keeps to that path for longest, so that where
    they part is what the agent did differently, and not what happened to it.
    """
    rises = measure.difference.value > 0
    table = runs[["path"]].assign(value=measure.values, task=design.task, is_high=design.in_b == rises)
    table = table[design.used & table.value.notna()]
    tasks = table.groupby(["task", "is_high"]).value.agg(["mean", "size"]).unstack().dropna()
    # How much each task moved, weighted by how many runs show that.
    gains = (tasks["mean"][True] - tasks["mean"][False]) * tasks["size"].prod(axis=1) / tasks["size"].sum(axis=1)
    table = table[table.task == gains.idxmax()] if (gains > 0).any() else table
    high, low = table[table.is_high], table[~table.is_high]
    # Of each group, the runs that are on its own side of the middle, or else nearest to that.
    middle = (high.value.mean() + low.value.mean()) / 2
    high = high[high.value >= min(middle, high.value.max())]
    low = low[low.value <= max(middle, low.value.min())]
    showing, lacking = (low, high) if measure.rank is Rank.PASSED else (high, low)
    path = Counter(showing.path).most_common(1)[0][0]
    usual = dict(Counter(lacking.path).most_common(_USUAL_PATHS))
    # Of those that keep to it equally long, one that then goes on shows most.
    nearest = min(usual, key=lambda its: (-Prefix.similarity(its, path), its == path, Indel.distance(its, path)))
    rows = showing.index[showing.path.tolist().index(path)], lacking.index[lacking.path.tolist().index(nearest)]
    return (rows[1], rows[0]) if design.in_b[rows[0]] else rows
