"""`paths` on many runs of one task, nearly all different, against evaluating the same runs."""

import random
import sys
import time

import pandas as pd

from phoenix_trace_evals.api.evaluating import evaluate
from phoenix_trace_evals.api.paths import paths
from phoenix_trace_evals.frame import names
from phoenix_trace_evals.testing import agent

_TOOLS = [f"{verb}_{noun}" for verb in ("get", "search", "list") for noun in ("order", "user", "stock", "rate", "note")]
_CALLS = 8


def measure(runs: int) -> tuple[float, float, int]:
    """CPU seconds for `paths` and for `evaluate`, and the number of distinct paths."""
    spans = workload(runs)
    began = time.process_time()
    found = paths(spans, config={})
    between = time.process_time()
    evaluate(spans, config={})
    if len(found.runs) != runs:
        sys.exit(f"paths saw {len(found.runs)} of {runs} runs")
    return between - began, time.process_time() - between, int(found.tasks.distinct_paths.sum())


def workload(runs: int) -> pd.DataFrame:
    """Copies of one run's tool spans, each with its own ids and tools."""
    run = agent("Refund order A17", metadata={"task_id": "refund", "passed": True})
    for number in range(_CALLS):
        run.call("tool", order_id=f"A{number}", result={"state": f"state{number}"})
    one = run.answer("It is refunded.").spans()
    one = one[one[names.KIND] != "LLM"]
    spans = pd.concat([one] * runs, ignore_index=True)
    copy = pd.Series(spans.index // len(one)).map("{:06x}".format)
    for name in (names.TRACE_ID, names.SPAN_ID, names.PARENT_ID):
        spans[name] = spans[name].str[6:] + copy
    is_tool = spans[names.KIND] == "TOOL"
    spans.loc[is_tool, names.PREFIX + "tool.name"] = random.Random(0).choices(_TOOLS, k=int(is_tool.sum()))
    return spans


if __name__ == "__main__":
    for count in (2_500, 10_000):
        ours, rules, distinct = measure(count)
        print(f"{count:,} runs, {distinct:,} distinct paths: paths {ours:.1f} s of CPU, evaluate alone {rules:.1f} s")
