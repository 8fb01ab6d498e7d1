"""How well effects tell failed runs from passed ones, and how often `compare` fails a gate by chance.

python -m scripts.benchmarks.effects --agents A.jsonl B.jsonl --trials RUNS.jsonl --halve RUNS.jsonl
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from phoenix_trace_evals import compare, paths, read
from phoenix_trace_evals.distributions import ranking
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.features.compare.groups import Group, GroupComparison
from phoenix_trace_evals.features.compare.prompts import Templates
from phoenix_trace_evals.features.compare.sources import Summaries

HIDDEN = {"tasks": {"passed": "metadata.no_such_key"}}
HALVINGS = 200


def listed(files: list[str]) -> None:
    outcomes = {file: paths(file, config={}).runs.set_index("task").passed for file in files}
    tasks: Counter[int] = Counter()  # by how many of the two agents passed
    found: Counter[int] = Counter()
    for a, b in combinations(files, 2):
        passes = (outcomes[a].astype(int) + outcomes[b].astype(int)).dropna().astype(int)
        tasks.update(passes)
        found.update(passes[compare(a, b, config=HIDDEN, select=[]).effects.task])
    for count, words in ((1, "one passed and the other failed"), (2, "both passed")):
        print(f"effects lists {found[count]} of {tasks[count]} tasks that {words}: {found[count] / tasks[count]:.1%}")


def ranked(files: list[str]) -> None:
    """A run with no agreement counts as one with an agreement of a half."""
    passed = paths(read(files), config={}).runs.set_index("trace_id").passed.astype(bool)
    agreement = paths(read(files), config=HIDDEN).runs.set_index("trace_id").agreement[passed.index]
    scores = agreement.fillna(0.5)
    auroc, _ = ranking(scores, passed.to_numpy())
    print(f"agreement has an AUROC of {auroc:.3f} on {len(passed)} runs, {agreement.isna().sum()} of them without one")


def halvings(runs: pd.DataFrame, summaries: Summaries, count: int = HALVINGS) -> Iterator[GroupComparison]:
    for seed in range(count):
        in_b = np.random.default_rng(seed).permutation(len(runs)) % 2 == 1
        yield GroupComparison(Group("a", runs[~in_b], summaries), Group("b", runs[in_b], summaries))


def halved(file: str) -> None:
    summaries = Summaries(read(file), make_plan({}), Templates(), iter)
    runs = summaries.runs
    results = [(one.regressed or one.is_inconclusive, bool(one.moved)) for one in halvings(runs, summaries)]
    failed, moved = map(sum, zip(*results, strict=True))
    print(f"{file}: of {HALVINGS} halvings, {failed} fail the gate and {moved} have a measure that is more than noise")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=[], help="a file for each agent, with one run of each task")
    parser.add_argument("--trials", nargs="+", default=[], help="each a file with several runs of each task")
    parser.add_argument("--halve", nargs="+", default=[], help="each a file with runs of one population")
    given = parser.parse_args()
    if given.agents:
        listed(given.agents)
        ranked(given.agents)
    for file in given.trials:
        ranked([file])
    for file in given.halve:
        halved(file)
