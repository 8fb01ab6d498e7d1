"""The time and memory of `check` on 100,000 and 1,000,000 spans, from Parquet and from Phoenix."""

import json

from .bench import Bench
from .timing import Ran, command, require, row, table
from .workload import Load


def run(bench: Bench, day: Load) -> None:
    loads = day, day._replace(traces=10 * day.traces)
    table("`check --format json`", *(f"{load.spans:,} spans" for load in loads))
    row("Parquet, grouped by trace", *(_check(bench, load, bench.parquet(load)) for load in loads))
    row("Parquet, shuffled", *(_check(bench, load, bench.parquet(load, shuffled=True)) for load in loads))
    row("Phoenix", *(_check(bench, load, "--project", bench.project(load), "--since", "2d") for load in loads))


def _check(bench: Bench, load: Load, *source: object) -> Ran:
    ran = command(bench.folder, "check", *source, "--fail-on", "never", "--format", "json")
    checked = sum(trace["spans"] for trace in json.loads(ran.output)["traces"])
    require(checked == load.spans, f"check saw {checked:,} of {load.spans:,} spans")
    return ran
