"""Every command, the Python API and the Phoenix evaluator, on each size and length of input."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from phoenix.evals import evaluate_dataframe

from phoenix_trace_evals import as_evaluator, by_trace, evaluate, read
from phoenix_trace_evals.spans.source import Source

from .bench import Bench
from .timing import CommandRun, command, require, row, seconds, table, timed
from .workload import Load

# Phoenix takes in about 125 spans a second, whoever sends them.
_MOST_SPANS_UPLOADED = 1_000
# A row of `by_trace` holds its spans, so all of them are in memory.
_MOST_SPANS_IN_ROWS = 100_000

Cell = tuple[str, object]


def run(bench: Bench, loads: Sequence[Load]) -> None:
    for load in loads:
        table(f"{load.traces:,} × {load.calls} tool calls ({load.spans:,} spans)", "Time and peak memory")
        for interface in (_in_python, _on_a_file, _on_phoenix):
            for work, cost in interface(bench, load):
                row(work, cost)


def _in_python(bench: Bench, load: Load) -> Iterator[Cell]:
    source, repeats = read(bench.parquet(load)), 3 if load.traces == 1 else 1
    taken, report = timed(lambda: evaluate(source, config={}), repeats)
    require(len(report.traces) == load.traces, "evaluate did not see every trace")
    yield "`evaluate(read(FILE))`", seconds(taken)
    if load.spans <= _MOST_SPANS_IN_ROWS:
        project = read(project=bench.project(load), since="2d", client=bench.server.client())
        yield "One rule in `evaluate_dataframe`, from a file", seconds(_scoring(source, load, repeats))
        yield "The same, from Phoenix", seconds(_scoring(project, load, repeats))


def _scoring(source: Source, load: Load, repeats: int) -> float:
    rule = [as_evaluator("false_success", config={})]
    taken, scored = timed(lambda: evaluate_dataframe(by_trace(source), rule, hide_tqdm_bar=True), repeats)
    require(scored.false_success_score.count() == load.traces, "the evaluator did not score every trace")
    return taken


def _on_a_file(bench: Bench, load: Load) -> Iterator[Cell]:
    # `calibrate` and `golden save` leave files that later commands would find, so they come last, in a folder apart.
    path, folder = bench.parquet(load), Path(tempfile.mkdtemp(dir=bench.folder))
    sides = [path, path] if load.traces == 1 else [path, "--by", "metadata.prompt_version"]
    for name, arguments in {
        "check": [path, "--fail-on", "never"],
        "compare": sides,
        "paths": [path],
        "trends": [path],
        "stats": [path],
        "review": [path],
        "judge estimate": [path],
        "golden save": [path],
        "calibrate": [path, "--min-samples", 1],
    }.items():
        yield f"`{name} FILE`", command(folder, *name.split(), *arguments)


def _on_phoenix(bench: Bench, load: Load) -> Iterator[Cell]:
    load = load._replace(label="interfaces")  # a project that no other part has annotated
    source = ["--project", bench.project(load), "--since", "2d", "--format", "json"]
    first = command(bench.folder, "annotate", *source)
    require(len(json.loads(first.output)["traces"]) == load.traces, "annotate did not see every trace")
    yield "`annotate`", first
    yield "`annotate` again", command(bench.folder, "annotate", *source)
    yield "`trends --project`", command(bench.folder, "trends", *source)
    yield "`review --project`", command(bench.folder, "review", *source)
    yield "`dataset`", command(bench.folder, "dataset", "--name", load.name, *source)
    yield "`remove`", command(bench.folder, "remove", *source)
    if load.spans <= _MOST_SPANS_UPLOADED:
        yield "`upload`", command(bench.folder, "upload", bench.parquet(load), "--project", f"{load.name}-uploaded")


def million(bench: Bench, day: Load) -> None:
    """The time and memory of `check` on a day and on ten, from Parquet and from Phoenix."""
    loads = day, day._replace(traces=10 * day.traces)
    table("`check --format json`", *(f"{load.spans:,} spans" for load in loads))
    row("Parquet, grouped by trace", *(_check(bench, load, bench.parquet(load)) for load in loads))
    row("Parquet, shuffled", *(_check(bench, load, bench.parquet(load, shuffled=True)) for load in loads))
    row("Phoenix", *(_check(bench, load, "--project", bench.project(load), "--since", "2d") for load in loads))


def _check(bench: Bench, load: Load, *source: object) -> CommandRun:
    ran = command(bench.folder, "check", *source, "--fail-on", "never", "--format", "json")
    checked = sum(trace["spans"] for trace in json.loads(ran.output)["traces"])
    require(checked == load.spans, f"check saw {checked:,} of {load.spans:,} spans")
    return ran
