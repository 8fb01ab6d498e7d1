"""Time this tool and its peers on the same work, in one run, against a throwaway Phoenix on loopback."""

import argparse
import os
import platform
from collections.abc import Callable
from pathlib import Path

from . import atif, compare, growth, interfaces, judge, patterns, peers, scale, trends
from .bench import Bench
from .workload import LONG, SHORT, Load

_PARTS: dict[str, Callable[[Bench, argparse.Namespace], None]] = {
    "peers": lambda bench, given: peers.run(bench, Load(given.traces, given.calls), given.copies_of, given.real),
    "million": lambda bench, given: interfaces.million(bench, Load(given.traces, given.calls)),
    "scale": lambda bench, given: scale.run(given.seed, Load(given.traces, given.calls)),
    "growth": lambda bench, given: growth.run(),
    "files": lambda bench, given: atif.run(bench, max(given.traces // 5, 10)),
    "compare": lambda bench, given: compare.run(),
    "judge": lambda bench, given: judge.run(),
    "trends": lambda bench, given: trends.run(bench, max(10 * given.traces, trends.FEWEST_TRACES)),
    "patterns": lambda bench, given: patterns.run(),
    "interfaces": lambda bench, given: interfaces.run(bench, given.loads),
}
_LOADS = [Load(1, SHORT), Load(1, LONG), Load(10_000, SHORT), Load(1_000, LONG), Load(100_000, SHORT)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}. Default: the first two")
    parser.add_argument("--traces", type=int, default=10_000, help="in a day. The other sizes follow from it")
    parser.add_argument("--calls", type=int, default=SHORT, help="tool calls in a trace; 4 makes 10 spans")
    parser.add_argument("--seed", default="benchmark")
    parser.add_argument("--copies-of", type=Path, metavar="FILES", help="also evaluate copies of these traces")
    parser.add_argument(
        "--real", type=Path, nargs="+", default=[], metavar="FILES", help="also evaluate each of these sets"
    )
    parser.add_argument(
        "--loads", nargs="+", type=_load, default=_LOADS, metavar="TRACESxCALLS", help="the inputs of `interfaces`"
    )
    given = parser.parse_args()
    if unknown := [name for name in given.parts if name not in _PARTS]:
        parser.error(f"there is no part {unknown[0]}")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}")
    with Bench(given.seed) as bench:
        for name in given.parts or ("peers", "million"):
            _PARTS[name](bench, given)


def _load(text: str) -> Load:
    traces, calls = text.split("x")
    return Load(int(traces), int(calls))


if __name__ == "__main__":
    main()
