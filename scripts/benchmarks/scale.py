"""A local Dask cluster against one process, and the memory and time of a million spans from Parquet."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from .atif import trajectory
from .workload import runs

_BLOCK_TRACES = 1_000
_IDS = ("context.trace_id", "context.span_id", "parent_id")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the command and the processes that it waited for
    peak_mb: float  # of the largest of them

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_mb:,.0f} MB"


def measure(folder: Path, count: int, workers: int) -> tuple[Cost, Cost]:
    """`check` on so many ATIF runs, in one process and on a local cluster. Start-up is included."""
    (files := folder / "runs").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (files / f"run-{number:05}.json").write_text(json.dumps(trajectory(number)))
    alone = _checked(files, folder / "alone.json", "--jobs", "1", "--format", "json")
    shared = _checked(files, folder / "shared.json", "--workers", str(workers), "--format", "json")
    if (folder / "alone.json").read_bytes() != (folder / "shared.json").read_bytes():
        sys.exit("the cluster's result is not that of one process")
    return alone, shared


def measure_parquet(folder: Path, spans: int, *, shuffled: bool, output: str = "text") -> Cost:
    """`check` on one Parquet file of traces of ten spans."""
    path = folder / "spans.parquet"
    # In a process of its own, since a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, "-m", __spec__.name, str(path), str(spans), str(int(shuffled))], check=True)
    cost = _checked(path, folder / "report", "--format", output)
    said = (folder / "report").read_text()
    if f"{spans // 10:,} traces:" not in said[-200:] and said.count('"verdict":') != spans // 10:
        sys.exit(f"not all of the {spans // 10:,} traces were checked")
    return cost


def write_parquet(path: Path, spans: int, *, shuffled: bool) -> None:
    """Copies of a block of traces, under new ids. Shuffled, a trace's spans lie anywhere in the file."""
    rows = list(_rows())
    columns = dict.fromkeys(key for row in rows for key in row)
    block = pa.table({name: [row.get(name) for row in rows] for name in columns})
    order = np.random.default_rng(0).permutation(spans) if shuffled else np.arange(spans)
    with parquet.ParquetWriter(path, block.schema) as writer:
        for places in np.array_split(order, max(spans // 125_000, 1)):
            table, copies = block.take(places % len(block)), pa.array([f"c{at:03x}" for at in places // len(block)])
            for name in _IDS:
                renamed = pc.binary_join_element_wise(copies, pc.utf8_slice_codeunits(table[name], 4), "")
                table = table.set_column(table.column_names.index(name), name, renamed)
            writer.write_table(table)


def _rows() -> Iterator[dict[str, Any]]:
    for run in runs(_BLOCK_TRACES, 4, "scale"):
        for span in run.spans:
            parent = None if span is run.spans[-1] else run.spans[-1].span_id
            row: dict[str, Any] = dict(zip(_IDS, (run.trace_id, span.span_id, parent), strict=True))
            row |= {"name": span.name, "span_kind": span.kind, "start_time": span.start, "end_time": span.end}
            row |= {"status_code": "ERROR" if span.error else "OK", "status_message": span.error}
            groups = span.attributes.items()
            yield row | {f"attributes.{group}.{key}": value for group, inner in groups for key, value in inner.items()}


def _checked(path: Path, report: Path, *options: str) -> Cost:
    command = [str(Path(sys.executable).with_name("trace-evals")), "check", str(path), "--fail-on", "never", *options]
    began = time.perf_counter()
    with report.open("wb") as out, subprocess.Popen(command, stdout=out) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"trace-evals failed on {path}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)


def main() -> None:
    workers = os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as name:
        alone, shared = measure(Path(name), 6_000, workers)
        print(f"6,000 ATIF runs, one process: {alone}\n6,000 ATIF runs, {workers} Dask workers: {shared}", flush=True)
        for spans in (250_000, 1_000_000):
            for shuffled in (False, True):
                cost = measure_parquet(Path(name), spans, shuffled=shuffled)
                print(f"{spans:,} spans from Parquet, {'shuffled' if shuffled else 'by trace'}: {cost}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        write_parquet(Path(sys.argv[1]), int(sys.argv[2]), shuffled=sys.argv[3] == "1")
    else:
        main()
