"""`compare`: its time on two long traces, and how often it reports a change in random halves of one population.

Give it files or folders to measure the halvings on those.
"""

import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from phoenix_trace_evals.analysis.compare.groups import GroupComparison
from phoenix_trace_evals.analysis.compare.split import Group
from phoenix_trace_evals.analysis.compare.summaries import Summaries
from phoenix_trace_evals.api.comparing import compare
from phoenix_trace_evals.api.evaluating import read
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.engine.runner import each_batch
from phoenix_trace_evals.testing import agent

Calling = Callable[[str, int], tuple[str, dict[str, Any]]]

SHAPES: dict[str, Calling] = {
    "a few changes": lambda side, n: (f"get_{n % 7}", {"key": f"k{n}" if n % 100 else side}),
    "one call throughout": lambda side, n: ("get_status", {"job": "a"}),
    "one tool, all arguments differ": lambda side, n: ("search", {"query": f"{side} topic {n} and more"}),
    "a new id in every call": lambda side, n: ("get_page", {"page": n, "cursor": str(uuid.uuid4())}),
    "all tools differ": lambda side, n: (f"get_{side}_{n}", {"key": n}),
}


def measure(steps: int = 2000) -> dict[str, float]:
    """CPU seconds from two span dataframes to their comparison, with every rule run on both."""
    compare(_long_run("a", 2, SHAPES["a few changes"]), _long_run("b", 2, SHAPES["a few changes"]), config={})
    seconds = {}
    for name, calling in SHAPES.items():
        a, b = (_long_run(side, steps, calling) for side in "ab")
        began = time.process_time()
        compare(a, b, config={})
        seconds[name] = time.process_time() - began
    return seconds


def summarised(batches: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, Summaries]:
    summaries = Summaries(make_plan({}))
    return pd.concat([summaries.of(*one) for one in each_batch(summaries.plan, batches)], ignore_index=True), summaries


def halvings(runs: pd.DataFrame, summaries: Summaries, count: int = 200) -> Iterator[GroupComparison]:
    for seed in range(count):
        in_b = np.random.default_rng(seed).permutation(len(runs)) % 2 == 1
        yield GroupComparison(Group("a", runs[~in_b]), Group("b", runs[in_b]), summaries)


def _long_run(side: str, steps: int, calling: Calling) -> pd.DataFrame:
    run = agent("Go through the backlog", system="You work through a backlog.")
    for number in range(steps):
        run.call(*calling(side, number), result=f"item {number} is in order")
    return run.answer("Done.").spans()


if __name__ == "__main__":
    for path in sys.argv[1:]:
        alarms = sum(bool(one.changed) for one in halvings(*summarised(read(path))))
        print(f"{path}: {alarms} of 200 halvings report a change")
    for shape, taken in measure().items() if len(sys.argv) == 1 else ():
        print(f"2,000 steps against 2,000, {shape}: {taken:.2f} s")
