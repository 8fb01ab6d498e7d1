"""The two runs that show a change best."""

from typing import Any

import pandas as pd
from rapidfuzz.distance import Indel, Prefix

from .design import Design
from .measures import Result

_USUAL_PATHS = 50


def telling_pair(runs: pd.DataFrame, design: Design, result: Result) -> tuple[Any, Any]:
    """A run of A and a run of B, as rows of `runs`, of the task that changed most.

    One takes the usual path of the runs that show the change. The other keeps to that path for longest, so that where
    they part is what the agent did differently, and not what happened to it.
    """
    rises = result.difference.value > 0
    table = runs[["trace_id", "source", "spans", "path"]].assign(
        value=result.measure.values(), task=design.task, is_high=design.in_b == rises
    )
    table = table[design.used & table.value.notna()]
    tasks = table.groupby(["task", "is_high"]).value.agg(["mean", "size"]).unstack().dropna()
    sizes = tasks["size"]
    gains = (tasks["mean"][True] - tasks["mean"][False]) * sizes.prod(axis=1) / sizes.sum(axis=1)
    if (gains > 0).any():
        table = table[table.task == gains.idxmax()]
    high, low = table[table.is_high], table[~table.is_high]
    middle = (high.value.mean() + low.value.mean()) / 2
    high, low = high[high.value >= min(middle, high.value.max())], low[low.value <= max(middle, low.value.min())]
    showing, lacking = (low, high) if result.measure.worse < 0 else (high, low)
    usual = showing.path.value_counts(sort=False).idxmax()
    counts = lacking.path.value_counts(sort=False).nlargest(_USUAL_PATHS)
    nearest = min(
        counts.index,
        key=lambda path: (path == usual, -Prefix.similarity(path, usual), Indel.distance(path, usual), -counts[path]),
    )
    one, other = showing[showing.path == usual].iloc[0], lacking[lacking.path == nearest].iloc[0]
    return (other, one) if design.in_b[one.name] else (one, other)
