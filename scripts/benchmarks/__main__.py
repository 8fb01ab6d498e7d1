"""Time this tool and its peers on the same work, in one run, against a throwaway Phoenix on loopback."""

import argparse
import gc
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from phoenix.evals import evaluate_dataframe
from tracelint import lint_otel_traces

from phoenix_trace_evals import Report, annotate, as_evaluator, by_trace, evaluate, read
from phoenix_trace_evals.demo.embedded import EmbeddedPhoenix
from phoenix_trace_evals.server.connection import Phoenix
from phoenix_trace_evals.server.upload import upload

from . import atif, workload
from .seeding import seed

T = TypeVar("T")

_PROJECT = "benchmark"
_CORE = {
    "select": [
        *("unrecovered_error", "false_success", "retry_storm", "tool_loop"),
        *("slow_span", "token_budget", "empty_output", "orphan_span"),
    ]
}


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The median time, and the last result."""
    times = []
    for _ in range(repeats):
        gc.collect()
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return sorted(times)[len(times) // 2], result


def row(work: str, ours: float, peer: str = "", theirs: float | None = None) -> None:
    against = f"{peer}: {theirs:.2f} s | {theirs / ours:.1f}×" if theirs else " | "
    print(f"| {work} | {ours:.2f} s | {against} |", flush=True)


def same_findings(first: Report, second: Report) -> None:
    if not first.findings.equals(second.findings) or first.findings.empty:
        sys.exit(f"the two reads gave different findings, or none: {len(first.findings)} and {len(second.findings)}")


def against_tracelint(spans: pd.DataFrame, what: str) -> tuple[float, Report]:
    lint, _ = timed(lambda: len(lint_otel_traces(spans.to_dict("records"))))
    row(f"`evaluate`, eight core rules, {what}", timed(lambda: evaluate(spans, config=_CORE), 5)[0], "tracelint", lint)
    ours, report = timed(lambda: evaluate(spans, config={}), 3)
    row(f"`evaluate`, all default rules, {what}", ours, "tracelint", lint)
    return lint, report


def copies(client: Any, files: Path, size: int) -> pd.DataFrame:
    """Those files' spans as the stock client gives them, repeated under new ids."""
    upload(Phoenix(client), read(files), "copies")
    spans = client.spans.get_spans_dataframe(project_identifier="copies", limit=size, timeout=3600)
    ids = ("context.trace_id", "context.span_id", "parent_id")
    return pd.concat(
        spans.assign(**{name: spans[name].str[:-4] + f"{number:04x}" for name in ids})
        for number in range(size // len(spans))
    ).set_index("context.span_id", drop=False)


def stock_write(client: Any, spans: pd.DataFrame, rows: int) -> None:
    """As many rows as we wrote, by the client's own method, until the last of them can be read."""
    span_ids = spans.index.tolist()
    chosen = [(span_ids[number % len(span_ids)], f"stock_{number // len(span_ids)}") for number in range(rows)]
    frame = pd.DataFrame(chosen, columns=["span_id", "name"]).assign(score=1.0, label="hit", annotator_kind="CODE")
    client.spans.log_span_annotations_dataframe(dataframe=frame)
    span_id, name = chosen[-1]
    while not client.spans.get_span_annotations(
        span_ids=[span_id], project_identifier=_PROJECT, include_annotation_names=[name], timeout=600
    ):
        time.sleep(0.5)


def command(*arguments: str) -> Callable[[], object]:
    return partial(subprocess.run, [Path(sys.executable).with_name("trace-evals"), *arguments], capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--traces", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=4, help="tool calls in a trace; 4 makes 10 spans")
    parser.add_argument("--seed", default="benchmark")
    parser.add_argument("--copies-of", type=Path, metavar="FILES", help="also evaluate copies of these traces")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, EmbeddedPhoenix(Path(folder)) as server:
        seed(Path(folder, "phoenix.db"), _PROJECT, workload.runs(options.traces, options.calls, options.seed))
        client = server.client()
        source = read(project=_PROJECT, client=client)
        print(f"{options.traces:,} traces, {os.cpu_count()} cores, Python {platform.python_version()}\n")
        print("| Work | Ours | Peer | Ratio |\n|---|---|---|---|")

        ours, count = timed(lambda: sum(map(len, source)), 3)
        stock_read, spans = timed(
            lambda: client.spans.get_spans_dataframe(project_identifier=_PROJECT, limit=count + 1, timeout=3600)
        )
        row(f"Read {count:,} spans", ours, "`get_spans_dataframe`", stock_read)

        lint, report = against_tracelint(spans, "made-up traces")
        if options.copies_of:
            against_tracelint(copies(client, options.copies_of, len(spans)), f"copies of {options.copies_of.name}")

        ours, direct = timed(lambda: evaluate(source, config={}))
        same_findings(report, direct)
        row(f"Read and evaluate (the same {len(report.findings):,} findings)", ours, "both", stock_read + lint)

        evaluators = [as_evaluator("false_success", config={})]
        ours, _ = timed(
            lambda: evaluate_dataframe(dataframe=by_trace(spans), evaluators=evaluators, hide_tqdm_bar=True)
        )
        row("One rule through `evaluate_dataframe`", ours)

        ours, done = timed(lambda: annotate(_PROJECT, client=client, config={}))
        again, _ = timed(lambda: annotate(_PROJECT, client=client, config={}), 3)
        stock = stock_read + lint + timed(lambda: stock_write(client, spans, done.written.rows))[0]
        row(f"`annotate` ({done.written.rows:,} rows)", ours, "both, and the stock write", stock)
        row("`annotate` again, nothing new", again, "that stock run", stock)

        one = Path(folder, "one.json")
        spans[spans["context.trace_id"] == spans["context.trace_id"].iloc[0]].to_json(
            one, date_format="iso", date_unit="us"
        )
        row("`trace-evals check` on one trace", timed(command("check", str(one)), 5)[0])
        ours, lint = atif.measure(Path(folder, "atif"), 2000)
        row("`trace-evals check` on 2,000 coding runs in ATIF", ours, "`tracelint check`", lint)
        row("`trace-evals --help`", timed(command("--help"), 5)[0])


if __name__ == "__main__":
    main()
